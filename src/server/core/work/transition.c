/* Each is a chain of steps. A step either names the next, which the loop calls once what it waits
 * for has happened, or leaves a reply or a failure. */
#include "server/core/work/transition.h"

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "run/session/saving.h"
#include "server/core/log.h"
#include "server/core/request.h"
#include "server/core/saved.h"

#define PAUSE_PATIENCE_MS 30000

typedef int Step(Transition *transition, Error *error);

typedef struct Child {
    Box *box;
    SandboxWatcher watcher;
} Child;

struct Transition {
    Service *service;
    Tenant *tenant;
    Box *box; /* held; NULL for one that is saved */
    bool has_claim, is_pausing;
    TransitionDone *done;
    void *arg;
    Step *next;
    struct event *step;
    json_t *reply;
    Error failure;

    char *name;
    json_t *more; /* for the snapshot's record */
    SpecAdapter *adapt;
    Snapshot *snapshot;
    SandboxWatcher watcher; /* of `box`, while it has `gone` set */
    BoxSpec spec;           /* of the children. It owns `policy` and `packages` */
    Child *children;
    size_t wanted, count;
};

static void go_on(void *arg) {
    event_soon(((Transition *)arg)->step);
}

static void on_ended(void *arg, const Error *why) {
    Transition *transition = arg;
    if (why && !transition->failure.code)
        transition->failure = *why;
    go_on(transition);
}

static void on_recovered(void *arg, const Buf *answer, const Error *why) {
    ((Service *)arg)->transition_count--;
    if (why)
        log_message("error", "%s", why->message);
}

/* Makes a saved sandbox of each persistent disk that has no box. */
static void start_recovery(Service *service) {
    service->transition_count++;
    helper_order_start(SNAPSHOT_HELPER, service->engine, "", json_pack("{ss}", "do", "recover"),
                       on_recovered, service);
}

static void conclude(Transition *transition) {
    const Error *why = transition->reply ? NULL : &transition->failure;
    for (size_t i = 0; i < transition->count; i++) {
        Child *child = &transition->children[i];
        /* Nobody would know the ids of forks whose caller has left. */
        if (why || (!transition->done && !transition->spec.id))
            box_end(child->box, "abandoned");
        sandbox_unwatch(child->box->sandbox, &child->watcher);
        box_release(child->box);
    }
    if (transition->watcher.gone)
        sandbox_unwatch(transition->box->sandbox, &transition->watcher);
    if (transition->has_claim)
        transition->box->is_in_transition = false;
    if (why && transition->box && transition->box->gone && transition->box->disk_path)
        start_recovery(transition->service);
    if (transition->done)
        transition->done(transition->arg, TAKE(transition->reply), why);
    const Snapshot *snapshot = transition->snapshot;
    bool is_garbage = snapshot && snapshot->references == 1 &&
                      !snapshot_is_linked(snapshot->id, snapshot->record);
    snapshot_unref(transition->snapshot);
    if (is_garbage)
        session_sweep_snapshots(transition->service->engine);
    transition->service->transition_count--;
    box_release(transition->box);
    policy_unref(transition->spec.policy);
    strv_clear(&transition->spec.packages);
    json_decref(transition->reply);
    json_decref(transition->more);
    event_free(transition->step);
    free(transition->children);
    free(transition->name);
    free(transition);
}

static void on_step(evutil_socket_t fd, short what, void *arg) {
    Transition *transition = arg;
    Error error;
    if (!transition->failure.code && TAKE(transition->next)(transition, &error) < 0)
        transition->failure = error;
    if (transition->failure.code || transition->reply)
        conclude(transition);
}

static Transition *begin(Service *service, Tenant *tenant, Box *box, Step *first,
                         TransitionDone *done, void *arg) {
    Transition *transition = NEW(Transition);
    *transition = (Transition){service,
                               tenant,
                               box ? box_hold(box) : NULL,
                               .done = done,
                               .arg = arg,
                               .next = first,
                               .more = json_object(),
                               .step = timer_new(service->base, on_step, transition)};
    service->transition_count++;
    if (box && box->is_in_transition)
        error_set_kind(&transition->failure, ERROR_OVERLOADED,
                       "the sandbox is already being reset, saved or restored");
    else if (box)
        transition->has_claim = box->is_in_transition = true;
    go_on(transition);
    return transition;
}

