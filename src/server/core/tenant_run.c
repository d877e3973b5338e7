/* TenantRun keeps its ticket until its run has really ended, even if its owner left long before.
 * While the run can only wait, the ticket is parked. Its result is charged to the tenant's budget
 * as it grows, at the size that it will have in a reply. */
#include "server/core/tenant_run.h"

#include "base/alloc.h"
#include "base/loop/timer.h"

struct TenantRun {
    Service *service;
    Box *box;
    RunRequest request;
    Run *engine_run; /* NULL until it is admitted, and once it has ended */
    Promise promise; /* of a one-shot run */
    Ticket ticket;
    Charge charge;
    struct event *begin, *wake;
    bool reader_is_behind, over_budget; /* either pauses the output */
    bool keeps_output;
    Error refusal;
    const TenantRunHandler *handler; /* NULL once released */
    void *arg;
    bool finished;
    LIST_ENTRY(TenantRun) link;
};

/* Gives back all that it took. */
static void finish(TenantRun *run) {
    Admission *admission = &run->service->admission;
    run->finished = true;
    run->engine_run = NULL;
    charge_clear(&run->charge);
    event_free(run->begin);
    event_free(run->wake);
    admission_leave(admission, &run->ticket);
    admission_release(admission, run->ticket.tenant, &run->promise);
    /* The box may have gone while the ticket, which then made its promise, was queued. */
    if (run->box && run->box->gone)
        admission_release(admission, run->ticket.tenant, &run->box->promise);
    box_release(TAKE(run->box));
    run_request_clear(&run->request);
    LIST_REMOVE(run, link);
}

static void keep_pace(TenantRun *run) {
    run_pause_output(run->engine_run, run->reader_is_behind || run->over_budget);
}

static void check_budget(TenantRun *run) {
    bool was_over = run->over_budget;
    run->over_budget = run->charge.size > CHARGE_SMALL && !charge_reserve(&run->charge, 0);
    if (run->over_budget != was_over)
        keep_pace(run);
}

static void on_kept(void *arg, const void *data, size_t size) {
    TenantRun *run = arg;
    charge_add(&run->charge, cost_of_text(data, size));
    check_budget(run);
}

static void on_waits(void *arg) {
    TenantRun *run = arg;
    admission_park(&run->service->admission, &run->ticket);
}

static bool may_begin(void *arg) {
    TenantRun *run = arg;
    if (!charge_awaits_readers(&run->charge))
        return admission_resume(&run->service->admission, &run->ticket);
    on_waits(run);
    return false;
}

static bool may_collect(void *arg, uint64_t size) {
    TenantRun *run = arg;
    if (charge_try(&run->charge, size, NULL) == 0 || charge_reserve(&run->charge, size)) {
        charge_make_reply(&run->charge);
        return true;
    }
    on_waits(run);
    return false;
}

static void on_wake(evutil_socket_t fd, short what, void *arg) {
    TenantRun *run = arg;
    if (run->over_budget)
        check_budget(run);
    run_wake(run->engine_run);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    TenantRun *run = arg;
    if (run->keeps_output)
        on_kept(run, data, size);
    if (run->handler && run->handler->output)
        run->handler->output(run->arg, lane, data, size);
}

static void on_spawned(void *arg, uint32_t pid) {
    TenantRun *run = arg;
    if (run->handler && run->handler->spawned)
        run->handler->spawned(run->arg, pid);
}

static void on_displayed(void *arg, json_t *bundle, bool is_main) {
    TenantRun *run = arg;
    if (run->handler && run->handler->displayed)
        run->handler->displayed(run->arg, bundle, is_main);
}

static void on_wants_input(void *arg) {
    TenantRun *run = arg;
    if (run->handler && run->handler->wants_input)
        run->handler->wants_input(run->arg);
}

static void on_done(void *arg, const Result *same) {
    TenantRun *run = arg;
    Result *result = run_result(run->engine_run);
    metrics_count_run(&run->service->metrics, result);
    if (result->status == STATUS_SANDBOX_ERROR)
        health_doubt(&run->service->health);
    finish(run);
    if (run->handler)
        run->handler->done(run->arg, result);
    else
        free(run);
}

