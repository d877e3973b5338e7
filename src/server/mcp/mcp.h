/* The Model Context Protocol, apart from what carries it. Revisions up to 2025-11-25 open with a
 * handshake and later ones describe each request in its _meta, but neither leaves state here: what
 * lasts is a sandbox. */
#pragma once

#include "server/core/box.h"
#include "server/http/call.h"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_BUSY = -32000,
    RPC_HEADER_MISMATCH = -32020,
    RPC_BAD_VERSION = -32022,
};

typedef struct McpPeer {
    Service *service;
    Tenant *tenant;
    const char *session;  /* what a request's id is unique within; NULL if it cannot be cancelled */
    const HttpHead *http; /* NULL on stdio */
    Box *box;             /* on stdio: the connection's sandbox, held, once there is one */
    bool box_was_used;
} McpPeer;

typedef struct McpExchange McpExchange;

/* `response` is NULL if none is due. `status` is what HTTP should send it with. */
typedef void McpReply(void *arg, const json_t *response, int status);

/* Handles a message or a batch. `reply` comes once, from the loop, and may free the exchange. */
McpExchange *mcp_exchange_start(McpPeer *peer, json_t *payload, McpReply *reply, void *arg);
/* Cancels what is unfinished. */
void mcp_exchange_free(McpExchange *exchange);
/* `id` may be NULL. */
json_t *mcp_error(const json_t *id, int code, const char *message);

extern const Api MCP_API;
