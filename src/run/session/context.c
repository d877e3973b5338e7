/* The contexts of a sandbox. */
#include "run/session/context_private.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"

#define UNUSED_MS 30000

struct Contexts {
    Engine *engine;
    Sandbox *sandbox;
    Context *items[CONTEXTS_MAX];
    size_t count;
};

static void context_free(Context *context) {
    context_stop_interpreter(context);
    context_disown_cells(context);
    event_drop(&context->unused);
    free(context->info.cwd);
    free(context);
}

Contexts *contexts_new(Engine *engine, Sandbox *sandbox) {
    Contexts *contexts = NEW(Contexts);
    *contexts = (Contexts){engine, sandbox};
    return contexts;
}

void contexts_free(Contexts *contexts) {
    for (size_t i = 0; contexts && i < contexts->count; i++)
        context_free(contexts->items[i]);
    free(contexts);
}

int context_create(Contexts *contexts, const Language *language, const char *cwd, Context **out,
                   Error *error) {
    Sandbox *sandbox = contexts->sandbox;
    if (!language->driver)
        return fail(error, EINVAL, "%s keeps no variables between calls, so it has no contexts",
                    language->name);
    if (cwd && strlen(cwd) >= PATH_MAX)
        return fail(error, EINVAL, "cwd is longer than %d bytes", PATH_MAX - 1);
    if (sandbox_state(sandbox) >= SANDBOX_TEARDOWN)
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
    if (contexts->count == CONTEXTS_MAX)
        return fail(error, EMFILE, "a sandbox holds at most %d contexts; remove one", CONTEXTS_MAX);

    Context *context = NEW(Context);
    context->owner = contexts;
    context->sandbox = sandbox;
    context->info.language = language;
    context->info.cwd = path_join(sandbox_cwd(sandbox, sandbox_policy(sandbox)), cwd ?: "");
    engine_new_id(contexts->engine, context->info.id);
    TAILQ_INIT(&context->cells);
    *out = contexts->items[contexts->count++] = context;
    return 0;
}

int context_default(Contexts *contexts, const Language *language, Context **out, Error *error) {
    for (size_t i = 0; (*out = context_at(contexts, i)); i++)
        if ((*out)->info.is_default && (*out)->info.language == language)
            return 0;
    TRY(context_create(contexts, language, NULL, out, error));
    (*out)->info.is_default = true;
    return 0;
}

Context *context_at(Contexts *contexts, size_t index) {
    return index < contexts->count ? contexts->items[index] : NULL;
}

Context *context_find(Contexts *contexts, const char *id) {
    Context *context;
    for (size_t i = 0; (context = context_at(contexts, i)); i++)
        if (streq(context->info.id, id))
            break;
    return context;
}

const ContextInfo *context_info(const Context *context) {
    return &context->info;
}

void context_restart(Context *context) {
    context_stop_interpreter(context);
    context->info.executions = 0;
    context->died_unseen = false;
}

void context_remove(Context *context) {
    Contexts *contexts = context->owner;
    size_t kept = 0;
    for (size_t i = 0; i < contexts->count; i++)
        if (contexts->items[i] != context)
            contexts->items[kept++] = contexts->items[i];
    contexts->count = kept;
    context_free(context);
}

/* The context stays, since a client may have been told its id. */
void contexts_drop_unused(Contexts *contexts) {
    Context *first = context_at(contexts, 0);
    if (!first || !first->unused)
        return;
    event_drop(&first->unused);
    context_stop_interpreter(first);
}

static void on_unused(evutil_socket_t fd, short what, void *arg) {
    contexts_drop_unused(arg);
}

void context_mark_unused(Context *context) {
    context->unused = timer_new(context->owner->engine->base, on_unused, context->owner);
}

void contexts_limit_unused(Contexts *contexts) {
    if (contexts->count > 0 && contexts->items[0]->unused)
        timer_set(contexts->items[0]->unused, UNUSED_MS);
}