static void on_begin(evutil_socket_t fd, short what, void *arg) {
    static const RunHandler handler = {
        .output = on_output,
        .wants_input = on_wants_input,
        .done = on_done,
        .spawned = on_spawned,
        .displayed = on_displayed,
        .waits = on_waits,
        .may_begin = may_begin,
        .kept = on_kept,
        .may_collect = may_collect,
    };
    TenantRun *run = arg;
    if (!run->refusal.code && run->box && !box_is_open(run->box))
        error_set_kind(&run->refusal, ERROR_SANDBOX_GONE, "the sandbox ended before the run began");
    if (!run->refusal.code && run->box)
        sandbox_check_running(run->box->sandbox, &run->refusal);
    if (run->refusal.code) {
        Error why = run->refusal;
        run->service->metrics.runs_refused += why.kind == ERROR_OVERLOADED;
        finish(run);
        run->handler->refused(run->arg, &why);
        return;
    }
    run->engine_run = run_start(run->service->engine, run->box ? run->box->session : NULL,
                                &run->request, &handler, run);
    if (run->handler->started)
        run->handler->started(run->arg);
}

static void on_decided(void *arg, const Error *why) {
    TenantRun *run = arg;
    if (why)
        run->refusal = *why;
    event_soon(run->engine_run ? run->wake : run->begin);
}

TenantRun *tenant_run_start(Service *service, Tenant *tenant, Box *box, RunRequest *request,
                            const TenantRunHandler *handler, void *arg) {
    TenantRun *run = NEW(TenantRun);
    *run = (TenantRun){
        .service = service,
        .box = box ? box_hold(box) : NULL,
        .request = *request,
        .promise.memory_mb = request->policy->memory_mb,
        .ticket = {tenant, box ? &box->promise : &run->promise, on_decided, run},
        .begin = timer_new(service->base, on_begin, run),
        .wake = timer_new(service->base, on_wake, run),
        .keeps_output = !request->discard_output,
        .handler = handler,
        .arg = arg,
    };
    *request = (RunRequest){0};
    run->charge = (Charge){&tenant->budget, run->wake};
    run->request.who = xstrdup(tenant->name);
    run->request.audience.ceiling = service->config->ceiling;
    LIST_INSERT_HEAD(&service->runs, run, link);
    if (box || service_check_open(service, &run->refusal) == 0)
        admission_enter(&service->admission, &run->ticket, &run->refusal);
    if (run->ticket.state != TICKET_QUEUED)
        event_soon(run->begin);
    return run;
}

void tenant_run_release(TenantRun *run) {
    if (!run)
        return;
    run->handler = NULL;
    if (run->engine_run) {
        run_pause_output(run->engine_run, false);
        run_cancel(run->engine_run);
        return;
    }
    if (!run->finished)
        finish(run);
    free(run);
}

void tenant_run_pause_output(TenantRun *run, bool paused) {
    run->reader_is_behind = paused;
    if (run->engine_run)
        keep_pace(run);
}

Run *tenant_run_engine_run(const TenantRun *run) {
    return run->engine_run;
}

void tenant_run_to_background(TenantRun *run) {
    admission_leave(&run->service->admission, &run->ticket);
}

void tenant_run_cancel_all(Service *service) {
    TenantRun *run;
    Error why;
    error_set_kind(&why, ERROR_DRAINING, "the server is shutting down");
    LIST_FOREACH (run, &service->runs, link) {
        if (run->engine_run) {
            run_cancel(run->engine_run);
        } else {
            admission_leave(&service->admission, &run->ticket);
            on_decided(run, &why);
        }
    }
}

void tenant_runs_visit_one_shot(Service *service, void (*visit)(void *arg, Sandbox *sandbox),
                                void *arg) {
    TenantRun *run;
    LIST_FOREACH (run, &service->runs, link)
        if (!run->box && run->engine_run && run_sandbox(run->engine_run))
            visit(arg, run_sandbox(run->engine_run));
}
