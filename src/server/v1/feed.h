/* Passes a call's body to a process's standard input, as fast as the process takes it. */
#pragma once

#include "server/core/box_process.h"
#include "server/http/call.h"

/* The owner fills in the first four members. */
typedef struct Feed {
    Call *call;
    bool closes; /* the input, after the body */
    /* At most once, and perhaps from inside a function here: all has been passed on, or why not. */
    void (*done)(void *arg, const Error *why);
    void *arg;
    ProcessFollower follower;
    ProcessInput input;
    bool body_ended;
} Feed;

void feed_start(Feed *feed, BoxProcess *process);
void feed_add(Feed *feed, const void *data, size_t size);
void feed_end(Feed *feed);
void feed_clear(Feed *feed);
