/* Pausing a sandbox, how long it is then kept, and connecting, which resumes it. */
#include "base/clock.h"
#include "server/core/json_field.h"
#include "server/core/saved.h"
#include "server/e2b/control/pending.h"
#include "server/e2b/control/routes.h"
#include "server/e2b/lifecycle.h"

#define RETENTION_KEY "pausedRetentionSeconds"

static int pause_box(Call *call, E2bSandbox *e2b, Error *error) {
    Box *box = e2b->box;
    bool keeps_memory = true;
    TRY(json_fields_check(call->json, "the body", KEYS("memory", "requireHealthyGuest"), error));
    TRY(json_field_bool(call->json, "memory", &keeps_memory, error));
    TRY(transition_check(box, error));
    if (!box->pauses_on_expiry)
        TRY(box_check_room_to_save(call->service, call->tenant, error));
    e2b_begin_pause(e2b, keeps_memory, call);
    return 0;
}

/* The clients take the 409 of E2B_PAUSED to mean that it was paused already. */
void e2b_pause(Call *call) {
    E2bSandbox *e2b = e2b_named_in_memory(call);
    Error error = E2B_PAUSED;
    if (e2b && (e2b_is_paused(e2b) || pause_box(call, e2b, &error) < 0))
        e2b_fail(call, &error);
}

int e2b_read_retention(const json_t *body, json_t *notes, Error *error) {
    uint64_t seconds = 0;
    TRY(json_field_count(body, RETENTION_KEY, 1, UINT32_MAX, &seconds, error));
    json_object_set_new(notes, "retention_s",
                        seconds ? json_integer((json_int_t)seconds) : json_null());
    return 0;
}

static int set_retention(const Call *call, const Named *named, Error *error) {
    TRY(json_fields_check(call->json, "the body", KEYS(RETENTION_KEY), error));
    if (named->e2b) {
        TRY(e2b_read_retention(call->json, named->e2b->box->notes, error));
        if (e2b_is_paused(named->e2b))
            e2b_renew_retention(named->e2b);
        return 0;
    }
    json_t *record = named->saved->record, *notes = json_object_get(record, "notes");
    TRY(e2b_read_retention(call->json, notes, error));
    json_object_set_new(record, "delete_at", json_real(e2b_retention_end(notes)));
    return saved_update(named->saved, error);
}

void e2b_set_retention(Call *call) {
    cleanup_named Named named = {0};
    Error error;
    if (!e2b_find_named(call, &named))
        return;
    if (set_retention(call, &named, &error) < 0)
        e2b_fail(call, &error);
    else
        call_reply(call, 204, NULL, NULL, 0);
}

static void reply_resumed(Pending *pending) {
    E2bSandbox *e2b = e2b_sandbox_of(pending->boxes[0]);
    e2b_set_life(e2b, pending->timeout_s);
    call_reply_json(pending->call, 201, e2b_keys_to_json(pending->call, e2b));
}

static int connect_in_memory(Call *call, E2bSandbox *e2b, double timeout_s, Error *error) {
    bool resumes = e2b_is_paused(e2b);
    if (resumes && json_is_false(json_object_get(call->json, "memory")))
        return e2b_not_offered("dropping the memory of a sandbox as it resumes",
                               "pause it without its memory", error);
    if (resumes)
        TRY(e2b_resume(e2b, timeout_s, error));
    else if (clock_unix() + timeout_s > e2b->box->expires)
        e2b_set_life(e2b, timeout_s);
    call_reply_json(call, resumes ? 201 : 200, e2b_keys_to_json(call, e2b));
    return 0;
}

static int connect_to(Call *call, const Named *named, Error *error) {
    static const Unoffered resizing[] = {
        {"memoryMB", "resizing a sandbox"}, {"cpuCount", "resizing a sandbox"}, {0}};
    double timeout_s;
    TRY(e2b_read_timeout(call, &timeout_s, error));
    TRY(e2b_check_unoffered(call->json, resizing, error));
    if (named->e2b)
        return connect_in_memory(call, named->e2b, timeout_s, error);
    if (json_is_false(json_object_get(call->json, "memory")))
        json_object_set_new(named->saved->record, "contexts", json_array());
    Pending *pending = pending_new(call, reply_resumed);
    pending->timeout_s = timeout_s;
    pending->transition =
        transition_resume_saved(call->service, call->tenant, named->saved, pending_go_on, pending);
    transition_adapt(pending->transition, e2b_adapt_spec);
    return 0;
}

void e2b_connect(Call *call) {
    cleanup_named Named named = {0};
    Error error;
    if (e2b_find_named(call, &named) && connect_to(call, &named, &error) < 0)
        e2b_fail(call, &error);
}
