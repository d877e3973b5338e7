/* A context is an interpreter that stays alive in a long-lived sandbox and keeps its variables from
 * call to call. run_start() with a session uses the one that RunRequest.context names, or else the
 * default one of the request's language if that language has a `driver`. Calls to one context take
 * turns. Its interpreter starts with its first call, and again after its state was lost. */
#pragma once

#include "run/session/engine.h"

#define CONTEXTS_MAX 32 /* in one sandbox */

/* Those of one sandbox, which must outlast them. */
typedef struct Contexts Contexts;
/* Its Contexts own it. A pointer is good until the loop runs again, or context_remove(). */
typedef struct Context Context;

typedef struct ContextInfo {
    char id[ID_SIZE];
    const Language *language;
    char *cwd;           /* where its interpreter starts */
    bool is_default;     /* it takes the calls in its language that name no context */
    uint64_t executions; /* calls begun since it was made or restarted */
} ContextInfo;

Contexts *contexts_new(Engine *engine, Sandbox *sandbox);
/* NULL is accepted. */
void contexts_free(Contexts *contexts);

/* `cwd` is NULL for the policy's, and is otherwise relative to that. -EINVAL for a language without
 * a driver; -EMFILE beyond CONTEXTS_MAX; ERROR_SANDBOX_GONE if the sandbox has ended. */
int context_create(Contexts *contexts, const Language *language, const char *cwd, Context **out,
                   Error *error);
/* The one for calls that name none, which is created if need be. */
int context_default(Contexts *contexts, const Language *language, Context **out, Error *error);
/* NULL if there is none. */
Context *context_find(Contexts *contexts, const char *id);
/* Oldest first; NULL past the last. */
Context *context_at(Contexts *contexts, size_t index);
const ContextInfo *context_info(const Context *context);

/* Forgets its variables. A call in progress ends with `state_lost`; those that wait go on. */
void context_restart(Context *context);
/* The same, but the calls that wait fail too, and the context is gone. */
void context_remove(Context *context);

/* The first context's interpreter may have been started ahead. Until its first call that is only a
 * saving, which the first of these gives up now, and the second in a while. */
void contexts_drop_unused(Contexts *contexts);
void contexts_limit_unused(Contexts *contexts);