int transition_check(const Box *box, Error *error) {
    TRY(service_check_open(box->service, error));
    return level_check_snapshots(sandbox_policy(box->sandbox), error);
}

void transition_adapt(Transition *transition, SpecAdapter *adapt) {
    transition->adapt = adapt;
}

void transition_add_to_record(Transition *transition, json_t *members) {
    json_object_update_new(transition->more, members);
}

void transition_save_only_files(Transition *transition) {
    json_object_set_new(transition->more, "contexts", json_array());
}

void transition_abandon(Transition *transition) {
    if (transition)
        transition->done = NULL;
}

static int check_open(const Box *box, Error *error) {
    return box_is_open(box) ? 0 : fail_as(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
}

static void on_saved(void *arg, Snapshot *snapshot, const Error *why) {
    ((Transition *)arg)->snapshot = snapshot_ref(snapshot);
    on_ended(arg, why);
}

/* `link` is as in SaveSpec. */
static int save(Transition *transition, const char *link, bool in_place, Step *next, Error *error) {
    cleanup_json json_t *more = box_to_record(transition->box, in_place);
    json_object_update(more, transition->more);
    SaveSpec spec = {transition->tenant->name, transition->name, link, more,
                     saved_quota(transition->service->config, transition->tenant)};
    transition->next = next;
    return saving_start(transition->box->session, &spec, on_saved, transition, &(Saving *){NULL},
                        error);
}

static int reply_with_snapshot(Transition *transition, Error *error) {
    transition->reply = snapshot_summary(transition->snapshot);
    return 0;
}

static int take_snapshot(Transition *transition, Error *error) {
    return save(transition, NULL, false, reply_with_snapshot, error);
}

Transition *transition_snapshot(Box *box, const char *name, TransitionDone *done, void *arg) {
    Transition *transition = begin(box->service, box->tenant, box, take_snapshot, done, arg);
    transition->name = xstrdup(name);
    return transition;
}

static void on_child_gone(void *arg, const Error *why) {
    Error error;
    box_start_failure(why, &error);
    on_ended(arg, &error);
}

static int await_children(Transition *transition, Error *error) {
    cleanup_json json_t *all = json_array();
    transition->next = await_children;
    for (size_t i = 0; i < transition->count; i++)
        if (!box_is_open(transition->children[i].box))
            return 0;
    for (size_t i = 0; i < transition->count; i++)
        json_array_append_new(all, box_to_json(transition->children[i].box));
    cleanup_json json_t *summary = snapshot_summary(transition->snapshot);
    transition->reply = transition->spec.id
                            ? json_incref(json_array_get(all, 0))
                            : json_pack("{sO sO sO}", "sandboxes", all, "variables",
                                        json_object_get(summary, "variables"), "reason",
                                        json_object_get(summary, "reason"));
    return 0;
}

/* One in each turn of the loop, so that others are served meanwhile. */
static int start_children(Transition *transition, Error *error) {
    transition->children = transition->children ?: xcalloc(transition->wanted, sizeof(Child));
    transition->spec.from = transition->snapshot;
    Child *child = &transition->children[transition->count];
    TRY(box_create(transition->service, transition->tenant, &transition->spec, &child->box, error));
    child->watcher = (SandboxWatcher){.ready = go_on, .gone = on_child_gone, .arg = transition};
    sandbox_watch(child->box->sandbox, &child->watcher);
    transition->next = ++transition->count < transition->wanted ? start_children : await_children;
    if (transition->spec.id)
        child->box->created = transition->box
                                  ? transition->box->created
                                  : json_number_value(json_object_get(transition->snapshot->record,
                                                                      "sandbox_created"));
    timer_set(transition->step, 0);
    return 0;
}

/* The policy is judged anew, against the server's as it is now. */
static int judge_spec(Transition *transition, const BoxSpec *like, const Strv *packages,
                      Error *error) {
    BoxSpec *spec = &transition->spec;
    *spec = *like;
    spec->policy = NULL;
    spec->packages = (Strv){0};
    TRY(request_policy(transition->service, NULL, spec->asked, &spec->policy, error));
    if (spec->notes && !transition->adapt)
        return fail(error, EBUSY, "the sandbox was made through E2B's API; connect to it there");
    TRY(spec->notes ? transition->adapt(transition->service, spec, error) : 0);
    if (packages)
        strv_extend(&spec->packages, packages);
    else
        TRY(request_snapshot_packages(transition->service, transition->snapshot, &spec->packages,
                                      error));
    return transition->snapshot ? origin_check(transition->snapshot, spec->policy, error) : 0;
}

/* The snapshot has the box's policy and labels, which may be replaced in the box meanwhile. */
static int start_forks(Transition *transition, Error *error) {
    Box *box = transition->box;
    BoxSpec like = box_spec_of(box);
    like.persists = like.pauses_on_expiry = false;
    like.notes = box->notes;
    like.metadata = json_object_get(transition->snapshot->record, "metadata");
    like.asked = json_object_get(transition->snapshot->record, "policy");
    TRY(judge_spec(transition, &like, &box->packages, error));
    return start_children(transition, error);
}

static int save_for_forks(Transition *transition, Error *error) {
    return save(transition, "", false, start_forks, error);
}

Transition *transition_fork(Box *box, size_t count, TransitionDone *done, void *arg) {
    Transition *transition = begin(box->service, box->tenant, box, save_for_forks, done, arg);
    transition->wanted = count;
    return transition;
}

static void on_old_gone(void *arg, const Error *why) {
    go_on(arg);
}

/* Its id is free only once it has gone. */
static void end_for_successor(Transition *transition, const char *reason, Step *next) {
    Box *box = transition->box;
    box->session->is_replaced = true;
    transition->next = next;
    transition->watcher = (SandboxWatcher){.gone = on_old_gone, .arg = transition};
    sandbox_watch(box->sandbox, &transition->watcher);
    box_end(box, reason);
}

static int start_restored(Transition *transition, Error *error) {
    transition->spec.metadata = transition->box->metadata;
    return start_children(transition, error);
}

static int restore(Transition *transition, Error *error) {
    Box *box = transition->box;
    BoxSpec like = box_spec_of(box);
    like.id = sandbox_id(box->sandbox);
    like.is_replacement = true;
    TRY(check_open(box, error));
    TRY(service_check_open(box->service, error));
    TRY(judge_spec(transition, &like, NULL, error));
    end_for_successor(transition, "restored", start_restored);
    return 0;
}

Transition *transition_restore(Box *box, Snapshot *snapshot, TransitionDone *done, void *arg) {
    Transition *transition = begin(box->service, box->tenant, box, restore, done, arg);
    transition->snapshot = snapshot_ref(snapshot);
    transition->wanted = 1;
    return transition;
}

static int record(const Box *box, const char *type, Error *error) {
    cleanup_json json_t *fields = json_pack("{ss}", "who", box->tenant->name);
    return audit_append(box->service->engine->audit, type, sandbox_id(box->sandbox), fields, error);
}

static int reply_with_box(Transition *transition, Error *error) {
    TRY(check_open(transition->box, error));
    transition->reply = box_to_json(transition->box);
    return 0;
}

static void on_frozen(void *arg) {
    Transition *transition = arg;
    transition->is_pausing = false;
    timer_set(transition->step, 0);
}

static int check_frozen(Transition *transition, Error *error) {
    if (!transition->is_pausing)
        return 0;
    sandbox_resume(transition->box->sandbox);
    return fail(error, ETIMEDOUT, "the sandbox did not pause");
}

/* `next` must call check_frozen(). */
static int pause_box(Transition *transition, Step *next, Error *error) {
    Sandbox *sandbox = transition->box->sandbox;
    TRY(check_open(transition->box, error));
    transition->next = next;
    if (sandbox_check_running(sandbox, NULL) == 0) {
        TRY(record(transition->box, "pause", error));
        TRY(sandbox_pause(sandbox, on_frozen, transition, error));
        transition->is_pausing = true;
    }
    timer_set(transition->step, transition->is_pausing ? PAUSE_PATIENCE_MS : 0);
    return 0;
}

static int reply_once_paused(Transition *transition, Error *error) {
    return check_frozen(transition, error) ?: reply_with_box(transition, error);
}

static int pause_in_memory(Transition *transition, Error *error) {
    return pause_box(transition, reply_once_paused, error);
}

Transition *transition_pause(Box *box, TransitionDone *done, void *arg) {
    return begin(box->service, box->tenant, box, pause_in_memory, done, arg);
}

int transition_wake(Box *box, Error *error) {
    if (sandbox_check_running(box->sandbox, NULL) < 0)
        TRY(record(box, "resume", error));
    sandbox_resume(box->sandbox);
    box->delete_at = 0;
    return 0;
}

static int resume_in_memory(Transition *transition, Error *error) {
    return transition_wake(transition->box, error) ?: reply_with_box(transition, error);
}

Transition *transition_resume(Box *box, TransitionDone *done, void *arg) {
    return begin(box->service, box->tenant, box, resume_in_memory, done, arg);
}

static int resume_saved(Transition *transition, Error *error) {
    const json_t *saved = transition->snapshot->record, *shown = json_object_get(saved, "sandbox");
    BoxSpec like = {.ttl_s = MIN(json_number_value(json_object_get(shown, "ttl_s")),
                                 transition->service->config->max_ttl_s),
                    .metadata = json_object_get(shown, "metadata"),
                    .asked = json_object_get(saved, "policy"),
                    .notes = json_object_get(saved, "notes"),
                    .id = json_text_at(shown, "id"),
                    .persists = json_is_true(json_object_get(shown, "persist")),
                    .pauses_on_expiry = streq(json_text_at(shown, "on_expiry"), "pause")};
    const Box *box;
    TAILQ_FOREACH (box, &transition->service->boxes, link)
        if (streq(sandbox_id(box->sandbox), like.id))
            return fail_as(error, ERROR_OVERLOADED, "the sandbox is just being saved or resumed");
    TRY(judge_spec(transition, &like, NULL, error));
    return start_children(transition, error);
}

Transition *transition_resume_saved(Service *service, Tenant *tenant, Snapshot *saved,
                                    TransitionDone *done, void *arg) {
    Transition *transition = begin(service, tenant, NULL, resume_saved, done, arg);
    transition->snapshot = snapshot_ref(saved);
    transition->wanted = 1;
    return transition;
}

static int reply_with_nothing(Transition *transition, Error *error) {
    transition->reply = json_null();
    return 0;
}

static int end_once_saved(Transition *transition, Error *error) {
    /* It was deleted just as its snapshot was finished. */
    if (streq(transition->box->end_reason ?: "", "deleted"))
        snapshot_unlink(transition->snapshot);
    if (transition->box->gone)
        return reply_with_nothing(transition, error);
    end_for_successor(transition, "saved", reply_with_nothing);
    return 0;
}

static int save_in_place(Transition *transition, Error *error) {
    return check_frozen(transition, error) ?: save(transition, NULL, true, end_once_saved, error);
}

static int pause_to_save(Transition *transition, Error *error) {
    return pause_box(transition, save_in_place, error);
}

Transition *transition_save(Box *box, TransitionDone *done, void *arg) {
    return begin(box->service, box->tenant, box, pause_to_save, done, arg);
}

static void on_put_away(void *arg, json_t *reply, const Error *why) {
    if (why)
        log_message("error", "cannot save the sandbox %s: %s", sandbox_id(((Box *)arg)->sandbox),
                    why->message);
}

void transition_put_away(Box *box) {
    transition_save(box, on_put_away, box);
}

static bool has_recovered(const Service *service) {
    return service->transition_count == 0;
}

void transition_recover_all(Service *service) {
    cleanup_free char *data = NULL;
    if (snapshots_path("data", &data, &(Error){0}) < 0 || access(data, F_OK) < 0)
        return;
    start_recovery(service);
    service_run_until(service, has_recovered, -1);
}
