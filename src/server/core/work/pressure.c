/* The kernel's own killer takes the code's processes before the server, since they have the highest
 * OOM score. But that frees no scratch files, so it could go on until it came to the server. A
 * margin is therefore kept, and a whole sandbox is ended before the kernel has to act. */
#include "server/core/work/pressure.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "limits/headroom.h"
#include "server/core/log.h"
#include "server/core/tenant_run.h"

#define MARGIN_DIVISOR 32
#define MARGIN_MIN_MB 96
#define MARGIN_MAX_MB 1024
/* The next look comes before memory that is taken at this rate could have run out. */
#define FILL_MB_PER_MS 8
#define PAUSE_MIN_MS 10
#define PAUSE_MAX_MS 1000
/* If no sandbox holds this much, ending one would not help: others have the memory. */
#define VICTIM_MIN_BYTES (32 * MIB)

struct Pressure {
    Service *service;
    Headroom headroom;
    uint64_t margin_mb;
    Sandbox *victim; /* a reference, until it has gone */
    struct event *timer;
};

typedef struct Largest {
    Sandbox *sandbox;
    uint64_t bytes;
} Largest;

static void weigh(void *arg, Sandbox *sandbox) {
    Largest *largest = arg;
    Usage usage;
    if (sandbox_state(sandbox) != SANDBOX_READY)
        return;
    sandbox_usage(sandbox, &usage);
    if (usage.memory_bytes > largest->bytes)
        *largest = (Largest){sandbox, usage.memory_bytes};
}

/* Returns whether one was large enough. */
static bool end_largest(Pressure *pressure) {
    Largest largest = {.bytes = VICTIM_MIN_BYTES};
    Box *box;
    TAILQ_FOREACH (box, &pressure->service->boxes, link)
        weigh(&largest, box->sandbox);
    tenant_runs_visit_one_shot(pressure->service, weigh, &largest);
    if (!largest.sandbox)
        return false;
    Error why;
    error_set_kind(&why, ERROR_OVERLOADED,
                   "the machine ran out of memory, and this sandbox was ended because it held the "
                   "most, %ju MB. Run fewer at once, or use less in each",
                   (uintmax_t)(largest.bytes / MIB));
    why.code = ENOMEM;
    log_message("warning", "%s: %s", sandbox_id(largest.sandbox), why.message);
    pressure->victim = sandbox_ref(largest.sandbox);
    sandbox_fail(largest.sandbox, &why);
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Pressure *pressure = arg;
    uint64_t free_mb = headroom_bytes(&pressure->headroom) / MIB;
    uint64_t above_mb = free_mb - MIN(free_mb, pressure->margin_mb);
    uint64_t pause_ms = MIN(MAX(above_mb / FILL_MB_PER_MS, PAUSE_MIN_MS), PAUSE_MAX_MS);
    if (pressure->victim && sandbox_state(pressure->victim) == SANDBOX_GONE)
        sandbox_unref(TAKE(pressure->victim));
    else if (!pressure->victim && above_mb == 0 && !end_largest(pressure))
        pause_ms = PAUSE_MAX_MS;
    /* Admission stops a margin earlier, which leaves those that run some room to grow. */
    admission_set_spare(&pressure->service->admission,
                        above_mb - MIN(above_mb, pressure->margin_mb));
    timer_set(pressure->timer, (double)pause_ms);
}

Pressure *pressure_start(Service *service) {
    if (!service->config->admits_by_use)
        return NULL;
    Pressure *pressure = NEW(Pressure);
    pressure->service = service;
    pressure->timer = timer_new(service->base, on_timer, pressure);
    headroom_open(&pressure->headroom);
    uint64_t share_mb = pressure->headroom.total_bytes / MIB / MARGIN_DIVISOR;
    pressure->margin_mb = MIN(MAX(share_mb, MARGIN_MIN_MB), MARGIN_MAX_MB);
    on_timer(-1, 0, pressure);
    return pressure;
}

void pressure_stop(Pressure *pressure) {
    if (!pressure)
        return;
    if (pressure->victim)
        sandbox_unref(pressure->victim);
    event_free(pressure->timer);
    headroom_close(&pressure->headroom);
    free(pressure);
}
