/* MCP's Streamable HTTP transport. Each POST is answered with one JSON body. A session id is handed
 * out only so that a cancellation can say whose request it means; nothing is stored under it. */
#include "base/alloc.h"
#include "server/http/offload.h"
#include "server/mcp/mcp.h"

typedef struct Post {
    Call *call;
    McpPeer peer;
    McpExchange *exchange;
} Post;

static void on_reply(void *arg, const json_t *response, int status) {
    Call *call = ((Post *)arg)->call;
    char session[ID_SIZE];
    if (json_object_get(json_object_get(response, "result"), "protocolVersion")) {
        engine_new_id(call->service->engine, session);
        http_add(&call->reply, "Mcp-Session-Id", session);
    }
    if (response)
        call_reply_json(call, status, json_incref((json_t *)response));
    else /* A cancelled request gets no response, which only an empty stream can express. */
        call_reply(call, status, status == 200 ? "text/event-stream" : NULL, NULL, 0);
}

static void on_over(void *arg) {
    Post *post = arg;
    mcp_exchange_free(post->exchange);
    free(post);
}

static void exchange(Call *call) {
    static const CallHandler handler = {.over = on_over};
    Post *post = NEW(Post);
    post->call = call;
    post->peer = (McpPeer){call->service, call->tenant, http_get(&call->head, "Mcp-Session-Id"),
                           &call->head};
    post->exchange = mcp_exchange_start(&post->peer, call->json, on_reply, post);
    call_attach(call, &handler, post);
}

static void on_parsed(Call *call, const Error *why, CallStep *next) {
    if (why)
        call_reply_json(call, 400, mcp_error(NULL, RPC_PARSE_ERROR, why->message));
    else
        next(call);
}

static void route_post(Call *call) {
    call_parse_body(call, on_parsed, exchange);
}

static json_t *error_body(const Call *call, int status, const char *code, const char *detail) {
    return mcp_error(NULL, status == 429 ? RPC_BUSY : RPC_INVALID_REQUEST, detail);
}

static const Route ROUTES[] = {{"POST", "/mcp", BODY_BYTES, route_post}, {0}};

const Api MCP_API = {
    .routes = ROUTES,
    .authenticate = call_authenticate_bearer,
    .error_body = error_body,
};
