/* A call leaves its connection the moment it is over, so the next request may begin, but it is
 * freed from the loop, so whoever ended it may go on using it. */
#include "server/http/call.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "http/url.h"
#include "server/core/log.h"
#include "server/http/offload.h"

#define HEARTBEAT_S 15
#define LOGGED_PATH_MAX 400
/* What nginx logs for a client that left before its response. */
#define STATUS_CLIENT_GONE 499

typedef struct Refusal {
    int status;
    const char *code;
} Refusal;

static const Refusal KINDS[] = {
    [ERROR_DENIED] = {403, "forbidden"},
    [ERROR_MOUNT_REFUSED] = {403, "forbidden"},
    [ERROR_SANDBOX_GONE] = {404, "sandbox_not_found"},
    [ERROR_INSTALL_FAILED] = {422, "install_failed"},
    [ERROR_OVERLOADED] = {429, "overloaded"},
    [ERROR_TRANSIENT] = {503, "unavailable"},
    [ERROR_UNAVAILABLE] = {503, "unavailable"},
    [ERROR_DRAINING] = {503, "draining"},
};

/* For an error with no kind. A guest can choose these, so none speaks for the server or its
 * operator. */
static const struct {
    Refusal refusal;
    int errors[11]; /* ends with 0 */
} ERRNOS[] = {
    {{400, "invalid_request"}, {EINVAL, ENAMETOOLONG}},
    {{403, "permission_denied"}, {EACCES, EPERM, EROFS}},
    {{404, "not_found"}, {ENOENT}},
    {{409, "conflict"},
     {EBUSY, EEXIST, EISDIR, ELOOP, ENOTDIR, ENOTEMPTY, ETXTBSY, ENXIO, ESTALE, EXDEV}},
    {{413, "too_large"}, {EMSGSIZE, E2BIG}},
    {{429, "overloaded"}, {EAGAIN, EMFILE}},
    {{504, "timeout"}, {ETIMEDOUT}},
    {{507, "disk_full"}, {EDQUOT, EFBIG, ENOSPC}},
};

/* Clients expect these statuses for events that are no fault of the server's. An operator alerts on
 * 5xx, so the log and the metrics give the status that says what happened. */
static const struct {
    int sent, logged;
} ORDINARY[] = {
    {501, 400}, /* a feature of E2B's that is not offered */
    {502, 404}, /* an E2B sandbox that has ended */
    {507, 413}, /* a sandbox that has filled its own disk */
};

struct Formatting {
    const Formatter *formatter;
    void *value; /* NULL once it has been released */
    uint64_t weight;
    int status; /* of a whole response */
    Buf text;
    Buf after; /* what was sent while this part was with a worker */
};

static void on_reap(evutil_socket_t fd, short what, void *arg) {
    Call *call = arg;
    call_cancel_offloads(call);
    if (call->handler && call->handler->over)
        call->handler->over(call->arg);
    charge_clear(&call->request_charge);
    charge_clear(&call->reply_charge);
    call->service->call_count--;
    event_drop(&call->heartbeat);
    buf_clear(&call->heartbeat_bytes);
    event_free(call->reaper);
    for (size_t i = 0; i < CALL_PARAMS_MAX; i++)
        free(call->params[i]);
    http_head_clear(&call->head);
    http_head_clear(&call->reply);
    buf_clear(&call->body);
    buf_clear(&call->unsent);
    json_decref(call->json);
    free(call->path);
    free(call);
}

Call *call_new(Service *service, Client *client, HttpHead *head) {
    Call *call = NEW(Call);
    *call = (Call){
        .service = service,
        .client = client,
        .reply_charge.is_reply = true,
        .began_ms = clock_ms(),
        .reaper = timer_new(service->base, on_reap, call),
    };
    http_head_copy(&call->head, head);
    const char *target = call->head.target ?: "";
    size_t size = strcspn(target, "?");
    call->path = xmemdup(target, size);
    call->query = target[size] ? target + size + 1 : NULL;
    service->call_count++;
    return call;
}

static int status_to_log(int status) {
    for (size_t i = 0; i < COUNT(ORDINARY); i++)
        if (ORDINARY[i].sent == status)
            return ORDINARY[i].logged;
    return status;
}

