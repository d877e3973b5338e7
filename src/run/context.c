/* The contexts of a sandbox. */
#include "run/context_private.h"

#include "base/alloc.h"
#include "base/path.h"

struct Contexts {
    Context *items[CONTEXTS_MAX];
    size_t count;
};

static void context_free(Context *context) {
    context_stop_interpreter(context);
    context_disown_cells(context);
    free(context->info.cwd);
    free(context);
}

void contexts_free(Contexts *contexts) {
    for (size_t i = 0; contexts && i < contexts->count; i++)
        context_free(contexts->items[i]);
    free(contexts);
}

int context_create(Sandbox *sandbox, const Language *language, const char *cwd, Context **out,
                   Error *error) {
    Contexts **slot = sandbox_contexts(sandbox);
    if (!language->driver)
        return fail(error, EINVAL, "%s keeps no variables between calls, so it has no contexts",
                    language->name);
    if (cwd && strlen(cwd) >= PATH_MAX)
        return fail(error, EINVAL, "cwd is longer than %d bytes", PATH_MAX - 1);
    if (sandbox_state(sandbox) >= SANDBOX_TEARDOWN)
        return fail(error, ESHUTDOWN, "the sandbox has ended");
    if (!*slot)
        *slot = NEW(Contexts);
    if ((*slot)->count == CONTEXTS_MAX)
        return fail(error, EMFILE, "a sandbox holds at most %d contexts; remove one", CONTEXTS_MAX);

    Context *context = NEW(Context);
    context->sandbox = sandbox;
    context->info.language = language;
    context->info.cwd = path_join(sandbox_policy(sandbox)->cwd, cwd ?: "");
    engine_new_id(sandbox_engine(sandbox), context->info.id);
    TAILQ_INIT(&context->cells);
    *out = (*slot)->items[(*slot)->count++] = context;
    return 0;
}

Context *context_at(Sandbox *sandbox, size_t index) {
    const Contexts *contexts = *sandbox_contexts(sandbox);
    return contexts && index < contexts->count ? contexts->items[index] : NULL;
}

Context *context_find(Sandbox *sandbox, const char *id) {
    Context *context;
    for (size_t i = 0; (context = context_at(sandbox, i)); i++)
        if (streq(context->info.id, id))
            break;
    return context;
}

const ContextInfo *context_info(const Context *context) {
    return &context->info;
}

int context_for_request(Sandbox *sandbox, const RunRequest *request, Context **out, Error *error) {
    if (request->context) {
        if (!(*out = context_find(sandbox, request->context)))
            return fail(error, EINVAL, "the sandbox has no such context");
        if ((*out)->info.language != request->language)
            return fail(error, EINVAL, "that context is for %s", (*out)->info.language->name);
        return 0;
    }
    for (size_t i = 0; (*out = context_at(sandbox, i)); i++)
        if ((*out)->info.is_default && (*out)->info.language == request->language)
            return 0;
    TRY(context_create(sandbox, request->language, NULL, out, error));
    (*out)->info.is_default = true;
    return 0;
}

void context_restart(Context *context) {
    context_stop_interpreter(context);
    context->info.executions = 0;
    context->died_unseen = false;
}

void context_remove(Context *context) {
    Contexts *contexts = *sandbox_contexts(context->sandbox);
    size_t kept = 0;
    for (size_t i = 0; i < contexts->count; i++)
        if (contexts->items[i] != context)
            contexts->items[kept++] = contexts->items[i];
    contexts->count = kept;
    context_free(context);
}
