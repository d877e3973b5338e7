/* The host's end of a guest's channel: a Mux driven by the loop. */
#pragma once

#include <event2/event.h>

#include "wire/mux.h"

typedef struct Channel Channel;

typedef struct ChannelHandler {
    /* As in MuxHandler. */
    bool (*open)(void *arg, Stream *stream, unsigned kind, Reader *request);
    /* It closed (EPIPE) or the guest broke the protocol. Nothing more is read. */
    void (*failed)(void *arg, const Error *why);
} ChannelHandler;

/* Takes `fd`. */
Channel *channel_new(struct event_base *base, int fd, const ChannelHandler *handler, void *arg);
/* Open streams hear `reason`. Not from one of their callbacks. */
void channel_free(Channel *channel, const char *reason);
Mux *channel_mux(Channel *channel);