/* The query is left out, since some protocols put signatures there. */
static void record(const Call *call, int status) {
    int sent = call->reply.status;
    double took_ms = (double)(int64_t)((clock_ms() - call->began_ms) * 100) / 100;
    metrics_count_request(&call->service->metrics, call->route ? call->route->method : "",
                          call->route ? call->route->pattern : "", status);
    log_event("request",
              json_pack("{ss ss? ss? so si so* sf ss?}", "peer", call->client->peer, "who",
                        call->tenant ? call->tenant->name : NULL, "method", call->head.method,
                        "path", json_from_bytes(call->path, strnlen(call->path, LOGGED_PATH_MAX)),
                        "status", status, "sent",
                        sent && sent != status ? json_integer(sent) : NULL, "duration_ms", took_ms,
                        "id", *call->id ? call->id : NULL));
}

static void conclude(Call *call, int status) {
    record(call, status_to_log(status));
    TAKE(call->client)->call = NULL;
    call->formatting = NULL;
    if (call->counted)
        admission_remove_connection(&call->service->admission, call->tenant);
    event_soon(call->reaper);
}

void call_drop(Call *call) {
    conclude(call, STATUS_CLIENT_GONE);
}

void call_abort(Call *call, int status) {
    Client *client = call->client;
    if (!client)
        return;
    conclude(call, status);
    http_conn_finish(client->conn);
}

void call_attach(Call *call, const CallHandler *handler, void *arg) {
    call->handler = handler;
    call->arg = arg;
}

void call_set_id(Call *call, const char *id) {
    snprintf(call->id, sizeof call->id, "%s", id);
}

const char *call_bearer(const Call *call) {
    const char *value = http_get(&call->head, "Authorization");
    size_t skip = strlen("Bearer ");
    if (!value || strncasecmp(value, "Bearer ", skip) != 0)
        return NULL;
    return value + skip + strspn(value + skip, " ");
}

Tenant *call_tenant_of(const Call *call, const char *token) {
    const Config *config = call->service->config;
    return config->no_auth ? config->tenants.items : tenants_find(&config->tenants, token);
}

bool call_authenticate_bearer(Call *call) {
    const char *token = call_bearer(call);
    if ((call->tenant = call_tenant_of(call, token)))
        return true;
    http_add(&call->reply, "WWW-Authenticate", "Bearer");
    call_refuse(call, 401, "unauthorized", "%s",
                token ? "the token is not one of this server's"
                      : "send the server's token as \"Authorization: Bearer TOKEN\"");
    return false;
}

int call_query_flag(const Call *call, const char *name, bool *out, Error *error) {
    cleanup_free char *text = url_query_get(call->query, name);
    *out = streq(text ?: "", "true");
    if (text && !*out && !streq(text, "false"))
        return fail(error, EINVAL, "%s must be true or false", name);
    return 0;
}

/* The tenant is known only some time after the call is made. NULL if there is none. */
static Charge *charge_of(Call *call, Charge *charge) {
    charge->budget = call->tenant ? &call->tenant->budget : NULL;
    return call->tenant ? charge : NULL;
}

int call_check_budget(Call *call, uint64_t size, Error *error) {
    const Charge *charge = charge_of(call, &call->request_charge);
    return charge ? charge_check(charge, size, error) : 0;
}

void call_charge(Call *call, uint64_t size) {
    if (charge_of(call, &call->request_charge))
        charge_add(&call->request_charge, size);
}

int call_hold(Call *call, uint64_t size, Error *error) {
    uint64_t more = size - MIN(size, call->request_charge.size);
    if (more > 0)
        TRY(call_check_budget(call, more, error));
    call_charge(call, more);
    return 0;
}

void call_pause(Call *call, bool paused) {
    if (call->client)
        http_pause(call->client->conn, paused);
}

