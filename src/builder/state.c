#include "builder/state.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/dockerfile/expand.h"

#define ANNOUNCED_BYTES_MAX 160

void step_announce(Step *step, bool cached) {
    if (step->announced)
        return;
    step->announced = true;
    const char *text = step->instruction->text;
    size_t size = strlen(text), shown = utf8_whole(text, MIN(size, ANNOUNCED_BYTES_MAX));
    cleanup_free char *start = xmemdup(text, shown);
    for (char *tab = start; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    cleanup_free char *safe = text_escape(start);
    const char *name = step->stage->name;
    fprintf(stderr, "[%s%s%zu/%zu] %s%s%s\n", name ?: "", name ? " " : "", step->number,
            step->stage->length, safe, shown < size ? "..." : "", cached ? "  (cached)" : "");
}

void step_variables(const Step *step, Strv *out) {
    strv_extend(out, &step->stage->args);
    env_merge(out, &step->stage->env);
}

int step_expand(const Step *step, const char *word, char **out, Error *error) {
    cleanup_strv Strv variables = {0};
    step_variables(step, &variables);
    return expand_word(&(Scope){&variables, step->escape}, word, out, error);
}

int step_expand_all(const Step *step, const Strv *words, Strv *out, Error *error) {
    cleanup_strv Strv variables = {0};
    step_variables(step, &variables);
    return expand_words(&(Scope){&variables, step->escape}, words, out, error);
}

char *stage_path(const Stage *stage, const char *path) {
    const char *folder = path[0] == '/' ? "" : json_text_at(stage->config, "WorkingDir");
    cleanup_free char *joined = xasprintf("/%s/%s", folder, path);
    return path_normalize(joined);
}

void stage_shell(const Stage *stage, Strv *out) {
    const json_t *shell = json_object_get(stage->config, "Shell");
    for (size_t i = 0; i < json_array_size(shell); i++)
        strv_add(out, json_c_string(json_array_get(shell, i)) ?: "");
    if (json_array_size(shell) == 0)
        strv_split(out, "/bin/sh -c", " ");
}

void stage_free(Stage *stage) {
    free(stage->name);
    stack_clear(&stage->layers);
    json_decref(stage->config);
    strv_clear(&stage->env);
    strv_clear(&stage->args);
    image_close(stage->image);
    free(stage);
}
