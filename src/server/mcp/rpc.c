/* JSON-RPC and MCP's methods. Only tools/call takes time: each is a task. On stdio the tasks take
 * turns in the order they came, since they share one sandbox. */
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/core/json_field.h"
#include "server/mcp/revision.h"
#include "server/mcp/tool.h"

#define BATCH_MAX 64

struct McpExchange {
    McpPeer *peer;
    json_t *responses;
    Charge charge; /* for a batch's results, which wait for the last */
    bool is_batch;
    size_t unfinished;
    int status;
    struct event *finished;
    McpReply *reply;
    void *arg;
};

struct McpTask {
    McpExchange *exchange;
    json_t *request;
    const Tool *tool;
    bool stateless;
    ToolCall *call; /* NULL while it waits for its turn */
    TAILQ_ENTRY(McpTask) link;
};

json_t *mcp_error(const json_t *id, int code, const char *message) {
    return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_from_text(message));
}

/* Takes `response`. */
static void respond(McpExchange *exchange, int status, json_t *response) {
    json_array_append_new(exchange->responses, response);
    exchange->status = exchange->is_batch ? 200 : status;
}

static void respond_with_result(McpExchange *exchange, const json_t *request, json_t *result) {
    respond(exchange, 200,
            json_pack("{ss sO sO}", "jsonrpc", "2.0", "id", json_object_get(request, "id"),
                      "result", result));
}

static json_t *param_of(const json_t *message, const char *name) {
    return json_field_get(json_object_get(message, "params"), name);
}

static void on_tool_done(void *arg, json_t *result);

static void task_start(McpTask *task) {
    task->call = tool_call_start(task->exchange->peer, task->tool,
                                 param_of(task->request, "arguments"), on_tool_done, task);
}

static void task_end(McpTask *task) {
    McpExchange *exchange = task->exchange;
    Service *service = exchange->peer->service;
    TAILQ_REMOVE(&service->mcp_tasks, task, link);
    tool_call_free(task->call);
    json_decref(task->request);
    free(task);
    if (--exchange->unfinished == 0)
        event_soon(exchange->finished);
    McpTask *next = TAILQ_FIRST(&service->mcp_tasks);
    if (next && !next->call)
        task_start(next);
}

static void on_tool_done(void *arg, json_t *result) {
    McpTask *task = arg;
    McpExchange *exchange = task->exchange;
    Error error;
    if (task->stateless)
        revision_complete(result, false);
    if (exchange->is_batch && charge_try(&exchange->charge, cost_of_json(result), &error) < 0) {
        error_prefix(&error, "the tool was called, but its result could not be kept");
        respond(exchange, 200,
                mcp_error(json_object_get(task->request, "id"), RPC_BUSY, error.message));
    } else {
        respond_with_result(exchange, task->request, result);
    }
    task_end(task);
}

static void call_tool(McpExchange *exchange, json_t *request, bool stateless) {
    McpPeer *peer = exchange->peer;
    const json_t *id = json_object_get(request, "id"), *arguments = param_of(request, "arguments");
    const char *name = json_c_string(param_of(request, "name")) ?: "";
    const Tool *tool = tool_find(name);
    if (!tool || (arguments && !json_is_object(arguments))) {
        cleanup_free char *message = xasprintf("there is no tool \"%.100s\"", name);
        respond(exchange, 200,
                mcp_error(id, RPC_INVALID_PARAMS, tool ? "arguments must be an object" : message));
        return;
    }
    bool has_turn = peer->http || TAILQ_EMPTY(&peer->service->mcp_tasks);
    McpTask *task = NEW(McpTask);
    *task = (McpTask){exchange, json_incref(request), tool, stateless};
    TAILQ_INSERT_TAIL(&peer->service->mcp_tasks, task, link);
    exchange->unfinished++;
    exchange->status = 200;
    if (has_turn)
        task_start(task);
}

static void cancel(const McpPeer *peer, const json_t *id) {
    McpTask *task;
    TAILQ_FOREACH (task, &peer->service->mcp_tasks, link) {
        const McpPeer *owner = task->exchange->peer;
        if (owner->tenant == peer->tenant && owner->session && peer->session &&
            streq(owner->session, peer->session) &&
            json_equal(json_object_get(task->request, "id"), id)) {
            task_end(task);
            return;
        }
    }
}

static json_t *describe_server(const McpPeer *peer) {
    return json_pack("{s{s{}} so}", "capabilities", "tools", "instructions",
                     catalog_instructions(peer));
}

static json_t *initialize(const McpPeer *peer, const json_t *request) {
    const char *revision = revision_negotiate(json_c_string(param_of(request, "protocolVersion")));
    json_t *result = json_pack("{ss so}", "protocolVersion", revision, "serverInfo", server_info());
    json_object_update_new(result, describe_server(peer));
    return result;
}

