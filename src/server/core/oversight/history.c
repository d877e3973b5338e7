#include "server/core/oversight/history.h"

#include "base/text.h"
#include "server/core/json_field.h"

#define EXCERPT_SIZE 200

int history_check_reader(const Tenant *tenant, Error *error) {
    static const char *const names[] = {"build", "cli", "doctor", "mcp", "packages", "verify"};
    for (size_t i = 0; i < COUNT(names) && !tenant->is_operator; i++)
        if (streq(tenant->name, names[i]))
            return fail_as(error, ERROR_DENIED,
                           "hutch's own commands are also called \"%s\" in the audit log, so this "
                           "token needs another name to read its runs",
                           tenant->name);
    return 0;
}

/* One that `from` lacks is null. */
static void copy_members(json_t *to, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        json_object_set(to, *keys, json_object_get(from, *keys) ?: json_null());
}

static json_t *excerpt_of(const json_t *start) {
    cleanup_buf Buf text = {0};
    const json_t *command = json_object_get(start, "command"),
                 *code = json_object_get(start, "code");
    if (!json_is_array(command) && !json_is_string(code))
        return json_null();
    for (size_t i = 0; i < json_array_size(command) && buf_size(&text) < EXCERPT_SIZE; i++)
        buf_printf(&text, "%s%.*s", i ? " " : "", EXCERPT_SIZE,
                   json_string_value(json_array_get(command, i)) ?: "");
    buf_add(&text, json_string_value(code) ?: "", MIN(json_string_length(code), EXCERPT_SIZE));
    return json_from_bytes(buf_data(&text),
                           utf8_whole(buf_data(&text), MIN(buf_size(&text), EXCERPT_SIZE)));
}

json_t *history_summary(const json_t *start, const json_t *end) {
    const char *id = json_text_at(start, "id"), *sandbox = json_text_at(start, "sandbox");
    json_t *summary = json_pack(
        "{ss ss ss ss? ss so sI sO?}", "id", id, "owner", json_text_at(start, "who"), "started_at",
        json_text_at(start, "time"), "sandbox", sandbox[0] && !streq(sandbox, id) ? sandbox : NULL,
        "status", end ? json_text_at(end, "status") : RUN_UNFINISHED, "excerpt", excerpt_of(start),
        "denial_count", (json_int_t)json_array_size(json_object_get(end, "denials")), "seq",
        json_object_get(start, "seq"));
    copy_members(summary, start, KEYS("language"));
    copy_members(summary, end,
                 KEYS("limit", "exit_code", "duration_ms", "cpu_ms", "memory_peak_mb"));
    return summary;
}

static json_t *denials_of(const json_t *end) {
    const json_t *denials = json_object_get(end, "denials");
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(denials); i++) {
        json_t *denial =
            json_pack("{sO?}", "remedy", json_array_get(json_object_get(end, "remedies"), i));
        copy_members(denial, json_array_get(denials, i), KEYS("kind", "target"));
        json_array_append_new(list, denial);
    }
    return list;
}

/* The sandbox is told why it was denied, but not why a connection failed, which may name an
 * address.
 */
static json_t *requests_of(const json_t *records, bool for_operator) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        bool was_denied = streq(json_text_at(record, "decision"), "denied");
        json_t *request = json_object();
        copy_members(request, record, KEYS("time", "decision", "host", "port", "method", "path"));
        copy_members(request, for_operator || was_denied ? record : NULL, KEYS("reason"));
        copy_members(request, for_operator ? record : NULL, KEYS("address", "credentials"));
        json_array_append_new(list, request);
    }
    return list;
}

static json_t *output_of(const json_t *record) {
    if (!record)
        return json_null();
    json_t *output = json_object();
    copy_members(output, record,
                 KEYS("stdout", "stdout_dropped", "stderr", "stderr_dropped", "traceback",
                      "traceback_dropped", "results", "results_dropped"));
    return output;
}

/* Whether the log lacks some of the code, the command or the arguments. */
static bool is_cut(const json_t *start) {
    const json_t *cut = json_object_get(start, "cut");
    return json_object_get(cut, "code") || json_object_get(cut, "command") ||
           json_object_get(cut, "args");
}

json_t *history_detail(const RunRecords *records, bool for_operator) {
    const json_t *start = records->start, *end = records->end;
    json_t *detail = history_summary(start, end);
    copy_members(detail, start, KEYS("code", "command", "args", "packages", "snapshot"));
    copy_members(detail, for_operator ? start : NULL, KEYS("policy"));
    copy_members(detail, end, KEYS("signal", "hint", "isolation"));
    json_object_update_new(
        detail,
        json_pack("{sO? sb so so sI so}", "sha256",
                  json_object_get(start, "code_sha256") ?: json_object_get(start, "command_sha256"),
                  "cut", is_cut(start), "denials", denials_of(end), "requests",
                  requests_of(records->requests, for_operator), "request_count",
                  (json_int_t)records->request_count, "output", output_of(records->output)));
    return detail;
}
