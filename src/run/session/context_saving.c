#include "run/session/context_saving.h"

#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "run/session/context_private.h"
#include "wire/places.h"

#define LINE_BYTES_MAX 4096
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

bool context_can_save(const Context *context) {
    return context->interpreter && TAILQ_EMPTY(&context->cells) &&
           streq(context->info.language->driver, "python");
}

json_t *context_describe(const Context *context) {
    const ContextInfo *info = &context->info;
    const char *lost = context->lost;
    if (context->died_unseen)
        lost = "it had ended";
    else if (context->interpreter && !context_can_save(context))
        lost = streq(info->language->driver, "python") ? "a call was under way"
                                                       : "only Python's can be";
    return json_pack("{ss ss so sb sI so so}", "id", info->id, "language", info->language->name,
                     "cwd", json_from_text(info->cwd), "is_default", info->is_default, "executions",
                     (json_int_t)info->executions, "memory", json_from_text(context->memory),
                     "lost", json_from_text(lost));
}

void context_save(Context *context, ContextSaver *saver) {
    static const char request[] = "v\0"; /* as in run/driver.h, with the NUL that ends it */
    saver->context = context;
    saver->piece_left = 0;
    context->saver = saver;
    /* Its sandbox may be paused. */
    process_signal(context->interpreter, SIGCONT, false);
    process_write(context->interpreter, LANE_CONTROL, request, sizeof request);
}

void context_save_more(ContextSaver *saver) {
    if (saver->context && saver->context->interpreter)
        process_pause_output(saver->context->interpreter, false);
}

static void let_go(ContextSaver *saver) {
    context_save_more(saver);
    if (saver->context)
        TAKE(saver->context)->saver = NULL;
    buf_clear(&saver->line);
}

void context_save_cancel(ContextSaver *saver) {
    Context *context = saver->context;
    if (!context)
        return;
    let_go(saver);
    context_stop_interpreter(context);
    context->died_unseen = true;
}

void context_saver_end(ContextSaver *saver, const char *reason) {
    let_go(saver);
    saver->done(saver->arg, reason);
}

/* A thread of the code's may have said something else first. */
static void take_line(ContextSaver *saver) {
    cleanup_json json_t *answer =
        json_loadb(buf_data(&saver->line), buf_size(&saver->line), 0, NULL);
    const char *verdict = json_c_string(json_object_get(answer, "saved"));
    buf_clear(&saver->line);
    saver->piece_left = (uint64_t)MAX(json_integer_value(json_object_get(answer, "piece")), 0);
    saver->address = (uint64_t)json_integer_value(json_object_get(answer, "at"));
    if (verdict)
        context_saver_end(saver, verdict[0] ? verdict : NULL);
}

void context_saver_take(ContextSaver *saver, const char *data, size_t size) {
    for (size_t used; size > 0 && saver->context; data += used, size -= used) {
        if (saver->piece_left > 0) {
            used = MIN(MIN(size, saver->piece_left), MEMORY_CHUNK - saver->address % MEMORY_CHUNK);
            saver->piece_left -= used;
            if (!saver->piece(saver->arg, saver->address, data, used))
                process_pause_output(saver->context->interpreter, true);
            saver->address += used;
            continue;
        }
        const char *newline = memchr(data, '\n', size);
        used = newline ? (size_t)(newline - data) + 1 : size;
        buf_add(&saver->line, data, MIN(used, LINE_BYTES_MAX - buf_size(&saver->line)));
        if (newline)
            take_line(saver);
    }
}

static bool is_plain(const char *name) {
    return name[0] && strlen(name) < ID_SIZE && !name[strspn(name, ID_CHARACTERS)];
}

void contexts_restore(Contexts *contexts, const Languages *languages, const json_t *entries) {
    for (size_t i = 0; i < MIN(json_array_size(entries), CONTEXTS_MAX); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *id = json_text_at(entry, "id"), *memory = json_text_at(entry, "memory");
        const Language *language;
        Context *context;
        Error error;
        if (language_by_name(languages, json_text_at(entry, "language"), &language, &error) < 0 ||
            context_create(contexts, language, json_text_at(entry, "cwd"), &context, &error) < 0)
            continue;
        if (is_plain(id))
            snprintf(context->info.id, ID_SIZE, "%s", id);
        context->info.is_default = json_is_true(json_object_get(entry, "is_default"));
        context->info.executions =
            (uint32_t)json_integer_value(json_object_get(entry, "executions"));
        context->lost = xstrdup(json_c_string(json_object_get(entry, "lost")));
        if (is_plain(memory) && !context->lost && streq(language->driver, "python"))
            context->memory = xstrdup(memory);
    }
}
