#include "server/core/metrics.h"

#include "base/alloc.h"

const double BUCKET_SECONDS[DURATION_BUCKETS] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                                 0.5,   1,    2.5,   10,   30,  120};

printf_like(2, 3) static void count_labelled(json_t **counts, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *labels = xvasprintf(format, args);
    va_end(args);
    *counts = *counts ?: json_object();
    json_int_t count = json_integer_value(json_object_get(*counts, labels));
    json_object_set_new(*counts, labels, json_integer(count + 1));
}

void metrics_count_run(Metrics *metrics, const Result *result) {
    metrics->runs[result->status]++;
    metrics->run_seconds += result->duration_ms / 1000;
    metrics->run_cpu_seconds += result->cpu_ms / 1000;
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        metrics->run_durations[i] += result->duration_ms / 1000 <= BUCKET_SECONDS[i];
    for (size_t i = 0; i < json_array_size(result->denials); i++)
        count_labelled(
            &metrics->denials, "kind=\"%s\"",
            json_string_value(json_object_get(json_array_get(result->denials, i), "kind")));
}

void metrics_count_request(Metrics *metrics, const char *method, const char *route, int status) {
    count_labelled(&metrics->requests, "method=\"%s\",route=\"%s\",status=\"%d\"", method, route,
                   status);
}

void metrics_clear(Metrics *metrics) {
    json_decref(TAKE(metrics->requests));
    json_decref(TAKE(metrics->denials));
}
