#include "server/e2b/sandbox.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "wire/places.h"

/* The clients decide by this which of their features to use. */
#define ENVD_VERSION "0.6.4"
/* A client that lacks E2B_SANDBOX_URL, or is asked for a port's address, builds one from this. With
 * none given it would send the code and the tokens to E2B's own servers. */
#define DOMAIN "hutch.invalid"

static void e2b_sandbox_free(void *extension) {
    E2bSandbox *e2b = extension;
    watchers_free(e2b);
    free(e2b->idempotency_key);
    json_decref(e2b->network);
    json_decref(e2b->internet);
    charge_clear(&e2b->charge);
    free(e2b);
}

E2bSandbox *e2b_sandbox_attach(Box *box, const char *template) {
    E2bSandbox *e2b = box->extension = NEW(E2bSandbox);
    box->extension_free = e2b_sandbox_free;
    e2b->box = box;
    e2b->template = template;
    e2b->charge = (Charge){&box->tenant->budget, .lasts = true};
    random_hex(e2b->access_token, sizeof e2b->access_token);
    random_hex(e2b->traffic_token, sizeof e2b->traffic_token);
    return e2b;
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

E2bSandbox *e2b_sandbox_for(Call *call) {
    E2bSandbox *e2b;
    Error error;
    if (e2b_sandbox_find(call->service, call->tenant, call->id, &e2b, &error) == 0)
        return e2b;
    e2b_fail(call, &error);
    return NULL;
}

static json_t *describe(const E2bSandbox *e2b) {
    const Sandbox *sandbox = e2b->box->sandbox;
    const Policy *policy = sandbox_policy(sandbox);
    return json_pack("{ss ss ss ss ss ss sI sI}", "sandboxID", sandbox_id(sandbox), "clientID",
                     "hutch", "templateID", e2b->template, "alias", e2b->template, "envdVersion",
                     ENVD_VERSION, "domain", DOMAIN, "cpuCount", (json_int_t)MAX(policy->cpus, 1),
                     "memoryMB", (json_int_t)policy->memory_mb);
}

json_t *e2b_sandbox_to_json(const E2bSandbox *e2b) {
    const Box *box = e2b->box;
    char started[TIMESTAMP_SIZE], ends[TIMESTAMP_SIZE];
    json_t *info = describe(e2b);
    json_object_update_new(
        info, json_pack("{ss ss ss sI sO s{ss sb}}", "state", "running", "startedAt",
                        timestamp_format(box->created, started), "endAt",
                        timestamp_format(box->expires, ends), "diskSizeMB",
                        (json_int_t)sandbox_policy(box->sandbox)->disk_mb, "metadata",
                        box->metadata, "lifecycle", "onTimeout", "kill", "autoResume", false));
    /* The Python client cannot read the rest without these. */
    json_object_set_new(info, "pausedRetentionSeconds", json_null());
    json_object_set_new(info, "expiresAt", json_null());
    return info;
}

json_t *e2b_sandbox_keys_to_json(const E2bSandbox *e2b) {
    json_t *keys = describe(e2b);
    json_object_set_new(keys, "envdAccessToken", json_string(e2b->access_token));
    json_object_set_new(keys, "trafficAccessToken", json_string(e2b->traffic_token));
    return keys;
}

char *e2b_sandbox_path(const char *given) {
    const char *in_home = streq(given, "~") ? "" : text_after(given, "~/");
    cleanup_free char *joined =
        in_home ? xasprintf(SANDBOX_HOME "/%s", in_home) : path_join(SANDBOX_HOME, given);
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
        cleanup_free char *path = e2b_sandbox_path(cwd);
        json_object_set_new(asked, "cwd", json_from_text(path));
    }
    return asked;
}
