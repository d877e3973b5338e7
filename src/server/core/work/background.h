/* Processes that nobody need be listening to. Each keeps the end of its output, and its result once
 * it has one. They do not keep their sandbox from expiring, and go when it does. */
#pragma once

#include "server/core/box_process.h"

#define OUTPUT_KEPT MIB  /* of both streams together */
#define FINISHED_KEPT 64 /* in one sandbox; older ones are forgotten */

typedef struct Background Background;

/* The caller owns the memory and fills in the first four members. */
typedef struct BackgroundWatcher {
    /* It has started, printed or ended. This may unwatch, and must once it has ended. */
    void (*changed)(void *arg);
    void *arg;
    bool reads;        /* the process waits rather than drop what this one has not read */
    uint64_t position; /* in the output; background_read() moves it */
    bool oversees;     /* an operator's, which the owner's watchers must not crowd out */
    Background *process;
    LIST_ENTRY(BackgroundWatcher) link;
} BackgroundWatcher;

struct Background {
    Box *box;
    unsigned id;
    uint32_t pid;             /* 0 until it has started */
    json_t *result;           /* NULL until it has ended */
    Error refusal;            /* why it never ran, if that is so */
    ProcessFollower follower; /* whose `process` it is while it runs */
    uint64_t told;            /* for a front end that remembers how far its client has read */

    json_t *description;
    bool terminal;
    Buf output, lanes;   /* the second has a byte for each of the first */
    uint64_t dropped;    /* before those */
    uint64_t printed[2]; /* in all, to stdout and to stderr */
    Charge charge;
    SandboxWatcher watcher;
    LIST_HEAD(, BackgroundWatcher) watchers;
    TAILQ_ENTRY(Background) link;
};

/* Takes the contents of `request`, whose input stays open. It has no timeout unless `timed`. */
int background_start(Box *box, RunRequest *request, bool timed, Background **out, Error *error);
int background_look_up(const Box *box, const char *id, Background **out, Error *error);
/* The same, and restarts the box's TTL. */
int background_find(Box *box, const char *id, Background **out, Error *error);
/* Its BoxProcess, or a failure once it has ended. */
int background_running(const Background *process, BoxProcess **out, Error *error);
json_t *background_to_json(const Background *process);

/* At most FOLLOWERS_MAX. */
int background_watch(Background *process, BackgroundWatcher *watcher, Error *error);
/* It need not be watching. */
void background_unwatch(BackgroundWatcher *watcher);

/* The position after all the output so far. */
uint64_t background_end(const Background *process);
/* Appends up to `most` bytes from `*position` on to stdout and stderr in `out`, and moves the
 * position. It ends within a character only at the very end. Returns how many bytes were skipped,
 * as they are no longer kept. */
uint64_t background_read(Background *process, uint64_t *position, size_t most, Buf out[static 2]);
