/* Watches a folder inside a sandbox. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct Changes Changes;

/* None may call changes_stop(). */
typedef struct ChangesHandler {
    /* Whatever happens from now on is reported. */
    void (*watching)(void *arg);
    /* entry->path is relative to the folder, which is itself ".". The rest is as it was found just
     * afterwards; `mode` is 0 if nothing was there. */
    void (*changed)(void *arg, ChangeKind kind, const Entry *entry);
    /* It could not begin or go on. The Changes is gone. */
    void (*failed)(void *arg, const Error *why);
} ChangesHandler;

/* NULL, with `error` set, if it cannot begin. */
Changes *changes_start(Sandbox *sandbox, const char *path, bool recursive,
                       const ChangesHandler *handler, void *arg, Error *error);
/* At most MUX_WINDOW bytes of changes follow a pause. A long one may make the watch fail. */
void changes_pause(Changes *changes, bool paused);
/* No callback follows. NULL is accepted. */
void changes_stop(Changes *changes);
