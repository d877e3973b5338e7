#include "run/result.h"

#include "base/alloc.h"
#include "base/text.h"

static const char *const STATUS_NAMES[] = {
    [STATUS_SUCCESS] = "success",
    [STATUS_ERROR] = "error",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_RESOURCE_EXCEEDED] = "resource_exceeded",
    [STATUS_DENIED] = "denied",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_SANDBOX_ERROR] = "sandbox_error",
};

void result_init(Result *result) {
    *result = (Result){.files = json_array(), .results = json_array(), .denials = json_array()};
    result->deleted = json_array();
    result->main_result = -1;
}

void result_clear(Result *result) {
    buf_clear(&result->out.kept);
    buf_clear(&result->err.kept);
    buf_clear(&result->out.tail);
    buf_clear(&result->err.tail);
    json_decref(result->files);
    json_decref(result->deleted);
    json_decref(result->results);
    json_decref(result->denials);
    json_decref(result->error);
    json_decref(result->changes);
    free(result->hint);
    *result = (Result){0};
}

Result *result_take(Result *result) {
    Result *taken = NEW(Result);
    *taken = *result;
    *result = (Result){0};
    json_incref(taken->isolation.details);
    return taken;
}

void result_free(Result *taken) {
    json_decref(taken->isolation.details);
    result_clear(taken);
    free(taken);
}

bool result_add_denial(Result *result, const char *kind, const char *target) {
    if (json_array_size(result->denials) >= DENIALS_MAX)
        return false;
    cleanup_json json_t *denial =
        json_pack("{ssso}", "kind", kind, "target", json_from_text(target));
    size_t i;
    const json_t *earlier;
    json_array_foreach (result->denials, i, earlier)
        if (json_equal(earlier, denial))
            return false;
    return json_array_append(result->denials, denial) == 0;
}

void result_add_hint(Result *result, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *sentence = xvasprintf(format, args);
    va_end(args);
    cleanup_free char *earlier = result->hint;
    result->hint = earlier ? xasprintf("%s %s", earlier, sentence) : TAKE(sentence);
}

const char *status_name(Status status) {
    return STATUS_NAMES[status];
}

json_t *isolation_to_json(const Isolation *isolation) {
    const LimiterInfo *limits = isolation->limits;
    json_t *object = json_pack(
        "{ss? sb sb si ss? sb}", "backend", isolation->backend, "seccomp", isolation->guest.seccomp,
        "syscall_denials", isolation->guest.reports_syscalls, "landlock", isolation->guest.landlock,
        "limits", limits ? limits->name : NULL, "cpu_limit", limits && limits->limits_cpu);
    const char *storage = isolation->on_disk ? "disk" : "memory";
    const char *disk_limit = isolation->disk_is_sampled ? "sampled" : "hard";
    json_object_set_new(object, "storage", json_from_text(limits ? storage : NULL));
    json_object_set_new(object, "disk_limit", json_from_text(limits ? disk_limit : NULL));
    json_object_set_new(object, "ids", json_string(isolation->id_range ? "range" : "single"));
    json_object_update(object, isolation->details);
    return object;
}

static json_t *tenths(double value) {
    return json_real((double)(int64_t)(value * 10 + 0.5) / 10);
}

void result_put_outcome(const Result *result, json_t *object) {
    json_object_set_new(object, "status", json_string(status_name(result->status)));
    json_object_set_new(object, "limit", json_from_text(result->limit));
    json_object_set_new(object, "exit_code", json_integer(result->exit_code));
    json_object_set_new(object, "signal",
                        result->signal ? json_integer(result->signal) : json_null());
    json_object_set_new(object, "duration_ms", tenths(result->duration_ms));
    json_object_set_new(object, "cpu_ms", tenths(result->cpu_ms));
    json_object_set_new(object, "memory_peak_mb",
                        json_integer((json_int_t)((result->memory_peak_bytes + MIB / 2) / MIB)));
    json_object_set(object, "denials", result->denials);
    json_object_set_new(object, "hint", json_from_text(result->hint));
    json_object_set_new(object, "isolation", isolation_to_json(&result->isolation));
}

