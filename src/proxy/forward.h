/* HTTP from a sandbox: each request is judged, given its credentials and sent on. */
#pragma once

#include "proxy/request.h"
#include "proxy/route.h"

typedef struct Forward Forward;

/* Each is the last callback, and must call forward_free(). */
typedef struct ForwardHandler {
    void (*ended)(void *arg);
    /* CONNECT was accepted. `server` has no socket if the requests to `to` must be read. */
    void (*connected)(void *arg, struct bufferevent *client, const Endpoint *to,
                      const Dialled *server);
    /* A WebSocket was opened. */
    void (*upgraded)(void *arg, struct bufferevent *client, struct bufferevent *server, Mask *mask);
} ForwardHandler;

/* Takes `client`, and the socket of `server` if it has one: a plain connection to the origin. */
Forward *forward_new(ProxySession *session, struct bufferevent *client, const Origin *origin,
                     const Dialled *server, const ForwardHandler *handler, void *arg);
void forward_free(Forward *forward);
