#include "run/audit.h"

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

int run_audit_end(const Engine *engine, const Result *result, Error *error) {
    cleanup_json json_t *outcome = json_object();
    result_put_outcome(result, outcome);
    /* The outcome shares lists with the result, which a thread must not read. */
    cleanup_json json_t *record = json_deep_copy(outcome);
    return audit_append(engine->audit, "end", result->id, record, error);
}
