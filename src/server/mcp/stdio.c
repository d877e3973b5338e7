/* `hutch mcp`: one message a line, on standard input and output. Those descriptors are shared with
 * whoever started us, so they stay blocking and are used only when poll() says that is safe. */
#include <limits.h>
#include <poll.h>

#include "base/alloc.h"
#include "engine/timer.h"
#include "server/commands.h"
#include "server/mcp/mcp.h"
#include "server/members.h"

/* At any of these, reading pauses until there is room, so that no call has to be refused. */
#define UNSENT_MAX (16 * MIB)
#define PENDING_MAX 1024
#define PENDING_BYTES_MAX (64 * MIB)

#define READER_CHECK_MS 200

typedef struct Pending Pending;

typedef struct Stdio {
    McpPeer peer;
    Buf line, unsent;
    bool skips_line; /* it was too long */
    bool input_ended, output_broken;
    LIST_HEAD(, Pending) pending;
    size_t pending_count, pending_bytes;
    struct event *readable, *writable, *tick;
} Stdio;

struct Pending {
    Stdio *stdio;
    McpExchange *exchange;
    size_t size; /* of its line */
    LIST_ENTRY(Pending) link;
};

static void send_message(Stdio *stdio, const json_t *message) {
    json_append(&stdio->unsent, message, 0);
    put_u8(&stdio->unsent, '\n');
}

static void pending_free(Pending *pending) {
    mcp_exchange_free(pending->exchange);
    LIST_REMOVE(pending, link);
    pending->stdio->pending_count--;
    pending->stdio->pending_bytes -= pending->size;
    free(pending);
}

static void on_reply(void *arg, const json_t *response, int status) {
    Pending *pending = arg;
    if (response)
        send_message(pending->stdio, response);
    pending_free(pending);
}

static void refuse_line(Stdio *stdio, int code, const char *why) {
    cleanup_json json_t *response = mcp_error(NULL, code, why);
    send_message(stdio, response);
}

static void end_line(Stdio *stdio) {
    cleanup_buf Buf line = stdio->line;
    cleanup_json json_t *payload = NULL;
    Error error;
    stdio->line = (Buf){0};
    stdio->skips_line = false;
    if (strspn(buf_data(&line), " \t\r") == buf_size(&line))
        return;
    if (parse_client_json(buf_data(&line), buf_size(&line), &payload, &error) < 0) {
        refuse_line(stdio, RPC_PARSE_ERROR, error.message);
        return;
    }
    Pending *pending = NEW(Pending);
    *pending = (Pending){.stdio = stdio, .size = buf_size(&line)};
    pending->exchange = mcp_exchange_start(&stdio->peer, payload, on_reply, pending);
    LIST_INSERT_HEAD(&stdio->pending, pending, link);
    stdio->pending_count++;
    stdio->pending_bytes += pending->size;
}

static void add_to_line(Stdio *stdio, const char *data, size_t size) {
    if (stdio->skips_line)
        return;
    buf_add(&stdio->line, data, size);
    if (buf_size(&stdio->line) > stdio->peer.service->config->body_mb * MIB) {
        refuse_line(stdio, RPC_INVALID_REQUEST, "the message is over the config's \"body_mb\"");
        buf_clear(&stdio->line);
        stdio->skips_line = true;
    }
}

static void receive(Stdio *stdio) {
    static char piece[64 * KIB];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    stdio->input_ended = got <= 0;
    if (stdio->input_ended)
        end_line(stdio);
    for (ssize_t at = 0; at < got;) {
        const char *end = memchr(piece + at, '\n', got - at);
        ssize_t size = end ? end - (piece + at) : got - at;
        add_to_line(stdio, piece + at, size);
        if (end)
            end_line(stdio);
        at += size + 1;
    }
}

static void transmit(Stdio *stdio) {
    ssize_t put =
        write(STDOUT_FILENO, buf_data(&stdio->unsent), MIN(buf_size(&stdio->unsent), PIPE_BUF));
    if (put > 0)
        buf_drain(&stdio->unsent, put);
    stdio->output_broken = put < 0 && errno != EINTR && errno != EAGAIN;
}

static void on_wake(evutil_socket_t fd, short what, void *arg) {
}

/* Uses the descriptors if they are ready, or else sleeps in the loop until something happens. A
 * regular file, which the loop could not watch, is always ready. */
static void turn(Stdio *stdio) {
    bool reads = !stdio->input_ended && buf_size(&stdio->unsent) < UNSENT_MAX &&
                 stdio->pending_count < PENDING_MAX && stdio->pending_bytes < PENDING_BYTES_MAX;
    bool writes = buf_size(&stdio->unsent) > 0;
    struct pollfd fds[] = {{reads ? STDIN_FILENO : -1, POLLIN}, {STDOUT_FILENO, writes * POLLOUT}};
    bool busy = poll(fds, COUNT(fds), 0) > 0;
    if (fds[0].revents)
        receive(stdio);
    if (fds[1].revents & (POLLERR | POLLHUP | POLLNVAL))
        stdio->output_broken = true;
    else if (fds[1].revents)
        transmit(stdio);
    if (!busy && reads)
        event_add(stdio->readable, NULL);
    if (!busy && writes)
        event_add(stdio->writable, NULL);
    /* The loop cannot be asked to watch only for the reader's going. */
    if (!reads)
        timer_set(stdio->tick, READER_CHECK_MS);
    event_base_loop(stdio->peer.service->base, busy ? EVLOOP_NONBLOCK : EVLOOP_ONCE);
}

/* Once input has ended, what was asked is still answered while there is somebody to read it. */
static void serve(Stdio *stdio) {
    Service *service = stdio->peer.service;
    stdio->readable = xevent_new(service->base, STDIN_FILENO, EV_READ, on_wake, NULL);
    stdio->tick = timer_new(service->base, on_wake, NULL);
    stdio->writable = xevent_new(service->base, STDOUT_FILENO, EV_WRITE, on_wake, NULL);
    while (service->stop_requests == 0 && !stdio->output_broken &&
           (!stdio->input_ended || stdio->pending_count > 0 || buf_size(&stdio->unsent) > 0))
        turn(stdio);
    event_free(stdio->readable);
    event_free(stdio->writable);
    event_free(stdio->tick);
    service_stop(service);
    while (!LIST_EMPTY(&stdio->pending))
        pending_free(LIST_FIRST(&stdio->pending));
    box_release(stdio->peer.box);
    buf_clear(&stdio->line);
    buf_clear(&stdio->unsent);
}

int mcp_main(int argc, char **argv, Error *error) {
    cleanup(config_clear) Config config = {0};
    const Flag flags[] = {CONFIG_FLAG, {0}};
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch mcp [POLICY] [--config FILE]",
        .summary = "Serves one long-lived sandbox to an MCP client, on standard input and output.",
        .flags = flags,
    };
    int loaded = config_load(&config, &line, argc, argv, error);
    if (loaded != 0)
        return MIN(loaded, 0);
    cleanup(service_free_p) Service *service = NULL;
    TRY(service_new(&config, &service, error));
    Stdio stdio = {.peer = {service, tenants_add(&config.tenants, "mcp", NULL), .session = ""}};
    serve(&stdio);
    return 0;
}
