/* Every event ends in advance(), which parses as far as the exchange allows, moves towards the
 * close, and sets the one deadline that applies. Calls from outside only change state and wake it.
 * The socket is read even while a response is owed, which is how a client's going is noticed. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "http/state.h"

/* Closing with input unread resets the connection, which can destroy a response on its way. */
#define LINGER_MS 2000
#define PROBE_MS 1000

static bool is_server(const HttpConn *conn) {
    return conn->options.role == HTTP_SERVER;
}

static struct evbuffer *input_of(const HttpConn *conn) {
    return bufferevent_get_input(conn->socket);
}

static bool has_input_room(const HttpConn *conn) {
    return evbuffer_get_length(input_of(conn)) < HTTP_BUFFER_SIZE / 2;
}

/* Whether the owner still wants to hear of the message being received. */
static bool is_heard(const HttpConn *conn) {
    return conn->life == LIFE_OPEN && !conn->interim &&
           !(is_server(conn) && conn->out == PHASE_DONE);
}

static void report_closed(HttpConn *conn) {
    if (conn->life == LIFE_CLOSED)
        return;
    conn->life = LIFE_CLOSED;
    bufferevent_disable(conn->socket, EV_READ | EV_WRITE);
    conn->handler->closed(conn->arg, conn->why.code ? &conn->why : NULL);
}

static void cut(HttpConn *conn, int code, const char *message) {
    if (conn->life != LIFE_LINGERING && !conn->why.code)
        error_set(&conn->why, code, "%s", message);
    report_closed(conn);
}

static int status_of(int code) {
    switch (code) {
    case EMSGSIZE:
        return 431;
    case EPROTONOSUPPORT:
        return 505;
    case ENOTSUP:
        return 501;
    case ETIMEDOUT:
        return 408;
    default:
        return 400;
    }
}

/* Ends the connection over what the peer sent, or failed to send. */
static void refuse(HttpConn *conn, const Error *why) {
    error_set(&conn->why, why->code == ETIMEDOUT ? ETIMEDOUT : EPROTO, "%s", why->message);
    if (!is_server(conn)) {
        report_closed(conn);
        return;
    }
    conn->last = true;
    if (conn->in != PHASE_BODY)
        http_head_clear(&conn->head);
    if (conn->out == PHASE_NONE && conn->handler->refuse)
        conn->handler->refuse(conn->arg, status_of(why->code), why);
    if (conn->life == LIFE_OPEN && conn->out == PHASE_NONE)
        http_respond(conn, status_of(why->code), "text/plain", why->message, strlen(why->message));
    http_conn_finish(conn);
}

static void on_body(void *arg, const void *data, size_t size) {
    HttpConn *conn = arg;
    pace_credit(&conn->in_pace, size);
    if (is_heard(conn) && conn->handler->body)
        conn->handler->body(conn->arg, data, size);
}

static void head_arrived(HttpConn *conn) {
    HttpHead *head = &conn->head;
    http_parser_take_head(conn->parser, head);
    conn->in = PHASE_BODY;
    pace_restart(&conn->in_pace);
    conn->interim = !is_server(conn) && head->status < 200 && !head->upgrade;
    if (conn->interim)
        return;
    conn->last |= head->close;
    conn->owes_continue = is_server(conn) && !head->is_1_0 &&
                          (head->length > 0 || head->length == HTTP_STREAMED) &&
                          http_has_token(head, "Expect", "100-continue");
    conn->handler->head(conn->arg, head);
}

static void end_arrived(HttpConn *conn) {
    bool heard = is_heard(conn);
    conn->in = conn->interim ? PHASE_HEAD : PHASE_DONE;
    conn->interim = false;
    /* A request that is still being sent cannot be followed by another. */
    conn->last |= heard && !is_server(conn) && conn->out != PHASE_DONE;
    if (heard && !is_server(conn) && !conn->last && !conn->head.upgrade) {
        conn->in = conn->out = PHASE_NONE;
        conn->paused = false;
    }
    if (heard && conn->handler->end)
        conn->handler->end(conn->arg);
}

