#include "limits/dbus.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define WAIT_MS 10000
#define MESSAGE_MAX MIB
#define FIXED_HEADER_SIZE 16

enum { FIELD_PATH = 1, FIELD_INTERFACE, FIELD_MEMBER, FIELD_DESTINATION = 6, FIELD_SIGNATURE = 8 };

/* Writing. D-Bus lets the sender choose the byte order, and a Buf's is big-endian. */

void bus_align(Buf *out, size_t boundary) {
    while (buf_size(out) % boundary)
        put_u8(out, 0);
}

void bus_add_u32(Buf *out, uint32_t value) {
    bus_align(out, 4);
    put_u32(out, value);
}

void bus_add_text(Buf *out, char type, const char *text) {
    if (type == 'g')
        put_u8(out, (uint8_t)strlen(text));
    else
        bus_add_u32(out, (uint32_t)strlen(text));
    buf_add(out, text, strlen(text) + 1);
}

void bus_add_structs(Buf *out, const Buf *items) {
    bus_add_u32(out, (uint32_t)buf_size(items));
    bus_align(out, 8);
    buf_add(out, buf_data(items), buf_size(items));
}

static void add_field(Buf *out, uint8_t code, const char *type, const char *value) {
    bus_align(out, 8);
    put_u8(out, code);
    bus_add_text(out, 'g', type);
    bus_add_text(out, type[0], value);
}

/* Talking. */

void bus_close(Bus *bus) {
    close_fd(&bus->socket);
    buf_clear(&bus->in);
}

static int bus_send(const Bus *bus, const Buf *data, Error *error) {
    if (send(bus->socket, buf_data(data), buf_size(data), MSG_NOSIGNAL) != (ssize_t)buf_size(data))
        return fail_errno(error, "cannot write to systemd");
    return 0;
}

/* Until `size` bytes have come. */
static int await_bytes(Bus *bus, size_t size, Error *error) {
    while (buf_size(&bus->in) < size) {
        struct pollfd readable = {.fd = bus->socket, .events = POLLIN};
        int left = (int)(bus->deadline_ms - clock_ms());
        if (left <= 0 || TEMP_FAILURE_RETRY(poll(&readable, 1, left)) != 1)
            return fail(error, ETIMEDOUT, "systemd did not answer in %d s", WAIT_MS / 1000);
        ssize_t got = read(bus->socket, buf_reserve(&bus->in, 16 * KIB), 16 * KIB);
        if (got <= 0)
            return fail(error, ECONNRESET, "systemd hung up");
        buf_commit(&bus->in, (size_t)got);
    }
    return 0;
}

static int bus_connect(Bus *bus, Error *error) {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    cleanup_free char *dir = geteuid() == 0                 ? xstrdup("/run")
                             : runtime && runtime[0] == '/' ? xstrdup(runtime)
                                                            : xasprintf("/run/user/%u", geteuid());
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/systemd/private", dir);
    bus->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval wait = timeval_of_ms(WAIT_MS);
    if (bus->socket < 0 ||
        setsockopt(bus->socket, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) < 0 ||
        connect(bus->socket, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "systemd cannot be reached at %s", address.sun_path);
    return 0;
}

/* With no identity given, the manager goes by the socket's credentials. */
static int greet(Bus *bus, Error *error) {
    static const char greeting[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n",
                      welcome[] = "DATA\r\nOK ";
    const size_t answer_size = strlen(welcome) + 32 + 2; /* the server's id and a line end */
    cleanup_buf Buf out = {0};
    buf_add(&out, greeting, sizeof greeting - 1);
    TRY(bus_send(bus, &out, error));
    TRY(await_bytes(bus, strlen(welcome), error));
    if (!text_after(buf_data(&bus->in), welcome))
        return fail(error, EACCES, "systemd refused the connection");
    TRY(await_bytes(bus, answer_size, error));
    buf_drain(&bus->in, answer_size);
    return 0;
}

int bus_open(Bus *bus, Error *error) {
    *bus = (Bus){.socket = -1, .deadline_ms = clock_ms() + WAIT_MS};
    TRY(bus_connect(bus, error));
    return greet(bus, error);
}

int bus_call(Bus *bus, const char *method, const char *signature, const Buf *body, Error *error) {
    cleanup_buf Buf fields = {0}, out = {0};
    add_field(&fields, FIELD_PATH, "o", "/org/freedesktop/systemd1");
    add_field(&fields, FIELD_INTERFACE, "s", "org.freedesktop.systemd1.Manager");
    add_field(&fields, FIELD_MEMBER, "s", method);
    add_field(&fields, FIELD_DESTINATION, "s", "org.freedesktop.systemd1");
    add_field(&fields, FIELD_SIGNATURE, "g", signature);

    buf_add(&out, (uint8_t[]){'B', BUS_CALL, 0, 1}, 4);
    bus_add_u32(&out, (uint32_t)buf_size(body));
    bus_add_u32(&out, 1); /* the serial number */
    bus_add_structs(&out, &fields);
    bus_align(&out, 8);
    buf_add(&out, buf_data(body), buf_size(body));
    return bus_send(bus, &out, error);
}

/* Reading. */

static uint32_t take_u32(const BusMessage *message, Reader *reader) {
    uint32_t value = get_u32(reader);
    return message->big_endian ? value : __builtin_bswap32(value);
}

const char *bus_take_text(BusMessage *message) {
    size_t size = take_u32(message, &message->body);
    const char *text = get_raw(&message->body, size + 1);
    get_raw(&message->body, MIN(message->body.left, 3 - size % 4));
    return text && text[size] == '\0' ? text : "";
}

int bus_receive(Bus *bus, BusMessage *message, Error *error) {
    TRY(await_bytes(bus, FIXED_HEADER_SIZE, error));
    Reader header = reader_of(buf_data(&bus->in), FIXED_HEADER_SIZE);
    message->big_endian = get_u8(&header) == 'B';
    message->type = get_u8(&header);
    get_u16(&header);
    size_t body_size = take_u32(message, &header);
    get_u32(&header);
    size_t fields_size = roundup((size_t)take_u32(message, &header), 8);
    message->size = FIXED_HEADER_SIZE + fields_size + body_size;
    if (message->size > MESSAGE_MAX)
        return fail(error, EMSGSIZE, "systemd sent a message of more than 1 MiB");
    TRY(await_bytes(bus, message->size, error));
    const char *fields = buf_data(&bus->in) + FIXED_HEADER_SIZE;
    message->fields = reader_of(fields, fields_size);
    message->body = reader_of(fields + fields_size, body_size);
    return 0;
}
