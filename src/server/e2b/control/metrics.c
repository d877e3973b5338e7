/* A sandbox's use of CPU and memory, over time. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/url.h"
#include "server/e2b/control/routes.h"

/* The clients need a number for the page cache and for the disk in use, which are not measured. */
static json_t *sample_to_json(const UsageSample *sample, const Policy *policy) {
    char time[TIMESTAMP_SIZE];
    double cpus = MAX(policy->cpus, 1);
    return json_pack(
        "{ss sI sI sf sI sI si si sI}", "timestamp", timestamp_format(sample->time, time),
        "timestampUnix", (json_int_t)sample->time, "cpuCount", (json_int_t)cpus, "cpuUsedPct",
        MIN(100 * sample->cpus / cpus, 100), "memUsed", (json_int_t)sample->memory_bytes,
        "memTotal", (json_int_t)policy->memory_mb * (json_int_t)MIB, "memCache", 0, "diskUsed", 0,
        "diskTotal", (json_int_t)policy->disk_mb * (json_int_t)MIB);
}

static int read_second(const Call *call, const char *key, uint64_t *out, Error *error) {
    cleanup_free char *text = url_query_get(call->query, key);
    if (text && !text_to_u64(text, INT64_MAX, out))
        return fail(error, EINVAL, "%s must be a whole number of seconds since 1970", key);
    return 0;
}

void e2b_metrics(Call *call) {
    cleanup_named Named named = {0};
    uint64_t start = 0, end = UINT64_MAX;
    size_t count = 0;
    Error error;
    if (!e2b_find_named(call, &named))
        return;
    if (read_second(call, "start", &start, &error) < 0 ||
        read_second(call, "end", &end, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    const UsageSample *samples =
        named.e2b ? usage_history_read(named.e2b->box->usage, &count) : NULL;
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)samples[i].time >= start && (uint64_t)samples[i].time <= end)
            json_array_append_new(
                list, sample_to_json(&samples[i], sandbox_policy(named.e2b->box->sandbox)));
    call_reply_json(call, 200, list);
}
