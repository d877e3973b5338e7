#include "server/core/work/reset.h"

#include "base/alloc.h"

struct Reset {
    Box *old, *fresh;
    Box *watched; /* the new one until it is ready, then the old one until it has gone */
    SandboxWatcher watcher;
    ResetDone *done; /* NULL once it has been called */
    void *arg;
};

static void stop_watching(Reset *reset) {
    if (reset->watched)
        sandbox_unwatch(TAKE(reset->watched)->sandbox, &reset->watcher);
}

static void watch(Reset *reset, Box *box, SandboxWatcher watcher) {
    reset->watched = box;
    reset->watcher = watcher;
    reset->watcher.arg = reset;
    sandbox_watch(box->sandbox, &reset->watcher);
}

static void on_failed(void *arg, const Error *why) {
    Reset *reset = arg;
    Error error;
    stop_watching(reset);
    box_start_failure(why, &error);
    TAKE(reset->done)(reset->arg, NULL, &error);
}

static void on_old_gone(void *arg, const Error *why) {
    Reset *reset = arg;
    if (!box_is_open(reset->fresh)) {
        on_failed(reset, NULL);
        return;
    }
    stop_watching(reset);
    TAKE(reset->done)(reset->arg, reset->fresh, NULL);
}

/* Waiting for the old one means that its memory is free for the caller's next request. */
static void on_fresh_ready(void *arg) {
    Reset *reset = arg;
    if (reset->old->gone) {
        on_old_gone(reset, NULL);
        return;
    }
    stop_watching(reset);
    watch(reset, reset->old, (SandboxWatcher){.gone = on_old_gone});
    box_end(reset->old, "reset");
}

int reset_start(Box *old, ResetDone *done, void *arg, Reset **out, Error *error) {
    BoxSpec spec = box_spec_of(old);
    spec.is_replacement = true;
    Box *fresh;
    /* Two at once would leave two sandboxes in one's place in the quota. */
    if (old->is_in_transition)
        return fail_as(error, ERROR_OVERLOADED,
                       "the sandbox is already being reset, saved or restored");
    TRY(box_create(old->service, old->tenant, &spec, &fresh, error));
    old->is_in_transition = true;
    Reset *reset = *out = NEW(Reset);
    *reset = (Reset){.old = box_hold(old), .fresh = fresh, .done = done, .arg = arg};
    watch(reset, fresh, (SandboxWatcher){.ready = on_fresh_ready, .gone = on_failed});
    return 0;
}

void reset_free(Reset *reset) {
    if (!reset)
        return;
    stop_watching(reset);
    if (reset->done)
        box_end(reset->fresh, "abandoned");
    reset->old->is_in_transition = false;
    box_release(reset->old);
    box_release(reset->fresh);
    free(reset);
}