void call_begin(Call *call, int status, const char *content_type, int64_t length) {
    if (!call->client || call->reply.status)
        return;
    call->reply.status = status;
    call->reply.length = length;
    call->reply.close = call->service->draining;
    if (content_type)
        http_add(&call->reply, "Content-Type", content_type);
    /* What a sandbox wrote must never be taken for a page or a script, nor kept by a proxy. */
    http_add(&call->reply, "X-Content-Type-Options", "nosniff");
    http_add(&call->reply, "Cache-Control", "no-store");
    /* Were it shown all the same, it would not have the origin in which the console has a token. */
    if (!http_get(&call->reply, "Content-Security-Policy"))
        http_add(&call->reply, "Content-Security-Policy", "sandbox; default-src 'none'");
    http_send_head(call->client->conn, &call->reply);
}

void call_begin_as_is(Call *call) {
    if (call->client)
        http_send_head(call->client->conn, &call->reply);
}

int call_take_socket(Call *call, Buf *unsent, Buf *unread) {
    Client *client = call->client;
    if (!client)
        return -1;
    conclude(call, call->reply.status);
    int fd = http_conn_take_socket(TAKE(client->conn), unsent, unread);
    client->leave(client);
    return fd;
}

static void charge_reply(Call *call, uint64_t size) {
    if (charge_of(call, &call->reply_charge))
        charge_add(&call->reply_charge, size);
}

static bool has_backlog(const Call *call) {
    return call->formatting || buf_size(&call->unsent) > 0;
}

void call_send(Call *call, const void *data, size_t size) {
    if (call->client && has_backlog(call)) {
        buf_add(call->formatting ? &call->formatting->after : &call->unsent, data, size);
        charge_reply(call, size);
    } else if (call->client) {
        http_send_body(call->client->conn, data, size);
    }
}

bool call_has_room(Call *call) {
    return call->client && !has_backlog(call) && http_has_room(call->client->conn);
}

void call_end(Call *call) {
    call->ending = true;
    if (!call->client || has_backlog(call))
        return;
    http_send_end(call->client->conn);
    conclude(call, call->reply.status);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg) {
    Call *call = arg;
    if (call_has_room(call))
        call_send(call, buf_data(&call->heartbeat_bytes), buf_size(&call->heartbeat_bytes));
}

void call_heartbeat(Call *call, const char *text) {
    call_heartbeat_bytes(call, text, strlen(text));
}

void call_heartbeat_bytes(Call *call, const void *data, size_t size) {
    buf_add(&call->heartbeat_bytes, data, size);
    call->heartbeat = xevent_new(call->service->base, -1, EV_PERSIST, on_heartbeat, call);
    event_add(call->heartbeat, &(struct timeval){.tv_sec = HEARTBEAT_S});
}

void call_writable(Call *call) {
    while (buf_size(&call->unsent) > 0 && call->client && http_has_room(call->client->conn)) {
        size_t size = MIN(buf_size(&call->unsent), HTTP_BUFFER_SIZE);
        http_send_body(call->client->conn, buf_data(&call->unsent), size);
        buf_drain(&call->unsent, size);
    }
    if (has_backlog(call))
        return;
    charge_clear(&call->reply_charge);
    if (call->ending)
        call_end(call);
    else if (call->handler && call->handler->writable && call_has_room(call))
        call->handler->writable(call->arg);
}

/* Takes the contents of `text`. */
static void add_unsent(Call *call, Buf *text) {
    charge_reply(call, buf_size(text));
    if (buf_size(&call->unsent) > 0) {
        buf_add(&call->unsent, buf_data(text), buf_size(text));
        buf_clear(text);
    } else {
        buf_clear(&call->unsent);
        call->unsent = *text;
        *text = (Buf){0};
    }
}

/* A run's reply had its room reserved, and one that tells of a change must not be withheld. */
static int check_reply(Call *call, int status, uint64_t size, Error *error) {
    const Charge *charge = charge_of(call, &call->reply_charge);
    bool reads = call->route && (call->route->reads || streq(call->route->method, "GET"));
    return charge && reads && status == 200 ? charge_check(charge, size, error) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): a refusal is not refused in turn */
static void reply_with(Call *call, int status, const char *content_type, Buf *body) {
    Error error;
    if (call->reply.status) {
        call_abort(call, status);
        return;
    }
    if (check_reply(call, status, buf_size(body), &error) < 0) {
        call_fail(call, &error);
        return;
    }
    call_begin(call, status, content_type, buf_size(body));
    add_unsent(call, body);
    call->ending = true;
    call_writable(call);
}

