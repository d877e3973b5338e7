#include "server/e2b/sandbox.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "server/core/saved.h"
#include "store/store.h"
#include "wire/places.h"

static void e2b_sandbox_free(void *extension) {
    E2bSandbox *e2b = extension;
    watchers_free(e2b);
    free(e2b->idempotency_key);
    free(e2b->start_failure);
    charge_clear(&e2b->charge);
    free(e2b);
}

E2bSandbox *e2b_sandbox_attach(Box *box) {
    E2bSandbox *e2b = box->extension = NEW(E2bSandbox);
    box->extension_free = e2b_sandbox_free;
    e2b->box = box;
    e2b->charge = (Charge){&box->tenant->budget, .lasts = true};
    e2b_sandbox_recharge(e2b);
    return e2b;
}

void e2b_sandbox_recharge(E2bSandbox *e2b) {
    json_t *network = json_object_get(e2b->box->notes, "network");
    charge_clear(&e2b->charge);
    charge_add(&e2b->charge, network ? cost_of_json(network) : 0);
}

E2bSandbox *e2b_sandbox_of(const Box *box) {
    return box->extension_free == e2b_sandbox_free && box_is_open(box) ? box->extension : NULL;
}

int e2b_sandbox_find(Service *service, const Tenant *tenant, const char *id, E2bSandbox **out,
                     Error *error) {
    Box *box;
    TRY(box_find(service, tenant, id, &box, error));
    if (!(*out = e2b_sandbox_of(box)))
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox %s was not made through E2B's API",
                       id);
    return 0;
}

int e2b_saved_find(const Service *service, Tenant **tenant, const char *id, Snapshot **out,
                   Error *error) {
    const Tenants *all = &service->config->tenants;
    for (Tenant *owner = all->items; owner < all->items + all->count; owner++) {
        cleanup(snapshot_unref_p) Snapshot *saved = NULL;
        if ((*tenant && owner != *tenant) || saved_open(owner, id, &saved, error) < 0)
            continue;
        const json_t *notes = json_object_get(saved->record, "notes");
        if (!notes)
            break;
        TRY(store_check_version(notes, E2B_NOTES_FORMAT, error));
        *tenant = owner;
        *out = TAKE(saved);
        return 0;
    }
    return fail_as(error, ERROR_SANDBOX_GONE,
                   "there is no sandbox \"%.80s\"; it may have expired or been deleted", id);
}

E2bSandbox *e2b_sandbox_for(Call *call) {
    E2bSandbox *e2b;
    Error error;
    if (e2b_sandbox_find(call->service, call->tenant, call->id, &e2b, &error) < 0)
        e2b_fail(call, &error);
    else if (e2b_is_paused(e2b))
        e2b_fail(call, &E2B_PAUSED);
    else
        return e2b;
    return NULL;
}

bool e2b_is_paused(const E2bSandbox *e2b) {
    return sandbox_check_running(e2b->box->sandbox, NULL) < 0;
}

bool e2b_holds_token(const Call *call, const char *field, const json_t *notes, const char *key) {
    const char *given = http_get(&call->head, field), *token = json_text_at(notes, key);
    return given && *token && strlen(given) == strlen(token) &&
           secret_equal(given, token, strlen(token));
}

void e2b_copy_settings(json_t *to, const json_t *from) {
    static const char *const keys[] = {"user", "workdir", "start", "ready", "has_user"};
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(to, keys[i], json_object_get(from, keys[i]));
}

char *e2b_path_from(const char *home, const char *given) {
    const char *in_home = streq(given, "~") ? "" : text_after(given, "~/");
    cleanup_free char *joined =
        in_home ? xasprintf("%s/%s", home, in_home) : path_join(home, given);
    return path_normalize(joined);
}

/* These programs keep their own time, and leave servers running for as long as the sandbox lives.
 * So the defaults for a run's time and output do not apply, but bounds that the operator set do. */
void e2b_set_bounds(const Service *service, double timeout_s, RunRequest *request) {
    const Policy *max = service->config->ceiling->max;
    cleanup(policy_unref_p) Policy *shared = request->policy;
    request->policy = policy_copy(shared);
    bool is_bounded = max->timeout_set || max->level != LEVEL_NONE;
    if (is_bounded && max->timeout_s > 0 && (timeout_s == 0 || timeout_s > max->timeout_s))
        timeout_s = max->timeout_s;
    request->policy->timeout_s = timeout_s;
    request->policy->output_bytes = max->output_bytes;
    request->audience.kind = AUDIENCE_E2B;
    request->discard_output = true;
    request->uncapped = !max->output_bytes_set;
}

json_t *e2b_run_policy(const char *sandbox_id, json_t *env, const char *cwd) {
    json_t *asked = json_pack("{s{ss}}", "env", "E2B_SANDBOX_ID", sandbox_id);
    if (env)
        json_object_update(json_object_get(asked, "env"), env);
    if (cwd) {
        cleanup_free char *path = e2b_path_from(SANDBOX_HOME, cwd);
        json_object_set_new(asked, "cwd", json_from_text(path));
    }
    return asked;
}
