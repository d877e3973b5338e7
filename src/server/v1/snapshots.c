/* Snapshots, and the routes that fork, restore, pause and resume a sandbox. */
#include "base/alloc.h"
#include "server/core/json_field.h"
#include "server/core/saved.h"
#include "server/core/work/transition.h"
#include "server/v1/routes.h"

typedef struct Pending {
    Call *call;
    int status;
    Transition *transition;
    HelperOrder *order;
} Pending;

static void on_over(void *arg) {
    cleanup_free Pending *pending = arg;
    transition_abandon(pending->transition);
    helper_order_abandon(pending->order);
}

static Pending *pend(Call *call, int status) {
    static const CallHandler handler = {.over = on_over};
    Pending *pending = NEW(Pending);
    *pending = (Pending){call, status};
    call_attach(call, &handler, pending);
    return pending;
}

static void on_done(void *arg, json_t *reply, const Error *why) {
    Pending *pending = arg;
    pending->transition = NULL;
    if (why)
        call_fail(pending->call, why);
    else
        call_reply_json(pending->call, pending->status, reply);
}

static int take_snapshot(Call *call, Box *box, Error *error) {
    const char *name = NULL;
    TRY(json_fields_check(call->json, "the body", KEYS("name"), error));
    TRY(json_field_string(call->json, "name", &name, error));
    Pending *pending = pend(call, 201);
    pending->transition = transition_snapshot(box, name, on_done, pending);
    return 0;
}

static int fork_box(Call *call, Box *box, Error *error) {
    uint64_t count = 1;
    TRY(json_fields_check(call->json, "the body", KEYS("count"), error));
    TRY(json_field_count(call->json, "count", 1, FORKS_MAX, &count, error));
    Pending *pending = pend(call, 201);
    pending->transition = transition_fork(box, count, on_done, pending);
    return 0;
}

static int restore_box(Call *call, Box *box, Error *error) {
    const char *name = "";
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    TRY(json_fields_check(call->json, "the body", KEYS("snapshot"), error));
    TRY(json_field_require(call->json, "snapshot", error));
    TRY(json_field_string(call->json, "snapshot", &name, error));
    TRY(snapshot_open(call->tenant->name, name, &snapshot, error));
    Pending *pending = pend(call, 200);
    pending->transition = transition_restore(box, snapshot, on_done, pending);
    return 0;
}

/* E2B's clients would not know what had become of theirs. */
static void change_box(Call *call, int (*change)(Call *call, Box *box, Error *error)) {
    Error error;
    Box *box = route_box(call);
    if (box && call->service->draining)
        call_fail(call, &(Error){ESHUTDOWN, "the server is shutting down", ERROR_DRAINING});
    else if (box && box->extension)
        call_refuse(call, 409, "conflict", "this is not offered for a sandbox of E2B's API");
    else if (box && change(call, box, &error) < 0)
        call_fail(call, &error);
}

void route_take_snapshot(Call *call) {
    change_box(call, take_snapshot);
}

void route_fork(Call *call) {
    change_box(call, fork_box);
}

void route_restore(Call *call) {
    change_box(call, restore_box);
}

void route_pause(Call *call) {
    Box *box = NULL;
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    if (!route_box_or_saved(call, &box, &saved))
        return;
    Pending *pending = pend(call, 200);
    if (box)
        pending->transition = transition_pause(box, on_done, pending);
    else
        on_done(pending, json_deep_copy(json_object_get(saved->record, "sandbox")), NULL);
}

void route_resume(Call *call) {
    Box *box = NULL;
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    Tenant *owner = route_box_or_saved(call, &box, &saved);
    if (!owner)
        return;
    Pending *pending = pend(call, 200);
    pending->transition =
        box ? transition_resume(box, on_done, pending)
            : transition_resume_saved(call->service, owner, saved, on_done, pending);
}

static void on_listed(void *arg, const Buf *answer, const Error *why) {
    Pending *pending = arg;
    cleanup_buf Buf list = {0};
    pending->order = NULL;
    if (why) {
        call_fail(pending->call, why);
        return;
    }
    buf_printf(&list, "{\"snapshots\":%s}", buf_data(answer));
    call_reply(pending->call, 200, "application/json", buf_data(&list), buf_size(&list));
}

void route_list_snapshots(Call *call) {
    Pending *pending = pend(call, 200);
    pending->order = helper_order_start(SNAPSHOT_HELPER, call->service->engine, call->tenant->name,
                                        json_pack("{ss sb}", "do", "list", "all", call->sees_all),
                                        on_listed, pending);
}

void route_get_snapshot(Call *call) {
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    Error error;
    if (snapshot_open(call->tenant->name, call->params[0], &snapshot, &error) < 0)
        call_fail(call, &error);
    else
        call_reply_json(call, 200, snapshot_summary(snapshot));
}

static int unlink_snapshot(const Call *call, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    TRY(snapshot_open(call->tenant->name, call->params[0], &snapshot, error));
    return saved_delete_snapshot(call->service->engine, call->tenant, snapshot, error);
}

/* By then its share of the quota is free, unless a sandbox still uses it. */
static void on_swept(void *arg, const Buf *answer, const Error *why) {
    Pending *pending = arg;
    pending->order = NULL;
    call_reply(pending->call, 204, NULL, NULL, 0);
}

void route_delete_snapshot(Call *call) {
    Error error;
    if (unlink_snapshot(call, &error) < 0) {
        call_fail(call, &error);
        return;
    }
    Pending *pending = pend(call, 204);
    pending->order = helper_order_start(SNAPSHOT_HELPER, call->service->engine, call->tenant->name,
                                        json_pack("{ss}", "do", "sweep"), on_swept, pending);
}
