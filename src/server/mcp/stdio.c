/* `hutch mcp`: one message a line, on standard input and output. Those descriptors are shared with
 * whoever started us, so they stay blocking and are used only when poll() says that is safe. */
#include <limits.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "pool/pool.h"
#include "server/core/json_field.h"
#include "server/core/work/pressure.h"
#include "server/mcp/mcp.h"
#include "server/mcp/stdio.h"

/* At any of these, reading pauses until there is room, so that no call has to be refused. */
#define UNSENT_MAX (16 * MIB)
#define PENDING_MAX 1024
#define PENDING_BYTES_MAX (64 * MIB)

#define READ_SIZE (64 * KIB)
#define READER_CHECK_MS 200

typedef struct Pending Pending;

typedef struct Stdio {
    McpPeer peer;
    Buf unread, line, unsent;
    /* While a worker has `line`, to turn it into one of these, all that follows it waits. */
    bool parsing;
    json_t *payload;
    Error parse_error;
    size_t formatting; /* messages that are with a worker */
    bool stopping;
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

typedef struct Outgoing {
    Stdio *stdio;
    json_t *message;
    Buf text;
} Outgoing;

static void submit(const Stdio *stdio, TaskWork *work, TaskDone *done, void *arg) {
    task_submit(stdio->peer.service->engine->workers, stdio->peer.tenant->name, work, done, arg);
}

static void format(void *arg) {
    Outgoing *outgoing = arg;
    json_append(&outgoing->text, outgoing->message, 0);
    put_u8(&outgoing->text, '\n');
}

static void on_formatted(void *arg, bool cancelled) {
    cleanup_free Outgoing *outgoing = arg;
    outgoing->stdio->formatting--;
    buf_add(&outgoing->stdio->unsent, buf_data(&outgoing->text), buf_size(&outgoing->text));
    buf_clear(&outgoing->text);
    json_decref(outgoing->message);
}

/* A light message goes the way of the heavy one before it, so that it does not overtake. */
static void send_message(Stdio *stdio, const json_t *message) {
    Outgoing *outgoing = NEW(Outgoing);
    *outgoing = (Outgoing){stdio, json_incref((json_t *)message)};
    if (stdio->formatting++ > 0 || json_is_heavy(message)) {
        submit(stdio, format, on_formatted, outgoing);
    } else {
        format(outgoing);
        on_formatted(outgoing, false);
    }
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

static void parse(void *arg) {
    Stdio *stdio = arg;
    parse_client_json(buf_data(&stdio->line), buf_size(&stdio->line), &stdio->payload,
                      &stdio->parse_error);
}

static void take_parsed(Stdio *stdio) {
    cleanup_buf Buf line = stdio->line;
    cleanup_json json_t *payload = TAKE(stdio->payload);
    stdio->line = (Buf){0};
    if (stdio->stopping)
        return;
    if (!payload) {
        refuse_line(stdio, RPC_PARSE_ERROR, stdio->parse_error.message);
        return;
    }
    Pending *pending = NEW(Pending);
    *pending = (Pending){.stdio = stdio, .size = buf_size(&line)};
    pending->exchange = mcp_exchange_start(&stdio->peer, payload, on_reply, pending);
    LIST_INSERT_HEAD(&stdio->pending, pending, link);
    stdio->pending_count++;
    stdio->pending_bytes += pending->size;
}

static void take_lines(Stdio *stdio);

static void on_parsed(void *arg, bool cancelled) {
    Stdio *stdio = arg;
    stdio->parsing = false;
    take_parsed(stdio);
    take_lines(stdio);
}

static void end_line(Stdio *stdio) {
    Buf *line = &stdio->line;
    stdio->skips_line = false;
    if (strspn(buf_data(line), " \t\r") == buf_size(line)) {
        buf_clear(line);
    } else if (buf_size(line) > LOOP_BYTES_MAX) {
        stdio->parsing = true;
        submit(stdio, parse, on_parsed, stdio);
    } else {
        parse(stdio);
        take_parsed(stdio);
    }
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

static void take_lines(Stdio *stdio) {
    Buf *unread = &stdio->unread;
    while (buf_size(unread) > 0 && !stdio->parsing) {
        const char *end = memchr(buf_data(unread), '\n', buf_size(unread));
        size_t size = end ? (size_t)(end - buf_data(unread)) : buf_size(unread);
        add_to_line(stdio, buf_data(unread), size);
        buf_drain(unread, size + (end != NULL));
        if (end)
            end_line(stdio);
    }
}

static void receive(Stdio *stdio) {
    ssize_t got = read(STDIN_FILENO, buf_reserve(&stdio->unread, READ_SIZE), READ_SIZE);
    buf_commit(&stdio->unread, MAX(got, 0));
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    stdio->input_ended = got <= 0;
    if (stdio->input_ended)
        end_line(stdio);
    take_lines(stdio);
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

static bool is_with_worker(const Stdio *stdio) {
    return stdio->parsing || stdio->formatting > 0;
}

/* Uses the descriptors if they are ready, or else sleeps in the loop until something happens. A
 * regular file, which the loop could not watch, is always ready. */
static void turn(Stdio *stdio) {
    bool reads = !stdio->input_ended && !is_with_worker(stdio) &&
                 buf_size(&stdio->unsent) < UNSENT_MAX && stdio->pending_count < PENDING_MAX &&
                 stdio->pending_bytes < PENDING_BYTES_MAX;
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
           (!stdio->input_ended || is_with_worker(stdio) || stdio->pending_count > 0 ||
            buf_size(&stdio->unsent) > 0))
        turn(stdio);
    event_free(stdio->readable);
    event_free(stdio->writable);
    event_free(stdio->tick);
    service_stop(service);
    while (!LIST_EMPTY(&stdio->pending))
        pending_free(LIST_FIRST(&stdio->pending));
    stdio->stopping = true;
    while (is_with_worker(stdio))
        event_base_loop(service->base, EVLOOP_ONCE);
    box_release(stdio->peer.box);
    buf_clear(&stdio->unread);
    buf_clear(&stdio->line);
    buf_clear(&stdio->unsent);
}

int mcp_main(int argc, char **argv, Error *error) {
    cleanup(config_clear) Config config = {0};
    const Flag flags[] = {CONFIG_FLAG, INTERPRETER_FLAG(config), {0}};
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
    cleanup_json json_t *no_pools = json_array();
    TRY(pools_start(service->engine, no_pools, MIN(config.demand_pools, 1), config.ceiling->policy,
                    NULL, NULL, error));
    pools_expect_long_lived(service->engine);
    Pressure *pressure = pressure_start(service);
    serve(&stdio);
    pressure_stop(pressure);
    return 0;
}
