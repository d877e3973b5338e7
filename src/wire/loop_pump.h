/* A Pump on a libevent loop, for the host's end of a connection. */
#pragma once

#include <event2/event.h>

#include "wire/pump.h"

/* The owner fills in the first four members. The callbacks are as in PumpHandler. */
typedef struct LoopPump {
    struct event_base *base;
    bool (*admit)(void *arg, size_t size);
    void (*ended)(void *arg);
    void *arg;
    struct event *ready;
    Pump pump;
} LoopPump;

/* Takes the socket. */
void loop_pump_start(LoopPump *pump, Stream *stream, int fd);
/* Goes on with another socket, which it takes and which is sent `first` before all else. */
void loop_pump_move(LoopPump *pump, int fd, const Buf *first);
/* Drops the connection, unless it has ended, and closes the socket. `ended` is not called. */
void loop_pump_clear(LoopPump *pump, const Error *why);
