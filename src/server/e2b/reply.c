/* An error becomes an HTTP status, and for Connect RPC that becomes a code. A streamed call has the
 * status 200 whatever happens, and tells its outcome in a last frame. */
#include "server/e2b/reply.h"

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/json_field.h"
#include "server/http/offload.h"

#define STREAM_TYPE "application/connect+json"
/* The clients know a sandbox's end by this status together with the words "was not found". */
#define STATUS_GONE 502
#define GONE_MESSAGE "the sandbox was not found; it was killed or reached its timeout"

#define PAGE_MAX 100

const Error E2B_PAUSED = {EBUSY, "the sandbox is paused; connect to it to resume it"};

/* Where the clients expect another status than hutch's own API gives. */
static const struct {
    int error, status;
} STATUSES[] = {
    {E2BIG, 400},     {EISDIR, 400}, {ELOOP, 400},  {ENOTDIR, 400},
    {ENOTEMPTY, 400}, {EXDEV, 400},  {ERANGE, 400}, {ENOTSUP, 501},
};

static const struct {
    int status;
    const char *code;
} CODES[] = {
    {400, "invalid_argument"},   {401, "unauthenticated"},    {403, "permission_denied"},
    {404, "not_found"},          {409, "already_exists"},     {413, "resource_exhausted"},
    {415, "invalid_argument"},   {429, "resource_exhausted"}, {501, "unimplemented"},
    {502, "unavailable"},        {503, "unavailable"},        {504, "deadline_exceeded"},
    {507, "resource_exhausted"},
};

static int status_of(const Call *call, const Error *error) {
    if (call->api->serves_one_sandbox &&
        (error->kind == ERROR_SANDBOX_GONE || streq(error->message, E2B_PAUSED.message)))
        return STATUS_GONE;
    for (size_t i = 0; i < COUNT(STATUSES); i++)
        if (STATUSES[i].error == error->code)
            return STATUSES[i].status;
    return call_status_of(error);
}

static const char *code_of(int status) {
    for (size_t i = 0; i < COUNT(CODES); i++)
        if (CODES[i].status == status)
            return CODES[i].code;
    return "internal";
}

static bool is_rpc(const Call *call) {
    return text_after(call->path, "/process.") || text_after(call->path, "/filesystem.");
}

json_t *e2b_error_body(const Call *call, int status, const char *code, const char *detail) {
    return json_pack("{so so}", "code",
                     is_rpc(call) ? json_string(code_of(status)) : json_integer(status), "message",
                     json_from_text(detail));
}

static void send_frame(Call *call, FrameFlag flag, json_t *message) {
    cleanup_buf Buf frame = {0};
    frame_put(&frame, flag, message);
    json_decref(message);
    call_send(call, buf_data(&frame), buf_size(&frame));
}

static void end_stream(Call *call, json_t *trailer) {
    call_begin(call, 200, STREAM_TYPE, HTTP_STREAMED);
    send_frame(call, FRAME_END, trailer);
    call_end(call);
}

void e2b_fail(Call *call, const Error *error) {
    int status = status_of(call, error);
    call_audit_refusal(call, error);
    if (status == STATUS_GONE)
        call_refuse(call, status, "", "%s",
                    error->kind == ERROR_SANDBOX_GONE ? GONE_MESSAGE : error->message);
    else if (is_rpc(call) && http_has_token(&call->head, "Content-Type", STREAM_TYPE))
        end_stream(call,
                   json_pack("{so}", "error", e2b_error_body(call, status, "", error->message)));
    else
        call_refuse(call, status, "", "%s", error->message);
}

int e2b_not_offered(const char *feature, const char *instead, Error *error) {
    return fail(error, ENOTSUP, "hutch does not offer %s%s%s", feature, instead ? "; " : "",
                instead ?: "");
}

static bool asks_for_nothing(const json_t *value) {
    if (json_is_object(value))
        return json_object_size(value) == 0 || json_is_false(json_object_get(value, "enabled"));
    return !value || json_is_false(value) || (json_is_array(value) && !json_array_size(value));
}