/* Returns whether it made progress. */
static bool parse_some(HttpConn *conn) {
    struct evbuffer_iovec piece = {0};
    struct evbuffer *input = input_of(conn);
    if (evbuffer_get_length(input) > 0)
        evbuffer_peek(input, -1, NULL, &piece, 1);
    if (conn->in == PHASE_NONE) {
        if (piece.iov_len == 0)
            return false;
        if (!is_server(conn) && conn->out == PHASE_NONE) {
            cut(conn, EPROTO, "the server answered a request that was not made");
            return false;
        }
        conn->in = PHASE_HEAD;
    }
    Error error;
    size_t used;
    int step = http_parser_feed(conn->parser, piece.iov_base, piece.iov_len, &used, &error);
    if (conn->life != LIFE_OPEN)
        return false;
    evbuffer_drain(input, used);
    if (conn->in == PHASE_BODY && used > 0) {
        conn->deadline = DEADLINE_NONE;
        if (!conn->options.paced)
            pace_restart(&conn->in_pace);
    }
    if (step < 0)
        refuse(conn, &error);
    else if (step == PARSED_HEAD)
        head_arrived(conn);
    else if (step == PARSED_END ||
             (conn->peer_done && piece.iov_len == 0 && http_parser_ends_at_eof(conn->parser)))
        end_arrived(conn);
    else
        return used > 0;
    return true;
}

static bool exchange_is_over(const HttpConn *conn) {
    if (is_server(conn))
        return conn->out == PHASE_DONE && (conn->in == PHASE_DONE || conn->last);
    return conn->in == PHASE_DONE && !conn->head.upgrade;
}

static void receive(HttpConn *conn) {
    while (conn->life == LIFE_OPEN) {
        if (exchange_is_over(conn) && conn->last) {
            http_conn_finish(conn);
            return;
        }
        if (exchange_is_over(conn)) {
            conn->in = conn->out = PHASE_NONE;
            conn->deadline = DEADLINE_NONE;
        }
        /* A client that sends requests and reads no responses must not fill our memory. */
        bool backed_up =
            is_server(conn) && conn->in == PHASE_NONE &&
            evbuffer_get_length(bufferevent_get_output(conn->socket)) > HTTP_BUFFER_SIZE;
        if (conn->paused || conn->in == PHASE_DONE || backed_up)
            return;
        if (conn->owes_continue && conn->out == PHASE_NONE) {
            static const char text[] = "HTTP/1.1 100 Continue\r\n\r\n";
            bufferevent_write(conn->socket, text, strlen(text));
            conn->owes_continue = false;
        }
        if (!parse_some(conn))
            return;
    }
}

/* The peer sends no more, and what it did send has been parsed as far as it can be. */
static void consider_eof(HttpConn *conn) {
    bool patient = !is_server(conn) || conn->options.half_close;
    if (patient && (conn->paused || conn->in == PHASE_DONE))
        return;
    if (http_conn_is_idle(conn) || (is_server(conn) && conn->out == PHASE_DONE))
        http_conn_finish(conn);
    else
        cut(conn, ECONNRESET,
            is_server(conn) ? "the client went away" : "the server closed the connection early");
}

static void wind_down(HttpConn *conn) {
    evbuffer_drain(input_of(conn), evbuffer_get_length(input_of(conn)));
    if (conn->life == LIFE_FLUSHING) {
        if (is_server(conn) && evbuffer_get_length(bufferevent_get_output(conn->socket)) > 0)
            return;
        conn->life = LIFE_LINGERING;
        if (conn->handler->flushed)
            conn->handler->flushed(conn->arg);
        if (conn->life == LIFE_LINGERING && conn->options.plain_socket)
            shutdown(bufferevent_getfd(conn->socket), SHUT_WR);
    }
    bool unread = conn->in == PHASE_HEAD || conn->in == PHASE_BODY;
    if (conn->peer_done || !is_server(conn) || !unread)
        report_closed(conn);
}

