#include "pool/interpreter.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define LAST_WORDS_MAX 400

int interpreter_command(const Runtime *runtime, const Policy *policy, const char *script,
                        const Strv *env, Command *out, Error *error) {
    cleanup(recipe_clear) Recipe recipe = {0};
    cleanup_free char *source = path_join(SANDBOX_WORKSPACE, script);
    TRY(runtime_recipe(runtime, policy, source, &(Buf){0}, SANDBOX_RUN, NULL, &recipe, error));
    strv_extend(&out->argv, &recipe.steps[0]);
    strv_extend(&out->env, env);
    env_put(&out->env, "HUTCH_POOLED=1");
    out->cwd = xstrdup(policy->cwd);
    out->flags = COMMAND_CONTROL | COMMAND_LAST;
    return 0;
}

void interpreter_note_words(Buf *words, const void *data, size_t size) {
    buf_add(words, data, size);
    buf_drain(words, buf_size(words) - MIN(buf_size(words), LAST_WORDS_MAX));
}

void interpreter_explain_end(const Buf *words, const Exit *exit, Error *error) {
    cleanup_strv Strv lines = {0};
    strv_split(&lines, buf_data(words), "\n");
    cleanup_free char *last = lines.count ? text_escape(lines.items[lines.count - 1]) : NULL;
    if (last)
        error_set(error, EPIPE, "%s", last);
    else
        error_set(error, EPIPE, "the interpreter ended with status %d", exit ? exit->code : -1);
}
