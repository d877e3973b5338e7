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
    Run *run;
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

/* Gives back all that the work took. */
static void finish(TenantRun *work) {
    Admission *admission = &work->service->admission;
    work->finished = true;
    work->run = NULL;
    charge_clear(&work->charge);
    event_free(work->begin);
    event_free(work->wake);
    admission_leave(admission, &work->ticket);
    admission_release(admission, work->ticket.tenant, &work->promise);
    /* The box may have gone while the ticket, which then made its promise, was queued. */
    if (work->box && work->box->gone)
        admission_release(admission, work->ticket.tenant, &work->box->promise);
    box_release(TAKE(work->box));
    run_request_clear(&work->request);
    LIST_REMOVE(work, link);
}

static void keep_pace(TenantRun *work) {
    run_pause_output(work->run, work->reader_is_behind || work->over_budget);
}

static void check_budget(TenantRun *work) {
    bool was_over = work->over_budget;
    work->over_budget = work->charge.size > CHARGE_SMALL && !charge_reserve(&work->charge, 0);
    if (work->over_budget != was_over)
        keep_pace(work);
}

static void on_kept(void *arg, const void *data, size_t size) {
    TenantRun *work = arg;
    charge_add(&work->charge, cost_of_text(data, size));
    check_budget(work);
}

static void on_waits(void *arg) {
    TenantRun *work = arg;
    admission_park(&work->service->admission, &work->ticket);
}

static bool may_begin(void *arg) {
    TenantRun *work = arg;
    if (!charge_awaits_readers(&work->charge))
        return admission_resume(&work->service->admission, &work->ticket);
    on_waits(work);
    return false;
}

static bool may_collect(void *arg, uint64_t size) {
    TenantRun *work = arg;
    if (charge_try(&work->charge, size, NULL) == 0 || charge_reserve(&work->charge, size))
        return true;
    on_waits(work);
    return false;
}

static void on_wake(evutil_socket_t fd, short what, void *arg) {
    TenantRun *work = arg;
    if (work->over_budget)
        check_budget(work);
    run_wake(work->run);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    TenantRun *work = arg;
    if (work->keeps_output)
        on_kept(work, data, size);
    if (work->handler && work->handler->output)
        work->handler->output(work->arg, lane, data, size);
}

static void on_spawned(void *arg, uint32_t pid) {
    TenantRun *work = arg;
    if (work->handler && work->handler->spawned)
        work->handler->spawned(work->arg, pid);
}

static void on_displayed(void *arg, json_t *bundle, bool is_main) {
    TenantRun *work = arg;
    if (work->handler && work->handler->displayed)
        work->handler->displayed(work->arg, bundle, is_main);
}

static void on_wants_input(void *arg) {
    TenantRun *work = arg;
    if (work->handler && work->handler->wants_input)
        work->handler->wants_input(work->arg);
}

static void on_done(void *arg, const Result *result) {
    TenantRun *work = arg;
    metrics_count_run(&work->service->metrics, result);
    if (result->status == STATUS_SANDBOX_ERROR)
        health_doubt(&work->service->health);
    finish(work);
    if (work->handler)
        work->handler->done(work->arg, result);
    else
        free(work);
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
    TenantRun *work = arg;
    if (!work->refusal.code && work->box && !box_is_open(work->box))
        error_set(&work->refusal, ESRCH, "the sandbox ended before the run began");
    if (work->refusal.code) {
        Error why = work->refusal;
        work->service->metrics.runs_refused += why.code == EAGAIN;
        finish(work);
        work->handler->refused(work->arg, &why);
        return;
    }
    work->run = run_start(work->service->engine, work->box ? work->box->session : NULL,
                          &work->request, &handler, work);
    if (work->handler->started)
        work->handler->started(work->arg);
}

static void on_decided(void *arg, const Error *why) {
    TenantRun *work = arg;
    if (why)
        work->refusal = *why;
    event_soon(work->run ? work->wake : work->begin);
}

TenantRun *tenant_run_start(Service *service, Tenant *tenant, Box *box, RunRequest *request,
                            const TenantRunHandler *handler, void *arg) {
    TenantRun *work = NEW(TenantRun);
    *work = (TenantRun){
        .service = service,
        .box = box ? box_hold(box) : NULL,
        .request = *request,
        .promise.memory_mb = request->policy->memory_mb,
        .ticket = {tenant, box ? &box->promise : &work->promise, on_decided, work},
        .begin = timer_new(service->base, on_begin, work),
        .wake = timer_new(service->base, on_wake, work),
        .keeps_output = !request->discard_output,
        .handler = handler,
        .arg = arg,
    };
    *request = (RunRequest){0};
    work->charge = (Charge){&tenant->budget, work->wake};
    work->request.who = xstrdup(tenant->name);
    LIST_INSERT_HEAD(&service->runs, work, link);
    if (box || service_check_open(service, &work->refusal) == 0)
        admission_enter(&service->admission, &work->ticket, &work->refusal);
    if (work->ticket.state != TICKET_QUEUED)
        event_soon(work->begin);
    return work;
}

void tenant_run_release(TenantRun *work) {
    if (!work)
        return;
    work->handler = NULL;
    if (work->run) {
        run_pause_output(work->run, false);
        run_cancel(work->run);
        return;
    }
    if (!work->finished)
        finish(work);
    free(work);
}

void tenant_run_pause_output(TenantRun *work, bool paused) {
    work->reader_is_behind = paused;
    if (work->run)
        keep_pace(work);
}

Run *tenant_run_engine_run(const TenantRun *work) {
    return work->run;
}

void tenant_run_to_background(TenantRun *work) {
    admission_leave(&work->service->admission, &work->ticket);
}

void tenant_run_cancel_all(Service *service) {
    TenantRun *work;
    Error why;
    error_set(&why, ECANCELED, "the server is shutting down");
    LIST_FOREACH (work, &service->runs, link) {
        if (work->run) {
            run_cancel(work->run);
        } else {
            admission_leave(&service->admission, &work->ticket);
            on_decided(work, &why);
        }
    }
}