static Deadline deadline_now(const HttpConn *conn) {
    if (conn->life != LIFE_OPEN)
        return conn->life == LIFE_LINGERING ? DEADLINE_LINGER : DEADLINE_NONE;
    if (conn->paused || conn->in == PHASE_DONE)
        return is_server(conn) && conn->options.plain_socket && !has_input_room(conn)
                   ? DEADLINE_PROBE
                   : DEADLINE_NONE;
    if (conn->in == PHASE_BODY)
        return DEADLINE_BODY;
    if (http_conn_is_idle(conn))
        return evbuffer_get_length(bufferevent_get_output(conn->socket)) ? DEADLINE_NONE
                                                                         : DEADLINE_IDLE;
    return is_server(conn) || conn->out == PHASE_DONE ? DEADLINE_HEAD : DEADLINE_NONE;
}

/* Setting a timer anew cancels it even if it is due, so bytes in every turn of the loop could put a
 * time of 0 off for ever. */
static void set_timer(struct event *timer, double ms) {
    struct timeval time = timeval_of_ms(ms);
    if (ms > 0)
        event_add(timer, &time);
    else
        event_active(timer, EV_TIMEOUT, 0);
}

static void set_deadline(HttpConn *conn) {
    const unsigned times[] = {
        [DEADLINE_IDLE] = conn->options.idle_ms,
        [DEADLINE_HEAD] = conn->options.head_ms,
        [DEADLINE_BODY] = conn->options.body_ms,
        [DEADLINE_LINGER] = LINGER_MS,
        [DEADLINE_PROBE] = PROBE_MS,
    };
    Deadline deadline = deadline_now(conn);
    double body_left_ms = pace_wait(&conn->in_pace, deadline == DEADLINE_BODY);
    if (times[deadline] == 0)
        event_del(conn->timer);
    else if (deadline != conn->deadline)
        set_timer(conn->timer, deadline == DEADLINE_BODY ? body_left_ms : times[deadline]);
    conn->deadline = deadline;
}

/* A peer that has taken all there is has kept pace, however little that was. */
static void on_output_changed(struct evbuffer *output, const struct evbuffer_cb_info *change,
                              void *arg) {
    HttpConn *conn = arg;
    bool waiting = evbuffer_get_length(output) > 0;
    pace_credit(&conn->out_pace, waiting ? change->n_deleted : SIZE_MAX);
    double left_ms = pace_wait(&conn->out_pace, waiting);
    if (waiting)
        set_timer(conn->out_timer, left_ms);
    else
        event_del(conn->out_timer);
}

static void stop_pacing_output(HttpConn *conn) {
    if (!conn->out_timer)
        return;
    evbuffer_remove_cb(bufferevent_get_output(conn->socket), on_output_changed, conn);
    event_free(TAKE(conn->out_timer));
}

static void destroy(HttpConn *conn) {
    stop_pacing_output(conn);
    if (conn->socket)
        bufferevent_free(conn->socket);
    event_free(conn->step);
    event_free(conn->timer);
    http_parser_free(conn->parser);
    http_head_clear(&conn->head);
    free(conn);
}

static void advance(HttpConn *conn) {
    conn->in_callback = true;
    receive(conn);
    if (conn->life == LIFE_OPEN && conn->wants_writable && http_has_room(conn)) {
        conn->wants_writable = false;
        if (conn->handler->writable)
            conn->handler->writable(conn->arg);
    }
    if (conn->life == LIFE_OPEN && conn->peer_done)
        consider_eof(conn);
    if (conn->life == LIFE_FLUSHING || conn->life == LIFE_LINGERING)
        wind_down(conn);
    conn->in_callback = false;
    if (conn->freed) {
        destroy(conn);
        return;
    }
    set_deadline(conn);
    /* Not a watermark: libevent spins on a full buffer that its callback leaves full. */
    if (conn->life != LIFE_CLOSED && !conn->peer_done) {
        bool wanted = has_input_room(conn);
        if (wanted != !!(bufferevent_get_enabled(conn->socket) & EV_READ))
            (wanted ? bufferevent_enable : bufferevent_disable)(conn->socket, EV_READ);
    }
}

