/* A tunnel is never decrypted, so the name in its ClientHello is read here. The hello may span
 * records, and all of it is checked: one that a server could read in two ways is refused. */
#include "proxy/sniff.h"

#include <ctype.h>

#include "base/buf.h"

#define RECORD_HANDSHAKE 22
#define RECORD_MAX 16384
#define HANDSHAKE_CLIENT_HELLO 1
#define HANDSHAKE_HEADER_SIZE 4
#define HELLO_MAX (32 * KIB)
#define EXTENSION_SERVER_NAME 0

/* The next `size` bytes as a Reader of their own. */
static Reader get_part(Reader *reader, size_t size) {
    const void *data = get_raw(reader, size);
    return reader->bad ? (Reader){.bad = true} : reader_of(data, size);
}

static bool parse_server_name(Reader *extension, char *name) {
    Reader list = get_part(extension, get_u16(extension));
    bool is_host_name = get_u8(&list) == 0;
    Reader text = get_part(&list, get_u16(&list));
    return is_host_name && reader_done(extension) && reader_done(&list) && !name[0] &&
           host_canonical((const char *)text.next, text.left, name, NULL) == 0;
}

static bool parse_hello(Reader *hello, char *name) {
    get_raw(hello, 2 + 32);          /* version and random */
    get_part(hello, get_u8(hello));  /* session */
    get_part(hello, get_u16(hello)); /* cipher suites */
    get_part(hello, get_u8(hello));  /* compression */
    if (reader_done(hello))
        return true;
    Reader extensions = get_part(hello, get_u16(hello));
    while (extensions.left > 0 && !extensions.bad) {
        uint16_t type = get_u16(&extensions);
        Reader extension = get_part(&extensions, get_u16(&extensions));
        if (type == EXTENSION_SERVER_NAME && !parse_server_name(&extension, name))
            return false;
    }
    return reader_done(&extensions) && reader_done(hello);
}

static Sniffed classify_tls(Reader records, char *name) {
    cleanup_buf Buf handshake = {0};
    for (;;) {
        uint8_t type = get_u8(&records);
        get_u16(&records); /* version */
        size_t size = get_u16(&records);
        if (!records.bad && (type != RECORD_HANDSHAKE || size == 0 || size > RECORD_MAX))
            return SNIFF_BAD_TLS;
        const void *fragment = get_raw(&records, size);
        if (records.bad)
            return SNIFF_INCOMPLETE;
        buf_add(&handshake, fragment, size);
        if (buf_size(&handshake) < HANDSHAKE_HEADER_SIZE)
            continue;
        Reader message = reader_of(buf_data(&handshake), buf_size(&handshake));
        uint32_t header = get_u32(&message), length = header & 0xffffff;
        if (header >> 24 != HANDSHAKE_CLIENT_HELLO || length > HELLO_MAX || message.left > length)
            return SNIFF_BAD_TLS;
        if (message.left == length)
            return parse_hello(&message, name) ? SNIFF_TLS : SNIFF_BAD_TLS;
    }
}

/* A line of the shape "WORD TARGET HTTP/", read as loosely as a lenient server would. */
static Sniffed classify_text(const char *text, size_t size) {
    size_t at = 0;
    while (at < size && isspace((unsigned char)text[at]))
        at++;
    size_t start = at;
    while (at < size && (isalpha((unsigned char)text[at]) || text[at] == '-'))
        at++;
    if (at == size)
        return SNIFF_INCOMPLETE;
    if (at == start || !isblank((unsigned char)text[at]))
        return SNIFF_OTHER;
    for (; at < size && text[at] != '\n' && text[at] != '\0'; at++)
        if (size - at >= 5 && strncasecmp(text + at, "HTTP/", 5) == 0)
            return SNIFF_HTTP;
    return at == size ? SNIFF_INCOMPLETE : SNIFF_OTHER;
}

bool sniff_may_be_tls(const uint8_t *bytes, size_t size) {
    return size > 0 && bytes[0] == RECORD_HANDSHAKE && (size == 1 || bytes[1] == 3);
}

Sniffed sniff_protocol(const void *data, size_t size, char server_name[static HOST_SIZE]) {
    server_name[0] = '\0';
    if (size == 0)
        return SNIFF_INCOMPLETE;
    bool is_tls = sniff_may_be_tls(data, size);
    Sniffed sniffed =
        is_tls ? classify_tls(reader_of(data, size), server_name) : classify_text(data, size);
    if (sniffed == SNIFF_INCOMPLETE && size >= SNIFF_MAX)
        return is_tls ? SNIFF_BAD_TLS : SNIFF_HTTP;
    return sniffed;
}
