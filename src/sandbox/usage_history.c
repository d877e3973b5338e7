#include "sandbox/usage_history.h"

#include "base/alloc.h"
#include "base/loop/timer.h"

#define INTERVAL_S 5
#define SAMPLES_MAX (3600 / INTERVAL_S)

struct UsageHistory {
    Sandbox *sandbox;
    struct event *timer;
    double last_ms, last_cpu_ms;
    UsageSample *samples;
    size_t count;
};

static void take_sample(evutil_socket_t fd, short what, void *arg) {
    UsageHistory *history = arg;
    Usage usage;
    timer_set(history->timer, INTERVAL_S * 1000);
    if (sandbox_state(history->sandbox) != SANDBOX_READY)
        return;
    sandbox_usage(history->sandbox, &usage);
    if (history->count == SAMPLES_MAX)
        memmove(history->samples, history->samples + 1, --history->count * sizeof(UsageSample));
    double now_ms = clock_ms();
    double cpus = (usage.cpu_ms - history->last_cpu_ms) / MAX(now_ms - history->last_ms, 1000);
    *APPEND(history->samples, history->count) =
        (UsageSample){clock_unix(), cpus, usage.memory_bytes};
    history->last_ms = now_ms;
    history->last_cpu_ms = usage.cpu_ms;
}

UsageHistory *usage_history_new(Sandbox *sandbox) {
    UsageHistory *history = NEW(UsageHistory);
    *history = (UsageHistory){
        sandbox, timer_new(sandbox_supervisor(sandbox)->base, take_sample, history), clock_ms()};
    timer_set(history->timer, INTERVAL_S * 1000);
    return history;
}

void usage_history_free(UsageHistory *history) {
    if (!history)
        return;
    event_free(history->timer);
    free(history->samples);
    free(history);
}

const UsageSample *usage_history_read(UsageHistory *history, size_t *count) {
    if (history->count == 0)
        take_sample(-1, 0, history);
    *count = history->count;
    return history->samples;
}