/* libevent 2.1 reads 4 KiB for each turn of the loop. Errors are left for it to find. */
static void read_more(HttpConn *conn) {
    struct evbuffer *input = input_of(conn);
    struct evbuffer_iovec room;
    if (evbuffer_get_length(input) < 4 * KIB)
        return;
    evbuffer_unfreeze(input, 0);
    if (evbuffer_reserve_space(input, 60 * KIB, &room, 1) == 1) {
        ssize_t got = recv(bufferevent_getfd(conn->socket), room.iov_base, 60 * KIB, MSG_DONTWAIT);
        room.iov_len = MAX(got, 0);
        evbuffer_commit_space(input, &room, got > 0);
    }
    evbuffer_freeze(input, 0);
}

static void on_read(struct bufferevent *socket, void *arg) {
    HttpConn *conn = arg;
    if (conn->options.plain_socket)
        read_more(conn);
    advance(conn);
}

static void on_written(struct bufferevent *socket, void *arg) {
    /* Some kinds of bufferevent call this from inside a write. */
    http_conn_wake(arg);
}

static void on_event(struct bufferevent *socket, short what, void *arg) {
    HttpConn *conn = arg;
    int code = errno ?: ECONNRESET;
    conn->in_callback = true;
    if (what & BEV_EVENT_TIMEOUT) {
        cut(conn, ETIMEDOUT, "the peer stopped reading");
    } else if (what & BEV_EVENT_ERROR) {
        /* A server that refuses a body may reset the connection behind its whole response. */
        if (!is_server(conn) && conn->options.plain_socket && (what & BEV_EVENT_WRITING) &&
            (code == EPIPE || code == ECONNRESET))
            conn->last = true;
        else
            cut(conn, code, strerror(code));
    } else if (what & BEV_EVENT_EOF) {
        conn->peer_done = true;
    }
    advance(conn);
}

static void on_step(evutil_socket_t fd, short what, void *arg) {
    advance(arg);
}

static void probe_client(HttpConn *conn) {
    struct pollfd socket = {bufferevent_getfd(conn->socket),
                            conn->options.half_close ? 0 : POLLRDHUP};
    conn->deadline = DEADLINE_NONE;
    if (poll(&socket, 1, 0) > 0)
        cut(conn, ECONNRESET, "the client went away");
}

static void on_deadline(evutil_socket_t fd, short what, void *arg) {
    HttpConn *conn = arg;
    Error late;
    conn->in_callback = true;
    if (conn->deadline != deadline_now(conn)) {
        conn->deadline = DEADLINE_NONE;
    } else if (conn->deadline == DEADLINE_LINGER) {
        report_closed(conn);
    } else if (conn->deadline == DEADLINE_PROBE) {
        probe_client(conn);
    } else if (conn->deadline == DEADLINE_IDLE) {
        http_conn_finish(conn);
    } else {
        error_set(&late, ETIMEDOUT, "timed out waiting for the %s of the %s",
                  conn->deadline == DEADLINE_HEAD ? "head" : "body",
                  is_server(conn) ? "request" : "response");
        refuse(conn, &late);
    }
    advance(conn);
}

static void on_slow_reader(evutil_socket_t fd, short what, void *arg) {
    HttpConn *conn = arg;
    conn->in_callback = true;
    cut(conn, ETIMEDOUT, "the peer reads too slowly");
    advance(conn);
}

static void pace_output(HttpConn *conn) {
    conn->out_timer = evtimer_new(bufferevent_get_base(conn->socket), on_slow_reader, conn);
    if (!conn->out_timer ||
        !evbuffer_add_cb(bufferevent_get_output(conn->socket), on_output_changed, conn))
        abort();
}

