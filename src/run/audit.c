#include "run/audit.h"

#include "audit/settings.h"
#include "base/alloc.h"
#include "base/text.h"

/* The log hashes the true bytes, and repairs what it keeps of them. */
static json_t *raw_words(const Strv *words) {
    json_t *list = json_array();
    STRV_FOREACH (word, words)
        json_array_append_new(list, json_string_nocheck(word));
    return list;
}

int run_audit_start(const Engine *engine, const RunRequest *request, const char *id,
                    const Sandbox *sandbox, Error *error) {
    cleanup_json json_t *record = json_object();
    json_object_set_new(record, "who", json_from_text(request->who));
    json_object_set_new(record, "sandbox", json_from_text(sandbox ? sandbox_id(sandbox) : NULL));
    if (request->language) {
        json_object_set_new(record, "language", json_from_text(request->language->name));
        json_object_set_new(record, "code",
                            json_stringn_nocheck(buf_data(&request->code),
                                                 MIN(buf_size(&request->code), RUN_CODE_MAX)));
    }
    if (request->args.count > 0)
        json_object_set_new(record, request->language ? "args" : "command",
                            raw_words(&request->args));
    if (request->from)
        json_object_set_new(record, "snapshot", json_string(request->from->id));
    if (request->packages.count > 0)
        json_object_set_new(record, "packages", json_from_strv(&request->packages));
    json_object_set_new(record, "policy", policy_to_json(request->policy, POLICY_REDACTED));
    return audit_append(engine->audit, "start", id, record, error);
}

void transcript_add_output(Transcript *transcript, const Engine *engine, bool is_stderr,
                           const void *data, size_t size) {
    Buf *kept = &transcript->output[is_stderr];
    size_t room = audit_settings(engine->audit)->output_bytes - buf_size(kept);
    transcript->printed[is_stderr] += size;
    if (room > 0)
        buf_add(kept, data, MIN(size, room));
}

static char *denial_key(const char *kind, const char *target) {
    return xasprintf("%s %s", kind, target);
}

void transcript_add_denial(Transcript *transcript, const char *kind, const char *target,
                           const char *remedy) {
    cleanup_free char *key = denial_key(kind, target);
    transcript->remedies = transcript->remedies ?: json_object();
    json_object_set_new(transcript->remedies, key, json_from_text(remedy));
}

void transcript_clear(Transcript *transcript) {
    buf_clear(&transcript->output[0]);
    buf_clear(&transcript->output[1]);
    json_decref(transcript->remedies);
}

/* A command is refused before anything runs, so the hint is about that alone. */
static json_t *list_remedies(const Result *result, const Transcript *transcript) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(result->denials); i++) {
        const json_t *denial = json_array_get(result->denials, i);
        const char *kind = json_text_at(denial, "kind");
        cleanup_free char *key = denial_key(kind, json_text_at(denial, "target"));
        const char *noted = json_string_value(json_object_get(transcript->remedies, key));
        json_array_append_new(list, json_from_text(streq(kind, "command") ? result->hint : noted));
    }
    return list;
}

/* A picture that a browser shows without running anything, or else the text. NULL if neither fits
 * the room that is left. Strings never change, so a thread may share them. */
static json_t *plain_form(const json_t *bundle, size_t *plot_room, size_t *text_room) {
    static const char *const types[] = {"image/png", "image/jpeg", "text/plain"};
    for (size_t i = 0; i < COUNT(types); i++) {
        json_t *value = json_object_get(bundle, types[i]);
        size_t size = json_string_length(value);
        size_t *room = text_after(types[i], "image/") ? plot_room : text_room;
        if (size > 0 && size <= *room) {
            *room -= size;
            return json_pack("{sO}", types[i], value);
        }
    }
    return NULL;
}

/* `text` has the first `size` bytes of `whole`. */
static void put_text(json_t *record, const char *key, const char *text, size_t size,
                     uint64_t whole) {
    cleanup_free char *dropped_key = xasprintf("%s_dropped", key);
    size = size < whole ? utf8_whole(text, size) : size;
    json_object_set_new(record, key, json_stringn_nocheck(text, size));
    json_object_set_new(record, dropped_key, json_integer((json_int_t)(whole - size)));
}

static int audit_output(const Engine *engine, const Result *result, const Transcript *transcript,
                        Error *error) {
    const AuditSettings *settings = audit_settings(engine->audit);
    size_t plot_room = settings->plot_bytes, text_room = settings->output_bytes;
    size_t count = json_array_size(result->results);
    if (plot_room + text_room == 0)
        return 0;
    cleanup_json json_t *record = json_object(), *shown = json_array();
    const json_t *traceback = json_object_get(result->error, "traceback");
    size_t size = json_string_length(traceback);
    for (int i = 0; i < 2; i++)
        put_text(record, i ? "stderr" : "stdout", buf_data(&transcript->output[i]),
                 buf_size(&transcript->output[i]), transcript->printed[i]);
    put_text(record, "traceback", json_string_value(traceback) ?: "", MIN(size, text_room), size);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            shown, plain_form(json_array_get(result->results, i), &plot_room, &text_room));
    json_object_set(record, "results", shown);
    json_object_set_new(record, "results_dropped",
                        json_integer((json_int_t)(count - json_array_size(shown))));
    return audit_append(engine->audit, "output", result->id, record, error);
}

int run_audit_end(const Engine *engine, const Result *result, const Transcript *transcript,
                  Error *error) {
    /* Its end matters more, and a `lost` record tells of output that could not be written. */
    audit_output(engine, result, transcript, &(Error){0});
    cleanup_json json_t *outcome = json_object();
    result_put_outcome(result, outcome);
    /* The outcome shares lists with the result, which a thread must not read. */
    cleanup_json json_t *record = json_deep_copy(outcome);
    if (json_array_size(result->denials) > 0)
        json_object_set_new(record, "remedies", list_remedies(result, transcript));
    return audit_append(engine->audit, "end", result->id, record, error);
}