static json_t *tail_to_json(const Output *output) {
    cleanup_buf Buf tail = {0};
    size_t kept = buf_size(&output->kept), later = buf_size(&output->tail);
    size_t earlier = later > 0 ? MIN(kept, OUTPUT_TAIL_SIZE - later) : 0;
    buf_add(&tail, buf_data(&output->kept) + kept - earlier, earlier);
    buf_add(&tail, buf_data(&output->tail), later);
    /* It may begin inside a character, of which at most three bytes are left. */
    for (int i = 0; i < 3 && buf_size(&tail) > 0 && (*buf_data(&tail) & 0xc0) == 0x80; i++)
        buf_drain(&tail, 1);
    return json_from_bytes(buf_data(&tail), buf_size(&tail));
}

static void put_output(json_t *object, const Output *output, const char *text_key,
                       const char *dropped_key, const char *exact_key) {
    const char *data = buf_data(&output->kept);
    size_t size = buf_size(&output->kept);
    /* The cap may have fallen inside a character, whose start then counts as dropped too. */
    uint64_t beyond = output->dropped + output->only_streamed;
    size_t whole = beyond ? utf8_whole(data, size) : size;
    json_object_set_new(object, text_key, json_from_bytes(data, whole));
    json_object_set_new(object, dropped_key, json_integer((json_int_t)(beyond + size - whole)));
    if (!utf8_valid(data, whole))
        json_object_set_new(object, exact_key, json_base64(data, whole));
}

json_t *result_to_json(const Result *result) {
    json_t *object = json_pack("{ss}", "id", result->id);
    result_put_outcome(result, object);
    json_object_set_new(object, "phase", json_string(result->compiling ? "compile" : "run"));
    put_output(object, &result->out, "stdout", "stdout_dropped", "stdout_base64");
    put_output(object, &result->err, "stderr", "stderr_dropped", "stderr_base64");
    json_object_set_new(object, "stdout_tail", tail_to_json(&result->out));
    json_object_set_new(object, "stderr_tail", tail_to_json(&result->err));
    json_object_set(object, "files", result->files);
    json_object_set(object, "deleted", result->deleted);
    json_object_set(object, "changes", result->changes ?: json_null());
    json_object_set(object, "results", result->results);
    json_object_set(object, "error", result->error ? result->error : json_null());
    json_object_set_new(object, "state_lost", json_boolean(result->state_lost));
    json_int_t count = (json_int_t)result->execution_count, main = result->main_result;
    json_object_set_new(object, "execution_count", count ? json_integer(count) : json_null());
    json_object_set_new(object, "main_result", main >= 0 ? json_integer(main) : json_null());
    return object;
}

#define SMALL_BUNDLE_VALUES 16

/* A parsed value takes many times the memory of its text, so their number is bounded first. */
static size_t count_values(const Buf *text) {
    size_t values = 0;
    bool in_string = false;
    for (const char *at = buf_data(text), *end = at + buf_size(text); at < end; at++) {
        if (in_string && *at == '\\')
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && (*at == ',' || *at == '[' || *at == '{'))
            values++;
    }
    return values;
}

int result_parse_bundle(size_t *values_so_far, const Buf *text, json_t **out, Error *error) {
    size_t values = count_values(text);
    if (values > BUNDLE_VALUES_MAX)
        return fail(error, E2BIG, "a result holds at most %d values", BUNDLE_VALUES_MAX);
    /* A small one always passes, since that is also how an interpreter says that it is done. */
    if (values > SMALL_BUNDLE_VALUES && *values_so_far + values > RUN_VALUES_MAX)
        return fail(error, E2BIG, "a run's results hold at most %d values", RUN_VALUES_MAX);
    *values_so_far += values;
    TRY(json_parse(buf_data(text), buf_size(text), out, error));
    return json_is_object(*out) ? 0 : fail(error, EINVAL, "a result must be a JSON object");
}
