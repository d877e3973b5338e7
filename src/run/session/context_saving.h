/* Contexts in snapshots. Only Python's driver can save its own process, as
 * language/assets/hutch_saving.py says. What it sends is the code's, and is passed on unread. */
#pragma once

#include "run/session/context.h"

typedef struct ContextSaver {
    /* The rest are the owner's to fill in. A piece lies within one MEMORY_CHUNK; `piece` returns
     * false to wait for context_save_more().
     */
    bool (*piece)(void *arg, uint64_t address, const void *data, size_t size);
    /* `reason` is NULL if it was saved, and else follows "since". */
    void (*done)(void *arg, const char *reason);
    void *arg;
    Context *context; /* NULL unless one is being saved */
    Buf line;
    uint64_t address, piece_left;
} ContextSaver;

/* Its entry in a snapshot's record. Either has `memory`, the name of a folder among the saved
 * interpreters of the sandbox's origin, if it has not run since; or `lost`, a reason; or neither.
 */
json_t *context_describe(const Context *context);
/* Whether it has an interpreter that can be asked. The entry has `lost` if it has one that cannot.
 */
bool context_can_save(const Context *context);
void context_save(Context *context, ContextSaver *saver);
void context_save_more(ContextSaver *saver);
/* No callback follows. An interpreter that has not finished is ended. */
void context_save_cancel(ContextSaver *saver);

/* For cell.c, while a context has a saver: what its driver says, and that it has ended. */
void context_saver_take(ContextSaver *saver, const char *data, size_t size);
void context_saver_end(ContextSaver *saver, const char *reason);

/* Makes those of a record's `contexts`, which may have come from anywhere. */
void contexts_restore(Contexts *contexts, const Languages *languages, const json_t *entries);
