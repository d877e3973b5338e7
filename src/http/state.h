/* What conn.c, which receives, shares with send.c. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "base/loop/pace.h"
#include "http/conn.h"

/* How far one direction of the present exchange has come. */
typedef enum HttpPhase { PHASE_NONE, PHASE_HEAD, PHASE_BODY, PHASE_DONE } HttpPhase;

typedef enum ConnState {
    LIFE_OPEN,
    LIFE_FLUSHING,
    LIFE_LINGERING, /* our side is shut, and what the peer still sends is dropped */
    LIFE_CLOSED,
} ConnState;

typedef enum Deadline {
    DEADLINE_NONE,
    DEADLINE_IDLE,
    DEADLINE_HEAD,
    DEADLINE_BODY,
    DEADLINE_LINGER,
    DEADLINE_PROBE, /* no deadline, but the time to see whether a client that is not read has gone
                     */
} Deadline;

struct HttpConn {
    struct bufferevent *socket;
    HttpOptions options;
    const HttpHandler *handler;
    void *arg;
    HttpParser *parser;
    struct event *step, *timer;
    Deadline deadline;
    Pace in_pace, out_pace;
    struct event *out_timer; /* NULL unless the output is paced */
    ConnState life;
    Error why; /* for `closed` */
    bool in_callback, freed;
    bool peer_done; /* it sends no more */
    bool paused, wants_writable;

    HttpPhase in, out;
    HttpHead head; /* the last one received */
    bool owes_continue;
    bool interim; /* the response being read is a 1xx to skip */
    bool last;    /* no exchange follows this one */

    bool chunked, drops_body;
    int64_t unsent; /* of a sized body; else negative */
};

/* Has the loop look at the connection again. */
void http_conn_wake(HttpConn *conn);