void call_reply(Call *call, int status, const char *content_type, const void *data, size_t size) {
    cleanup_buf Buf body = {0};
    buf_add(&body, data ?: "", size);
    reply_with(call, status, content_type, &body);
}

static void format(void *arg) {
    Formatting *part = arg;
    part->formatter->format(&part->text, part->value);
    part->formatter->release(TAKE(part->value));
}

static void formatting_free(void *arg) {
    Formatting *part = arg;
    if (part->value)
        part->formatter->release(part->value);
    buf_clear(&part->text);
    buf_clear(&part->after);
    free(part);
}

static void on_reply_formatted(Call *call, void *arg) {
    Formatting *part = arg;
    put_u8(&part->text, '\n');
    charge_clear(&call->reply_charge);
    reply_with(call, part->status, "application/json", &part->text);
}

void call_reply_formatted(Call *call, int status, const Formatter *formatter, void *value,
                          uint64_t weight) {
    static const Offload steps = {format, on_reply_formatted, formatting_free};
    Error error;
    bool heavy = weight > LOOP_BYTES_MAX;
    if (heavy && check_reply(call, status, weight, &error) < 0) {
        formatter->release(value);
        call_fail(call, &error);
        return;
    }
    /* It counts against the budget while it waits for a worker. */
    if (heavy)
        charge_reply(call, weight);
    Formatting *part = NEW(Formatting);
    *part = (Formatting){formatter, value, weight, status};
    call_offload(call, heavy, &steps, part);
}

static void format_json(Buf *out, void *value) {
    json_append(out, value, 0);
}

static void release_json(void *value) {
    json_decref(value);
}

void call_reply_json(Call *call, int status, json_t *body) {
    static const Formatter formatter = {format_json, release_json};
    call_reply_formatted(call, status, &formatter, body, json_weight(body, UINT64_MAX));
}

static void on_part_formatted(Call *call, void *arg) {
    Formatting *part = arg;
    charge_reply(call, -(part->weight + buf_size(&part->after)));
    add_unsent(call, &part->text);
    add_unsent(call, &part->after);
    if (call->formatting == part)
        call->formatting = NULL;
    call_writable(call);
}

void call_send_formatted(Call *call, const Formatter *formatter, void *value, uint64_t weight) {
    static const Offload steps = {format, on_part_formatted, formatting_free};
    Formatting *part = NEW(Formatting);
    *part = (Formatting){formatter, value, weight};
    if (weight > LOOP_BYTES_MAX && call->client) {
        charge_reply(call, weight);
        call->formatting = part;
        call_offload(call, true, &steps, part);
        return;
    }
    if (call->client)
        format(part);
    call_send(call, buf_data(&part->text), buf_size(&part->text));
    formatting_free(part);
}

void call_audit_refusal(const Call *call, const Error *why) {
    if (why->kind != ERROR_DENIED || !call->tenant)
        return;
    cleanup_free char *what = xasprintf("%s %.*s", call->head.method, LOGGED_PATH_MAX, call->path);
    service_audit_refusal(call->service, call->tenant, what, why);
}

void call_refuse(Call *call, int status, const char *code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *detail = xvasprintf(format, args);
    va_end(args);
    if (status == 429 || status == 503)
        http_set(&call->reply, "Retry-After", "1");
    call_reply_json(call, status, call->api->error_body(call, status, code, detail));
}

static const Refusal *refusal_of(const Error *error) {
    static const Refusal unexpected = {500, "internal_error"};
    if (error->kind < COUNT(KINDS) && KINDS[error->kind].status)
        return &KINDS[error->kind];
    for (size_t i = 0; i < COUNT(ERRNOS); i++)
        for (const int *code = ERRNOS[i].errors; *code; code++)
            if (*code == error->code)
                return &ERRNOS[i].refusal;
    return &unexpected;
}

void call_fail(Call *call, const Error *error) {
    const Refusal *refusal = refusal_of(error);
    call_audit_refusal(call, error);
    call_refuse(call, refusal->status, refusal->code, "%s", error->message);
}

int call_status_of(const Error *error) {
    return refusal_of(error)->status;
}