HttpConn *http_conn_new(struct bufferevent *socket, const HttpOptions *options,
                        const HttpHandler *handler, void *arg) {
    struct event_base *base = bufferevent_get_base(socket);
    struct timeval write_time = timeval_of_ms(options->write_ms);
    HttpConn *conn = NEW(HttpConn);
    *conn = (HttpConn){
        .socket = socket,
        .options = *options,
        .handler = handler,
        .arg = arg,
        .parser = http_parser_new(options->role == HTTP_CLIENT, on_body, conn),
        .step = event_new(base, -1, 0, on_step, conn),
        .timer = evtimer_new(base, on_deadline, conn),
        .in_pace = {options->body_ms},
        .out_pace = {options->write_ms},
    };
    if (!conn->step || !conn->timer)
        abort();
    if (options->paced && options->write_ms)
        pace_output(conn);
    bufferevent_setcb(socket, on_read, on_written, on_event, conn);
    bufferevent_setwatermark(socket, EV_READ, 0, 0);
    bufferevent_setwatermark(socket, EV_WRITE, HTTP_BUFFER_SIZE / 2, 0);
    bufferevent_set_max_single_write(socket, 2 * HTTP_BUFFER_SIZE);
    bufferevent_set_timeouts(socket, NULL, options->write_ms ? &write_time : NULL);
    bufferevent_enable(socket, EV_WRITE);
    http_conn_wake(conn);
    return conn;
}

void http_conn_wake(HttpConn *conn) {
    if (conn->life != LIFE_CLOSED)
        event_active(conn->step, 0, 0);
}

void http_conn_free(HttpConn *conn) {
    if (!conn)
        return;
    conn->life = LIFE_CLOSED;
    conn->freed = true;
    if (!conn->in_callback)
        destroy(conn);
}

void http_conn_finish(HttpConn *conn) {
    if (conn->life == LIFE_OPEN)
        conn->life = LIFE_FLUSHING;
    http_conn_wake(conn);
}

struct bufferevent *http_conn_detach(HttpConn *conn) {
    stop_pacing_output(conn);
    struct bufferevent *socket = TAKE(conn->socket);
    bufferevent_disable(socket, EV_READ);
    bufferevent_setcb(socket, NULL, NULL, NULL, NULL);
    bufferevent_setwatermark(socket, EV_READ | EV_WRITE, 0, 0);
    bufferevent_set_timeouts(socket, NULL, NULL);
    http_conn_free(conn);
    return socket;
}

struct bufferevent *http_conn_socket(HttpConn *conn) {
    return conn->socket;
}

HttpHead *http_conn_trailers(HttpConn *conn) {
    return http_parser_trailers(conn->parser);
}

bool http_conn_is_idle(const HttpConn *conn) {
    return conn->life == LIFE_OPEN && conn->in == PHASE_NONE && conn->out == PHASE_NONE;
}

void http_forgive_pace(HttpConn *conn) {
    pace_restart(&conn->in_pace);
}

void http_pause(HttpConn *conn, bool paused) {
    if (conn->paused == paused || (paused && http_conn_is_idle(conn)))
        return;
    conn->paused = paused;
    http_conn_wake(conn);
}

static void copy_out(struct evbuffer *from, Buf *to) {
    size_t size = evbuffer_get_length(from);
    if (size > 0)
        buf_add(to, evbuffer_pullup(from, -1), size);
}

int http_conn_take_socket(HttpConn *conn, Buf *unsent, Buf *unread) {
    struct bufferevent *socket = http_conn_detach(conn);
    copy_out(bufferevent_get_output(socket), unsent);
    copy_out(bufferevent_get_input(socket), unread);
    int fd = fcntl(bufferevent_getfd(socket), F_DUPFD_CLOEXEC, 0);
    bufferevent_disable(socket, EV_WRITE);
    bufferevent_free(socket);
    return fd;
}