int e2b_check_unoffered(const json_t *object, const Unoffered *list, Error *error) {
    for (; list->key; list++)
        if (!asks_for_nothing(json_field_get(object, list->key)))
            return fail(error, ENOTSUP, "hutch does not offer %s (%s)", list->feature, list->key);
    return 0;
}

typedef struct Paging {
    Collector *collect;
    const Tenant *tenant;
    char *query;
    json_t *page;
    uint64_t next; /* 0 if it is the last */
    Error error;
} Paging;

static int fill_page(Paging *paging, Error *error) {
    cleanup_free char *limit = url_query_get(paging->query, "limit");
    cleanup_free char *token = url_query_get(paging->query, "nextToken");
    cleanup_json json_t *all = json_array();
    uint64_t count = PAGE_MAX, first = 0;
    if (limit && (!text_to_u64(limit, UINT32_MAX, &count) || count == 0))
        return fail(error, EINVAL, "limit must be a positive whole number");
    if (token && !text_to_u64(token, UINT32_MAX, &first))
        return fail(error, EINVAL, "nextToken is not one that this server gave");
    TRY(paging->collect(paging->tenant, paging->query, all, error));
    uint64_t end = first + MIN(count, PAGE_MAX);
    for (uint64_t i = first; i < MIN(end, json_array_size(all)); i++)
        json_array_append(paging->page, json_array_get(all, i));
    paging->next = end < json_array_size(all) ? end : 0;
    return 0;
}

static void page_work(void *arg) {
    Paging *paging = arg;
    Error error;
    if (fill_page(paging, &error) < 0)
        paging->error = error;
}

static void send_page(Call *call, void *arg) {
    Paging *paging = arg;
    cleanup_free char *token = xasprintf("%ju", (uintmax_t)paging->next);
    if (paging->next)
        http_add(&call->reply, "X-Next-Token", token);
    if (paging->error.code)
        e2b_fail(call, &paging->error);
    else
        call_reply_json(call, 200, TAKE(paging->page));
}

static void paging_free(void *arg) {
    cleanup_free Paging *paging = arg;
    free(paging->query);
    json_decref(paging->page);
}

void e2b_reply_with_page(Call *call, Collector *collect) {
    static const Offload steps = {page_work, send_page, paging_free};
    Paging *paging = NEW(Paging);
    *paging = (Paging){collect, call->tenant, xstrdup(call->query), json_array()};
    call_offload(call, true, &steps, paging);
}

void rpc_reply_empty(Call *call) {
    call_reply_json(call, 200, json_object());
}

static const Error NOT_ONE_FRAME = {EINVAL,
                                    "the body must be one whole frame that holds a JSON object"};

static void on_request_parsed(Call *call, const Error *why, void (*then)(Call *call)) {
    if (why || !json_is_object(call->json))
        e2b_fail(call, why ?: &NOT_ONE_FRAME);
    else
        then(call);
}

void rpc_read_request(Call *call, void (*then)(Call *call)) {
    cleanup_buf Buf frames = call->body;
    Error error = NOT_ONE_FRAME;
    call->body = (Buf){0};
    if (frame_take(&frames, &call->body, &error) <= 0 || buf_size(&frames) > 0)
        e2b_fail(call, &error);
    else
        call_parse_body(call, on_request_parsed, then);
}

void rpc_begin(Call *call, json_t *keepalive) {
    cleanup_buf Buf frame = {0};
    http_add(&call->reply, "X-Accel-Buffering", "no");
    call_begin(call, 200, STREAM_TYPE, HTTP_STREAMED);
    if (!keepalive)
        return;
    frame_put(&frame, FRAME_MESSAGE, keepalive);
    json_decref(keepalive);
    call_heartbeat_bytes(call, buf_data(&frame), buf_size(&frame));
}

void rpc_send(Call *call, json_t *message) {
    send_frame(call, FRAME_MESSAGE, message);
}

void rpc_send_text(Call *call, const Buf *message) {
    cleanup_buf Buf frame = {0};
    frame_put_text(&frame, FRAME_MESSAGE, message);
    call_send(call, buf_data(&frame), buf_size(&frame));
}

void rpc_end(Call *call) {
    end_stream(call, json_object());
}
