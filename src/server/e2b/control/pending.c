#include "server/e2b/control/pending.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/e2b/startup.h"

#define PUT_OFF_MS 20

static void on_over(void *arg) {
    cleanup_free Pending *pending = arg;
    transition_abandon(pending->transition);
    for (size_t i = 0; i < pending->count; i++) {
        Box *box = pending->boxes[i];
        const E2bSandbox *e2b = box->extension;
        if (e2b && e2b->startup)
            startup_listen(e2b->startup, NULL, NULL);
        if (pending->are_new)
            box_end(box, "abandoned");
        box_release(box);
    }
    free(pending->boxes);
    json_decref(pending->reply);
}

Pending *pending_new(Call *call, void (*then)(Pending *pending)) {
    static const CallHandler handler = {.over = on_over};
    Pending *pending = NEW(Pending);
    *pending = (Pending){call, then};
    call_attach(call, &handler, pending);
    return pending;
}

static int check_started(const Box *box, Error *error) {
    const E2bSandbox *e2b = e2b_sandbox_of(box);
    if (!e2b)
        return box_start_failure(NULL, error);
    if (e2b->start_failure)
        *error = *e2b->start_failure;
    return e2b->start_failure ? -error->code : 0;
}

/* It listens to one box at a time. */
static void await_startups(void *arg, const Error *why) {
    Pending *pending = arg;
    Error error;
    for (size_t i = 0; !why && i < pending->count; i++) {
        const E2bSandbox *e2b = pending->boxes[i]->extension;
        if (e2b && e2b->startup) {
            startup_listen(e2b->startup, await_startups, pending);
            return;
        }
        why = check_started(pending->boxes[i], &error) < 0 ? &error : NULL;
    }
    if (why) {
        e2b_fail(pending->call, why);
    } else if (pending->call->client) {
        pending->are_new = false;
        pending->then(pending);
    }
}

void pending_await_box(Pending *pending, Box *box) {
    *APPEND(pending->boxes, pending->count) = box;
    pending->are_new = true;
    await_startups(pending, NULL);
}

/* `shown` is what the core tells of a box that is open. */
static void add_box(Pending *pending, const json_t *shown) {
    const Call *call = pending->call;
    Box *box;
    if (box_find(call->service, call->tenant, json_text_at(shown, "id"), &box, NULL) == 0)
        *APPEND(pending->boxes, pending->count) = box_hold(box);
}

void pending_go_on(void *arg, json_t *reply, const Error *why) {
    Pending *pending = arg;
    const json_t *forks = json_object_get(reply, "sandboxes");
    pending->transition = NULL;
    pending->reply = reply;
    pending->are_new = forks != NULL;
    for (size_t i = 0; i < json_array_size(forks); i++)
        add_box(pending, json_array_get(forks, i));
    if (streq(json_text_at(reply, "state"), "running"))
        add_box(pending, reply);
    await_startups(pending, why);
}

static void on_put_off_over(void *arg) {
    event_free(arg);
}

static void on_due(evutil_socket_t fd, short what, void *arg) {
    Call *call = arg;
    event_free(call->arg);
    call_attach(call, NULL, NULL);
    if (call->client)
        call->route->handle(call);
}

void e2b_put_off(Call *call) {
    static const CallHandler handler = {.over = on_put_off_over};
    struct event *timer = timer_new(call->service->base, on_due, call);
    call_attach(call, &handler, timer);
    timer_set(timer, PUT_OFF_MS);
}
