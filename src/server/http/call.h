/* One HTTP request and its response, as a route sees it. A protocol is an Api: a table of routes, a
 * way to find the tenant, and a shape for errors. server/apis.c lists them. */
#pragma once

#include <netinet/in.h>

#include "http/conn.h"
#include "server/core/service.h"

#define CALL_PARAMS_MAX 2

typedef struct Call Call;
typedef struct Offloaded Offloaded;
typedef struct Formatting Formatting;

/* The connection that a call came on. */
typedef struct Client {
    HttpConn *conn;
    Call *call; /* the one under way, or NULL */
    char peer[INET6_ADDRSTRLEN];
    void (*leave)(struct Client *client); /* frees it, once `conn` has been taken */
} Client;

typedef enum BodyKind {
    BODY_NONE,   /* one that is sent anyway is skipped */
    BODY_JSON,   /* `json` is set, to {} for an empty body */
    BODY_BYTES,  /* `body` holds all of it */
    BODY_STREAM, /* the route is called at once, and attaches a handler to hear it */
} BodyKind;

typedef struct Route {
    const char *method; /* GET serves HEAD too, and "*" all */
    /* "{name}" matches one segment, and a last "{name*}" all the rest, even nothing. */
    const char *pattern;
    BodyKind body;
    /* Responds, now or later. To do so later it must call_attach(). */
    void (*handle)(Call *call);
    bool public; /* `authenticate` is not asked */
    bool reads;  /* as a GET, it changes nothing, so a reply that is too large to hold is refused */
    bool overseen; /* an operator may ask it about every tenant's: see the call's `sees_all` */
} Route;

typedef struct Api {
    const Route *routes; /* ends with a zeroed entry */
    /* Whether a request is meant for this Api, where another has the same path. May be NULL. */
    bool (*claims)(const Call *call);
    /* Sets call->tenant, or refuses the call and returns false. The body has not been read. */
    bool (*authenticate)(Call *call);
    json_t *(*error_body)(const Call *call, int status, const char *code, const char *detail);
    bool serves_one_sandbox; /* a call is authenticated by a token of that sandbox's own */
    bool forwards;           /* its requests are a sandbox's to judge: Origin, escapes and all */
} Api;

/* Any member may be NULL. */
typedef struct CallHandler {
    void (*body)(void *arg, const void *data, size_t size);
    void (*end)(void *arg);      /* of the request's body */
    void (*writable)(void *arg); /* call_has_room() was false and no longer is */
    /* Always, once, last, and never from inside a call_ function: the response has ended or the
     * client has gone. Cancel what is pending and free `arg`. The Call lasts until this returns. */
    void (*over)(void *arg);
} CallHandler;

/* Makes a part of a response out of a value. Either function may be called on a worker. */
typedef struct Formatter {
    void (*format)(Buf *out, void *value);
    void (*release)(void *value);
} Formatter;

struct Call {
    Service *service;
    const Api *api;
    const Route *route;
    Tenant *tenant;
    bool sees_all;   /* it is about what any tenant has, and not only its own */
    bool is_passive; /* it only looks on, and leaves its sandbox's TTL running */
    HttpHead head;
    char *path;                    /* as it was sent */
    const char *query;             /* or NULL */
    char *params[CALL_PARAMS_MAX]; /* what the pattern's braces matched, decoded */
    Buf body;
    json_t *json;
    HttpHead reply;   /* add fields with http_add() before responding */
    char id[ID_SIZE]; /* of the run or sandbox concerned, for the log */

    Client *client; /* NULL once it is over */
    const CallHandler *handler;
    void *arg;
    bool collecting; /* its body is wanted in `body` */
    LIST_HEAD(, Offloaded) offloads;
    Buf unsent;             /* response that the connection has had no room for */
    Formatting *formatting; /* the last part of the response that is with a worker, or NULL */
    bool ending;            /* the response ends once all of it has been sent */
    bool counted;           /* among its tenant's connections */
    Charge request_charge, reply_charge;
    double began_ms;
    struct event *reaper, *heartbeat;
    Buf heartbeat_bytes;
};

void call_attach(Call *call, const CallHandler *handler, void *arg);
void call_set_id(Call *call, const char *id);
/* What follows "Bearer" in Authorization, or NULL. */
const char *call_bearer(const Call *call);
/* The tenant whose token this is; on a server without authentication, the one tenant. Or NULL. */
Tenant *call_tenant_of(const Call *call, const char *token);
/* An Api's `authenticate`, for the server's tokens in Authorization. */
bool call_authenticate_bearer(Call *call);
/* A parameter of the query that is true or false; false if it is absent. */
int call_query_flag(const Call *call, const char *name, bool *out, Error *error);
/* For a BODY_STREAM that holds `size` bytes in all. ERROR_OVERLOADED if the tenant's budget has no
 * room. */
int call_hold(Call *call, uint64_t size, Error *error);
/* Back-pressure on a BODY_STREAM. */
void call_pause(Call *call, bool paused);

/* Whole responses. All that sends does nothing once the call is over; and a refusal after a
 * response has begun cuts the connection, so that the client can tell. */
void call_reply(Call *call, int status, const char *content_type, const void *data, size_t size);
/* Takes `body`. */
void call_reply_json(Call *call, int status, json_t *body);
/* Takes `value`, of which `formatter` makes JSON. `weight` is about its size in bytes: see
 * json_weight(). */
void call_reply_formatted(Call *call, int status, const Formatter *formatter, void *value,
                          uint64_t weight);
printf_like(4, 5) void call_refuse(Call *call, int status, const char *code, const char *format,
                                   ...);
/* The same, with the status and code that its kind, or else its errno, stands for. */
void call_fail(Call *call, const Error *error);
/* For an API that has its own way to fail. It records only what the operator forbids: ERROR_DENIED.
 */
void call_audit_refusal(const Call *call, const Error *why);
int call_status_of(const Error *error);

/* A streamed response. `length` may be HTTP_STREAMED. */
void call_begin(Call *call, int status, const char *content_type, int64_t length);
void call_send(Call *call, const void *data, size_t size);
/* As call_reply_formatted(). What is sent after it keeps its place. */
void call_send_formatted(Call *call, const Formatter *formatter, void *value, uint64_t weight);
bool call_has_room(Call *call);
/* Sends `text` every few seconds, so that proxies keep a quiet stream open. */
void call_heartbeat(Call *call, const char *text);
void call_heartbeat_bytes(Call *call, const void *data, size_t size);
/* The call is over once the connection has taken all that was sent. */
void call_end(Call *call);
/* Responds with `call->reply` as it is, which may be a 101, and nothing of the server's own. */
void call_begin_as_is(Call *call);
/* After a 101: ends the call, and returns a descriptor of its socket. `unsent` and `unread` get
 * what was buffered each way. Negative if the client has gone. */
int call_take_socket(Call *call, Buf *unsent, Buf *unread);
/* Cuts the connection. `status` is what the cause would have been answered with, for the log. */
void call_abort(Call *call, int status);

/* For the other files of this folder. */
Call *call_new(Service *service, Client *client, HttpHead *head);
/* Fails with ERROR_OVERLOADED unless the budget of the call's tenant has room for `size` more
 * bytes. */
int call_check_budget(Call *call, uint64_t size, Error *error);
/* Counts `size` more bytes as held for the call's tenant. */
void call_charge(Call *call, uint64_t size);
void call_writable(Call *call);
/* The client has gone. */
void call_drop(Call *call);
