#include "server/e2b/lifecycle.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/random.h"
#include "server/core/log.h"
#include "server/e2b/network.h"
#include "server/e2b/startup.h"

#define TOKEN_SIZE 65
#define BUSY_RETRY_MS 100
#define SAVE_RETRY_S 600

static bool is_set(const json_t *notes, const char *key) {
    return json_is_true(json_object_get(notes, key));
}

static double number_at(const json_t *notes, const char *key) {
    return json_number_value(json_object_get(notes, key));
}

void e2b_set_life(E2bSandbox *e2b, double timeout_s) {
    json_object_set_new(e2b->box->notes, "timeout_s", json_real(timeout_s));
    box_set_ttl(e2b->box, timeout_s);
}

double e2b_retention_end(const json_t *notes) {
    double retention_s = number_at(notes, "retention_s");
    return retention_s > 0 ? number_at(notes, "paused_at") + retention_s : 0;
}

/* Whether it was paused through this API, and has not been resumed through it. */
static bool was_paused(const Box *box) {
    return json_object_get(box->notes, "paused_at");
}

/* The TTL of a paused box is the time until it leaves memory. */
void e2b_renew_retention(E2bSandbox *e2b) {
    Box *box = e2b->box;
    if (!was_paused(box))
        return;
    double leaves = number_at(box->notes, "paused_at") + box->service->config->pause_in_memory_s;
    box->delete_at = e2b_retention_end(box->notes);
    if (box->delete_at > 0)
        leaves = MIN(leaves, box->delete_at);
    box_set_ttl(box, MAX(leaves - clock_unix(), 0.001));
}

typedef struct Pausing {
    Box *box;   /* the transition holds it */
    Call *call; /* NULL if there is none, or once it is over */
    bool is_automatic;
    bool persisted; /* these two are the box's from before */
    double expires;
} Pausing;

static void on_caller_left(void *arg) {
    ((Pausing *)arg)->call = NULL;
}

static void undo_pause(const Pausing *pausing) {
    Box *box = pausing->box;
    json_object_del(box->notes, "paused_at");
    box->persists = pausing->persisted;
    box->delete_at = 0;
    box_set_ttl(box, pausing->expires > 0 ? MAX(pausing->expires - clock_unix(), 0.001) : 0);
    if (pausing->is_automatic)
        box_end(box, "expired");
}

static void on_paused(void *arg, json_t *reply, const Error *why) {
    cleanup_free Pausing *pausing = arg;
    const E2bSandbox *e2b = e2b_sandbox_of(pausing->box);
    json_decref(reply);
    if (why && pausing->is_automatic)
        log_message("error", "cannot pause the sandbox %s: %s", sandbox_id(pausing->box->sandbox),
                    why->message);
    if (why && e2b && !e2b_is_paused(e2b))
        undo_pause(pausing);
    if (!pausing->call)
        return;
    call_attach(pausing->call, NULL, NULL);
    if (why)
        e2b_fail(pausing->call, why);
    else
        call_reply(pausing->call, 204, NULL, NULL, 0);
}

void e2b_begin_pause(E2bSandbox *e2b, bool keeps_memory, Call *call) {
    static const CallHandler handler = {.over = on_caller_left};
    Box *box = e2b->box;
    Pausing *pausing = NEW(Pausing);
    *pausing = (Pausing){box, call, !call, box->persists, box->expires};
    if (call)
        call_attach(call, &handler, pausing);
    json_object_set_new(box->notes, "paused_at", json_real(clock_unix()));
    json_object_set_new(box->notes, "kept_memory", json_boolean(keeps_memory));
    box->persists = true;
    e2b_renew_retention(e2b);
    if (keeps_memory)
        transition_pause(box, on_paused, pausing);
    else
        transition_save_only_files(transition_save(box, on_paused, pausing));
}

int e2b_resume(E2bSandbox *e2b, double timeout_s, Error *error) {
    TRY(transition_wake(e2b->box, error));
    json_object_del(e2b->box->notes, "paused_at");
    e2b->box->persists = false;
    e2b_set_life(e2b, timeout_s);
    return 0;
}

static bool on_expired(Box *box) {
    E2bSandbox *e2b = box->extension;
    bool is_kept = was_paused(box) && (e2b_is_paused(e2b) || box->is_in_transition);
    if (!box_is_open(box) || (!is_kept && !is_set(box->notes, "auto_pause"))) {
        box->pauses_on_expiry = false;
        return false;
    }
    if (box->is_in_transition || e2b->startup) {
        timer_set(box->timer, BUSY_RETRY_MS);
    } else if (!is_kept) {
        e2b_begin_pause(e2b, is_set(box->notes, "auto_pause_memory"), NULL);
    } else if (box->delete_at > 0 && box->delete_at <= clock_unix()) {
        box_end(box, "expired");
    } else {
        timer_set(box->timer, SAVE_RETRY_S * 1000); /* in case it cannot be saved */
        transition_put_away(box);
    }
    return true;
}

static void extend(Box *box, const BoxSpec *spec) {
    static const char *const tokens[] = {"access_token", "traffic_token"};
    for (size_t i = 0; !spec->id && i < COUNT(tokens); i++) {
        char token[TOKEN_SIZE];
        random_hex(token, sizeof token);
        json_object_set_new(box->notes, tokens[i], json_string(token));
    }
    json_object_del(box->notes, "paused_at");
    box->expire = on_expired;
    startup_begin(e2b_sandbox_attach(box));
}

/* As in E2B, it gets no less than the default. */
static double life_after_waking(const Config *config, const json_t *notes) {
    return MIN(MAX(number_at(notes, "timeout_s"), config->ttl_s), config->max_ttl_s);
}

int e2b_adapt_spec(const Service *service, BoxSpec *spec, Error *error) {
    const Ceiling *ceiling = service->config->ceiling;
    const json_t *options = json_object_get(spec->notes, "network");
    cleanup(policy_unref_p) Policy *shared = spec->policy;
    spec->policy = policy_copy(shared);
    spec->ttl_s = life_after_waking(service->config, spec->notes);
    spec->fixed_end = true;
    spec->network_changes = e2b_has_network(ceiling);
    spec->persists = false;
    spec->pauses_on_expiry = is_set(spec->notes, "auto_pause");
    spec->extend = extend;
    /* Hosts that were chosen through /v1 since have taken the place of the options'. */
    if (json_object_get(spec->asked, "network"))
        return e2b_apply_headers(options, spec->policy, error);
    return e2b_apply_network(ceiling, options, spec->notes, spec->policy, error);
}

static int check_wakes(const json_t *notes, Error *error) {
    if (is_set(notes, "auto_resume") && is_set(notes, "kept_memory") &&
        json_object_get(notes, "paused_at"))
        return 0;
    *error = E2B_PAUSED;
    return -E2B_PAUSED.code;
}

int e2b_wake(E2bSandbox *e2b, Error *error) {
    Box *box = e2b->box;
    if (!e2b_is_paused(e2b))
        return 0;
    TRY(check_wakes(box->notes, error));
    if (box->is_in_transition)
        return fail_as(error, ERROR_OVERLOADED, "the sandbox is just being paused; try again");
    return e2b_resume(e2b, life_after_waking(box->service->config, box->notes), error);
}

int e2b_wake_saved(Service *service, Tenant *tenant, Snapshot *saved, Error *error) {
    TRY(check_wakes(json_object_get(saved->record, "notes"), error));
    transition_adapt(transition_resume_saved(service, tenant, saved, NULL, NULL), e2b_adapt_spec);
    return fail_as(error, ERROR_OVERLOADED, "the sandbox is resuming from the disk; try again");
}
