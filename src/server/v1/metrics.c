/* GET /metrics: the counters and the server's present state, as Prometheus text. */
#include <inttypes.h>

#include "base/io.h"
#include "pool/pool.h"
#include "server/core/log.h"
#include "server/v1/routes.h"

static void describe(Buf *out, const char *name, const char *help) {
    const char *type = strstr(name, "_total") ? "counter" : "gauge";
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_one(Buf *out, const char *name, double value, const char *help) {
    describe(out, name, help);
    buf_printf(out, "%s %.15g\n", name, value);
}

static void write_labelled(Buf *out, const char *name, json_t *counts, const char *help) {
    const char *labels;
    json_t *count;
    describe(out, name, help);
    json_object_foreach (counts, labels, count)
        buf_printf(out, "%s{%s} %.15g\n", name, labels, json_number_value(count));
}

static void write_runs(Buf *out, const Metrics *metrics) {
    const char *name = "hutch_run_duration_seconds";
    uint64_t total = 0;
    describe(out, "hutch_runs_total", "Runs that have ended.");
    for (Status status = 0; status < COUNT(metrics->runs); status++) {
        total += metrics->runs[status];
        buf_printf(out, "hutch_runs_total{status=\"%s\"} %" PRIu64 "\n", status_name(status),
                   metrics->runs[status]);
    }
    buf_printf(out, "# HELP %s How long runs took.\n# TYPE %s histogram\n", name, name);
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        buf_printf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, BUCKET_SECONDS[i],
                   metrics->run_durations[i]);
    buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, total);
    buf_printf(out, "%s_sum %.15g\n%s_count %" PRIu64 "\n", name, metrics->run_seconds, name,
               total);
    write_one(out, "hutch_run_cpu_seconds_total", metrics->run_cpu_seconds, "CPU time of runs.");
    write_one(out, "hutch_runs_refused_total", metrics->runs_refused, "Runs refused as overload.");
    write_labelled(out, "hutch_denials_total", metrics->denials, "What runs were refused.");
}

static void write_load(Buf *out, const Service *service) {
    const Share *used = &service->admission.account.used,
                *limit = &service->admission.account.limit;
    write_one(out, "hutch_ready", !service->draining && !service->health.problem.code,
              "Whether new work is accepted.");
    write_one(out, "hutch_runs_active", used->runs, "Runs going on.");
    write_one(out, "hutch_runs_limit", limit->runs, "The concurrency setting.");
    write_one(out, "hutch_runs_queued", used->queued, "Runs that wait for room.");
    write_one(out, "hutch_runs_parked", service->admission.account.parked,
              "Runs that wait for an interpreter, packages or their token's unread replies.");
    write_one(out, "hutch_memory_promised_bytes", used->memory_mb * MIB,
              "The memory limits of the sandboxes in use, together.");
    write_one(out, "hutch_memory_limit_bytes", limit->memory_mb * MIB, "The memory_mb setting.");
    write_one(out, "hutch_sandboxes", used->sandboxes, "Long-lived sandboxes.");
    write_one(out, "hutch_sandboxes_created_total", service->metrics.sandboxes_created,
              "Long-lived sandboxes created.");
}

static void write_pools(Buf *out, const Engine *engine) {
    static const char *const series[][2] = {
        {"hutch_pool_ready", "Sandboxes that wait in a pool."},
        {"hutch_pool_target", "The size that a pool aims at."},
        {"hutch_pool_hits_total", "Runs that a pool served."},
        {"hutch_pool_misses_total", "Runs that suited a pool and found it empty."},
        {"hutch_pool_expired_total", "Pooled sandboxes replaced unused."},
        {"hutch_pool_failures_total", "Pooled sandboxes that failed to start."},
    };
    PoolStats pool;
    for (size_t s = 0; s < COUNT(series); s++) {
        describe(out, series[s][0], series[s][1]);
        for (size_t i = 0; pool_stats(engine, i, &pool); i++) {
            const uint64_t values[COUNT(series)] = {pool.ready,  pool.target,  pool.hits,
                                                    pool.misses, pool.expired, pool.failures};
            buf_printf(out, "%s{pool=\"%zu\",language=\"%s\"} %" PRIu64 "\n", series[s][0], i,
                       pool.language, values[s]);
        }
    }
}

static void write_process(Buf *out) {
    cleanup_buf Buf pages = {0};
    read_file(AT_FDCWD, "/proc/self/statm", 256, &pages, NULL);
    const char *resident = strchr(buf_data(&pages), ' ');
    if (resident)
        write_one(out, "process_resident_memory_bytes", strtod(resident, NULL) * getpagesize(),
                  "The server's own memory.");
}

static void write_metrics(const Service *service, Buf *out) {
    write_runs(out, &service->metrics);
    write_load(out, service);
    write_pools(out, service->engine);
    write_labelled(out, "hutch_http_requests_total", service->metrics.requests,
                   "Requests that have ended.");
    write_one(out, "hutch_http_connections", service->connection_count, "Open connections.");
    write_one(out, "hutch_buffered_bytes", tenants_held(&service->config->tenants),
              "Requests, results and unread replies that are held for tokens.");
    write_one(out, "hutch_log_lines_dropped_total", log_dropped(),
              "Log lines that the reader was not ready for.");
    write_process(out);
}

void route_metrics(Call *call) {
    cleanup_buf Buf text = {0};
    write_metrics(call->service, &text);
    call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", buf_data(&text),
               buf_size(&text));
}
