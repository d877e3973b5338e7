#include "server/ports/forward.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"

#define IN_FLIGHT_MAX (16 * MIB)

typedef struct Forwarding {
    Call *call;
    Box *box;
    uint16_t port;
    HttpConn *inside; /* one end of a socket pair, whose other is joined to the port */
    PortConnection *connection;
} Forwarding;

static int connect_pair(Port *port, PortConnection **connection, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket");
    cleanup_close int ours = ends[0];
    TRY(port_connect(port, ends[1], connection, error));
    return take_fd(&ours);
}

/* `to_client` is what the code has said after its head. */
static void hand_over(Call *call, PortConnection *connection, const Buf *to_client) {
    cleanup_buf Buf unsent = {0}, unread = {0};
    call_begin_as_is(call);
    int fd = call_take_socket(call, &unsent, &unread);
    buf_add(&unsent, buf_data(to_client), buf_size(to_client));
    if (fd >= 0)
        port_connection_move(connection, fd, &unsent, &unread);
    else
        port_connection_cut(connection);
}

static void upgrade(Forwarding *forwarding) {
    cleanup_buf Buf unsent = {0}, said = {0};
    cleanup_close int fd = http_conn_take_socket(TAKE(forwarding->inside), &unsent, &said);
    read_all(fd, IN_FLIGHT_MAX, &said);
    if (forwarding->connection)
        hand_over(forwarding->call, forwarding->connection, &said);
    else
        call_abort(forwarding->call, 502);
}

/* A cookie for the whole domain would reach other sandboxes, or the API. */
static bool sets_wide_cookie(const HttpField *field) {
    if (strcasecmp(field->name, "Set-Cookie") != 0)
        return false;
    for (const char *at = field->value; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncasecmp(at, "Domain", strlen("Domain")) == 0)
            return true;
    }
    return false;
}

static void on_head(void *arg, HttpHead *head) {
    Forwarding *forwarding = arg;
    Call *call = forwarding->call;
    bool upgrades = head->upgrade && call->head.upgrade;
    http_remove_hop_fields(head);
    for (size_t i = 0; i < head->field_count; i++)
        if (!sets_wide_cookie(&head->fields[i]))
            http_add(&call->reply, head->fields[i].name, head->fields[i].value);
    call->reply.status = head->status;
    call->reply.length = head->length;
    call->reply.upgrade = upgrades;
    if (upgrades)
        upgrade(forwarding);
    else
        call_begin_as_is(call);
}

static void on_reply_body(void *arg, const void *data, size_t size) {
    Forwarding *forwarding = arg;
    call_send(forwarding->call, data, size);
    http_pause(forwarding->inside, !call_has_room(forwarding->call));
}

static void on_reply_end(void *arg) {
    call_end(((Forwarding *)arg)->call);
}

static void on_code_writable(void *arg) {
    call_pause(((Forwarding *)arg)->call, false);
}

static void on_closed(void *arg, const Error *why) {
    Forwarding *forwarding = arg;
    if (!forwarding->call->ending)
        call_refuse(forwarding->call, 502, "no_answer",
                    "nothing in the sandbox answered in HTTP on port %u", forwarding->port);
}

static void on_request_body(void *arg, const void *data, size_t size) {
    Forwarding *forwarding = arg;
    http_send_body(forwarding->inside, data, size);
    call_pause(forwarding->call, !http_has_room(forwarding->inside));
}

static void on_request_end(void *arg) {
    Forwarding *forwarding = arg;
    if (forwarding->inside)
        http_send_end(forwarding->inside);
}

static void on_client_writable(void *arg) {
    http_pause(((Forwarding *)arg)->inside, false);
}

static void on_over(void *arg) {
    cleanup_free Forwarding *forwarding = arg;
    http_conn_free(forwarding->inside);
    port_connection_cut(forwarding->connection);
    box_release(forwarding->box);
}

void forward_request(Call *call, Box *box, Port *port) {
    static const HttpHandler inside_handler = {on_head, on_reply_body, on_reply_end,
                                               on_code_writable, .closed = on_closed};
    static const CallHandler call_handler = {on_request_body, on_request_end, on_client_writable,
                                             on_over};
    static const HttpOptions options = {.role = HTTP_CLIENT, .plain_socket = true};
    Error error;
    cleanup_free Forwarding *unattached = NEW(Forwarding);
    int fd = streq(call->head.method, "CONNECT")
                 ? fail(&error, EINVAL, "CONNECT is not carried")
                 : connect_pair(port, &unattached->connection, &error);
    if (fd < 0) {
        call_fail(call, &error);
        return;
    }
    Forwarding *forwarding = TAKE(unattached);
    *forwarding = (Forwarding){call, box_hold(box), port->number, NULL, forwarding->connection};
    call_attach(call, &call_handler, forwarding);
    forwarding->inside =
        http_conn_new(bufferevent_socket_new(call->service->base, fd, BEV_OPT_CLOSE_ON_FREE),
                      &options, &inside_handler, forwarding);
    cleanup_head HttpHead head = {0};
    http_head_copy(&head, &call->head);
    http_remove_hop_fields(&head);
    head.close = !head.upgrade;
    http_send_head(forwarding->inside, &head);
}

void forward_tunnel(Call *call, Port *port) {
    Error error;
    PortConnection *connection;
    cleanup_close int unused = connect_pair(port, &connection, &error);
    if (unused < 0) {
        call_fail(call, &error);
        return;
    }
    call->reply.status = 101;
    call->reply.length = HTTP_NO_BODY;
    call->reply.upgrade = true;
    http_add(&call->reply, "Upgrade", http_get(&call->head, "Upgrade"));
    hand_over(call, connection, &(Buf){0});
}
