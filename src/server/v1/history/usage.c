/* What a sandbox uses now, and has used over the last hour. */
#include "base/clock.h"
#include "server/v1/routes.h"

static json_t *rounded(double value, double parts) {
    return json_real((double)(int64_t)(value * parts + 0.5) / parts);
}

static json_t *megabytes(uint64_t bytes) {
    return bytes ? rounded((double)bytes / MIB, 10) : json_null();
}

void route_get_usage(Call *call) {
    Box *box = route_box(call);
    Usage usage;
    size_t count;
    char time[TIMESTAMP_SIZE];
    if (!box)
        return;
    const UsageSample *samples = usage_history_read(box->usage, &count);
    json_t *list = json_array();
    for (const UsageSample *at = samples; at < samples + count; at++)
        json_array_append_new(
            list, json_pack("{ss so so}", "time", timestamp_format(at->time, time), "cpus",
                            rounded(at->cpus, 1000), "memory_mb", megabytes(at->memory_bytes)));
    sandbox_usage(box->sandbox, &usage);
    call_reply_json(call, 200,
                    json_pack("{so so so so}", "cpu_ms", rounded(usage.cpu_ms, 10), "memory_mb",
                              megabytes(usage.memory_bytes), "memory_peak_mb",
                              megabytes(usage.memory_peak_bytes), "samples", list));
}
