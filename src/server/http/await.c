#include "server/http/await.h"

#include "base/alloc.h"

typedef struct Wait {
    Call *call;
    Box *box;
    BoxReply *ready; /* until it has been called */
    SandboxWatcher watcher;
} Wait;

static void on_ready(void *arg) {
    Wait *wait = arg;
    if (wait->call->client)
        TAKE(wait->ready)(wait->call, wait->box);
}

static void on_failed(void *arg, const Error *why) {
    Wait *wait = arg;
    Error error;
    box_start_failure(why, &error);
    if (wait->ready)
        call_fail(wait->call, &error);
}

static void on_gone(void *arg, const Error *why) {
    call_reply(((Wait *)arg)->call, 204, NULL, NULL, 0);
}

static void on_over(void *arg) {
    Wait *wait = arg;
    if (wait->ready)
        box_end(wait->box, "abandoned");
    sandbox_unwatch(wait->box->sandbox, &wait->watcher);
    box_release(wait->box);
    free(wait);
}

/* Takes a hold on `box`. */
static void wait_for(Call *call, Box *box, BoxReply *ready, SandboxWatcher watcher) {
    static const CallHandler handler = {.over = on_over};
    Wait *wait = NEW(Wait);
    *wait = (Wait){call, box, ready, watcher};
    wait->watcher.arg = wait;
    sandbox_watch(box->sandbox, &wait->watcher);
    call_set_id(call, sandbox_id(box->sandbox));
    call_attach(call, &handler, wait);
}

void await_new_box(Call *call, const BoxSpec *spec, BoxReply *ready) {
    Error error;
    Box *box;
    if (box_create(call->service, call->tenant, spec, &box, &error) < 0)
        call_fail(call, &error);
    else
        wait_for(call, box, ready, (SandboxWatcher){.ready = on_ready, .gone = on_failed});
}

void await_box_end(Call *call, Box *box) {
    wait_for(call, box_hold(box), NULL, (SandboxWatcher){.gone = on_gone});
    box_end(box, "deleted");
}