static json_t *discover(const McpPeer *peer, const json_t *request) {
    json_t *result = describe_server(peer);
    json_object_set_new(result, "supportedVersions", revision_list());
    return result;
}

static json_t *ping(const McpPeer *peer, const json_t *request) {
    return json_object();
}

static json_t *list_tools(const McpPeer *peer, const json_t *request) {
    return json_pack("{so}", "tools", catalog_tools(peer));
}

static const struct {
    const char *name;
    json_t *(*answer)(const McpPeer *peer, const json_t *request);
    bool needs_handshake;
} METHODS[] = {
    {"initialize", initialize, true},
    {"ping", ping, true},
    {"server/discover", discover},
    {"tools/list", list_tools},
};

static void handle_request(McpExchange *exchange, json_t *request, const char *method) {
    bool stateless;
    json_t *refusal = revision_check(exchange->peer, request, &stateless);
    if (refusal) {
        respond(exchange, 400, refusal);
        return;
    }
    if (streq(method, "tools/call")) {
        call_tool(exchange, request, stateless);
        return;
    }
    for (size_t i = 0; i < COUNT(METHODS); i++) {
        if (!streq(METHODS[i].name, method) || (stateless && METHODS[i].needs_handshake))
            continue;
        cleanup_json json_t *result = METHODS[i].answer(exchange->peer, request);
        if (stateless)
            revision_complete(result, true);
        respond_with_result(exchange, request, result);
        return;
    }
    /* To a client of the older revisions, 404 means that its session has ended. */
    cleanup_free char *message = xasprintf("there is no method \"%.100s\"", method);
    respond(exchange, stateless ? 404 : 200,
            mcp_error(json_object_get(request, "id"), RPC_NO_METHOD, message));
}

static void handle_message(McpExchange *exchange, json_t *message) {
    const json_t *id = json_object_get(message, "id"), *params = json_field_get(message, "params");
    const char *method = json_c_string(json_object_get(message, "method"));
    bool is_rpc = streq(json_c_string(json_object_get(message, "jsonrpc")) ?: "", "2.0");
    bool good_id = json_is_string(id) || json_is_integer(id);
    /* We ask nothing, so a response answers nothing. */
    if (is_rpc && !method &&
        (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (!is_rpc || !method || (id && !good_id) || (params && !json_is_object(params)))
        respond(exchange, 400,
                mcp_error(good_id ? id : NULL, RPC_INVALID_REQUEST,
                          "a request is an object with jsonrpc \"2.0\", a method, a string or "
                          "integer id, and params that are an object"));
    else if (id)
        handle_request(exchange, message, method);
    else if (streq(method, "notifications/cancelled"))
        cancel(exchange->peer, param_of(message, "requestId"));
}

static void on_finished(evutil_socket_t fd, short what, void *arg) {
    McpExchange *exchange = arg;
    cleanup_json json_t *responses = TAKE(exchange->responses);
    json_t *first = json_array_get(responses, 0);
    charge_clear(&exchange->charge);
    exchange->reply(exchange->arg, first && exchange->is_batch ? responses : first,
                    exchange->status);
}

McpExchange *mcp_exchange_start(McpPeer *peer, json_t *payload, McpReply *reply, void *arg) {
    McpExchange *exchange = NEW(McpExchange);
    size_t count = json_array_size(payload);
    *exchange = (McpExchange){
        .peer = peer,
        .responses = json_array(),
        .charge.budget = &peer->tenant->budget,
        .is_batch = count > 0 && count <= BATCH_MAX,
        .unfinished = 1,
        .status = 202,
        .finished = timer_new(peer->service->base, on_finished, exchange),
        .reply = reply,
        .arg = arg,
    };
    if (count > BATCH_MAX) {
        cleanup_free char *message = xasprintf("a batch may hold at most %d messages", BATCH_MAX);
        respond(exchange, 400, mcp_error(NULL, RPC_INVALID_REQUEST, message));
    } else if (!exchange->is_batch) {
        handle_message(exchange, payload);
    }
    for (size_t i = 0; exchange->is_batch && i < count; i++)
        handle_message(exchange, json_array_get(payload, i));
    if (--exchange->unfinished == 0)
        event_soon(exchange->finished);
    return exchange;
}

void mcp_exchange_free(McpExchange *exchange) {
    McpTask *task = TAILQ_FIRST(&exchange->peer->service->mcp_tasks);
    while (exchange->unfinished > 0) {
        McpTask *next = TAILQ_NEXT(task, link);
        if (task->exchange == exchange)
            task_end(task);
        task = next;
    }
    event_free(exchange->finished);
    json_decref(exchange->responses);
    charge_clear(&exchange->charge);
    free(exchange);
}
