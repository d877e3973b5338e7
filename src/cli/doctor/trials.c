/* The checks that run a sandbox, by the same way through the engine as `hutch run`. */
#include "base/alloc.h"
#include "cli/doctor/doctor.h"
#include "policy/fields/isolation.h"
#include "run/run.h"

#define TRIAL_MEMORY_MB 32
/* Keeps a buffer of twice that in use, for long enough that the watchdog sees it. */
#define OVERSPEND "dd if=/dev/zero of=/dev/null bs=64M count=2000"

/* (module (memory (export "memory") 0) (func (export "_start"))) */
static const char EMPTY_MODULE[] = "\0asm\1\0\0\0"
                                   "\1\4\1\x60\0\0"
                                   "\3\2\1\0"
                                   "\5\3\1\0\0"
                                   "\7\x13\2\6memory\2\0\6_start\0\0"
                                   "\n\4\1\2\0\v";

typedef struct TrialOutcome {
    bool done, succeeded, out_of_memory;
    char *hint;
    json_t *isolation;
} TrialOutcome;

static void outcome_clear(TrialOutcome *outcome) {
    free(outcome->hint);
    json_decref(outcome->isolation);
}

static void on_done(void *arg, const Result *result) {
    *(TrialOutcome *)arg = (TrialOutcome){
        .done = true,
        .succeeded = result->status == STATUS_SUCCESS,
        .out_of_memory = result->limit && streq(result->limit, "memory"),
        .hint = result->hint ? xstrdup(result->hint)
                             : xasprintf("it exited with %d: %s", result->exit_code,
                                         buf_data(&result->err.kept)),
        .isolation = isolation_to_json(&result->isolation),
    };
}

static void run_to_end(Engine *engine, RunRequest *request, TrialOutcome *out) {
    static const RunHandler handler = {.done = on_done};
    request->who = xstrdup("doctor");
    run_start(engine, NULL, request, &handler, out);
    while (!out->done)
        event_base_loop(engine->base, EVLOOP_ONCE);
}

void trial_limits(Engine *engine, Finding *out) {
    const LimiterInfo *info = limiter_info(engine->limiter);
    RunRequest request = {.policy = policy_new()};
    request.policy->memory_mb = TRIAL_MEMORY_MB;
    strv_split(&request.args, OVERSPEND, " ");
    cleanup(outcome_clear) TrialOutcome outcome = {0};
    run_to_end(engine, &request, &outcome);
    if (outcome.out_of_memory)
        finding_set(out, info->advice ? FINDING_LIMITED : FINDING_OK, info->advice,
                    "%s stopped a program at %d MB%s", info->name, TRIAL_MEMORY_MB,
                    info->limits_cpu ? "" : "; CPU is not limited");
    else
        finding_set(out, FINDING_MISSING, outcome.succeeded ? info->advice : outcome.hint,
                    "%s did not stop a program at %d MB", info->name, TRIAL_MEMORY_MB);
}

static int make_request(Engine *engine, const Backend *backend, RunRequest *request, Error *error) {
    free(request->policy->backend);
    request->policy->backend = xstrdup(backend->name);
    if (backend->check)
        TRY(backend->check(request->policy, error));
    if (!backend_runs_modules(backend->name)) {
        strv_add(&request->args, "true");
        return 0;
    }
    buf_add(&request->code, EMPTY_MODULE, sizeof EMPTY_MODULE - 1);
    return language_by_name(engine->languages, "wasm", &request->language, error);
}

void trial_backend(Engine *engine, const Policy *policy, const Backend *backend, Finding *out) {
    cleanup(run_request_clear) RunRequest request = {.policy = policy_copy(policy)};
    Error error;
    if (make_request(engine, backend, &request, &error) < 0) {
        finding_set(out, FINDING_MISSING, error.message, "not ready");
        return;
    }
    cleanup(outcome_clear) TrialOutcome outcome = {0};
    run_to_end(engine, &request, &outcome);
    const char *accelerator = json_c_string(json_object_get(outcome.isolation, "accelerator"));
    if (!outcome.succeeded)
        finding_set(out, FINDING_MISSING, outcome.hint, "a trial run failed");
    else if (accelerator && streq(accelerator, "emulation"))
        finding_set(out, FINDING_LIMITED, "Use a host on which KVM works",
                    "ready, but emulated, which is no security boundary");
    else
        finding_set(out, FINDING_OK, NULL, "ready");
}
