/* Creating a sandbox. An option that hutch cannot honour is refused, never ignored, since it may be
 * one that the program counts on for its safety. */
#include "backend/level.h"
#include "base/alloc.h"
#include "server/core/json_field.h"
#include "server/e2b/account.h"
#include "server/e2b/control/pending.h"
#include "server/e2b/control/routes.h"
#include "server/e2b/lifecycle.h"
#include "server/e2b/templates/catalog.h"
#include "server/http/reading.h"
#include "wire/places.h"

#define IDEMPOTENCY_FIELD "Idempotency-Key"
#define IDEMPOTENCY_KEY_MAX 255
/* The reader, which may be on a worker, leaves its results in the body under keys that no client
 * may send. */
#define ASKED_KEY "(asked)"
#define NOTES_KEY "(notes)"

static const Unoffered UNOFFERED[] = {
    {"iam", "workload identities"},
    {"volumeMounts", "volumes"},
    {0},
};

/* A template's sizes are wishes, since its client fills them in unasked. */
static void start_from_build(Reading *reading, const json_t *build, json_t *notes) {
    const Policy *max = reading->service->config->ceiling->max;
    double cpus = json_number_value(json_object_get(build, "cpus"));
    uint64_t memory_mb = (uint64_t)json_integer_value(json_object_get(build, "memory_mb"));
    json_object_update_new(reading->asked, json_pack("{sb ss}", "writable_root", true, "image",
                                                     json_text_at(build, "image")));
    if (cpus > 0)
        json_object_set_new(reading->asked, "cpus", json_real(MIN(cpus, max->cpus ?: cpus)));
    if (memory_mb > 0)
        json_object_set_new(reading->asked, "memory_mb",
                            json_integer((json_int_t)MIN(memory_mb, max->memory_mb)));
    e2b_copy_settings(notes, build);
}

/* Its network is the new request's to choose. */
static void start_from_snapshot(Reading *reading, json_t *notes) {
    const json_t *record = reading->request.from->record;
    json_object_update_new(reading->asked, json_deep_copy(json_object_get(record, "policy")));
    json_object_del(reading->asked, "network");
    e2b_copy_settings(notes, json_object_get(record, "e2b"));
}

static int read_template(Reading *reading, json_t *notes, Error *error) {
    const char *name = DEFAULT_TEMPLATE;
    cleanup_json json_t *build = NULL;
    TRY(json_field_string(reading->body, "templateID", &name, error));
    int found = template_find_build(reading->tenant, name, &build, error);
    TRY(found == -ENOENT ? 0 : found);
    if (found < 0 && e2b_open_snapshot(reading->tenant, name, &reading->request.from, NULL) < 0)
        return fail(error, ENOENT, "there is no template or snapshot \"%.200s\"", name);
    if (build)
        start_from_build(reading, build, notes);
    else if (reading->request.from)
        start_from_snapshot(reading, notes);
    cleanup_free char *bare = template_bare_name(name);
    json_object_set_new(notes, "template", json_from_text(bare));
    return 0;
}

static int read_lifecycle(const json_t *body, json_t *notes, Error *error) {
    bool pauses = false, keeps_memory = true, resumes = false;
    json_t *auto_resume = NULL;
    TRY(json_field_bool(body, "autoPause", &pauses, error));
    TRY(json_field_bool(body, "autoPauseMemory", &keeps_memory, error));
    TRY(json_field_object(body, "autoResume", &auto_resume, error));
    TRY(json_field_bool(auto_resume, "enabled", &resumes, error));
    json_object_update_new(notes, json_pack("{sb sb sb}", "auto_pause", pauses, "auto_pause_memory",
                                            keeps_memory, "auto_resume", resumes));
    return e2b_read_retention(body, notes, error);
}

static int read_policy(Reading *reading, const json_t *notes, Error *error) {
    const json_t *body = reading->body;
    json_t *asked = reading->asked, *given = NULL;
    TRY(json_field_object(body, "envVars", &given, error));
    json_t *env = json_object();
    json_object_update(env, json_object_get(asked, "env"));
    json_object_update_new(env, json_pack("{ss sO}", "E2B_SANDBOX", "true", "E2B_TEMPLATE_ID",
                                          json_object_get(notes, "template")));
    json_object_update(env, given);
    const char *workdir = json_string_value(json_object_get(notes, "workdir"));
    json_object_update_new(asked, json_pack("{ss so sO* sO*}", "cwd", workdir ?: SANDBOX_HOME,
                                            "env", env, "cpus", json_field_get(body, "cpuCount"),
                                            "memory_mb", json_field_get(body, "memoryMB")));
    /* Code cells run as the sandbox's own account, which in E2B is root whatever the template's. */
    bool writable_root = json_is_true(json_object_get(asked, "writable_root")) ||
                         reading->service->config->ceiling->policy->writable_root;
    if (!reading->request.from && e2b_offers_accounts(reading->service, writable_root))
        json_object_set_new(asked, "user", json_string("root"));
    return 0;
}

/* The client starts an `mcp` gateway itself, in a template that has one. */
static int read_creation(Reading *reading, Error *error) {
    json_t *body = reading->body;
    TRY(json_fields_check(body, "the body",
                          KEYS("templateID", "timeout", "metadata", "envVars", "cpuCount",
                               "memoryMB", "allow_internet_access", "network", "secure",
                               "autoPause", "autoPauseMemory", "autoResume",
                               "pausedRetentionSeconds", "mcp", "iam", "volumeMounts"),
                          error));
    TRY(e2b_check_unoffered(body, UNOFFERED, error));
    TRY(json_field_object(body, "network", &(json_t *){NULL}, error));
    json_t *notes = json_pack("{si sO* sO*}", "version", E2B_NOTES_FORMAT, "network",
                              json_field_get(body, "network"), "allow_internet_access",
                              json_field_get(body, "allow_internet_access"));
    json_object_set_new(body, NOTES_KEY, notes);
    json_object_set(body, ASKED_KEY, reading->asked = json_object());
    TRY(read_lifecycle(body, notes, error));
    TRY(read_template(reading, notes, error));
    return read_policy(reading, notes, error);
}

static int read_spec(const Call *call, BoxSpec *spec, double *timeout_s, Error *error) {
    if (strlen(http_get(&call->head, IDEMPOTENCY_FIELD) ?: "") > IDEMPOTENCY_KEY_MAX)
        return fail(error, EINVAL, "the idempotency key is over %d bytes", IDEMPOTENCY_KEY_MAX);
    TRY(e2b_read_timeout(call, timeout_s, error));
    TRY(request_metadata(call->json, &spec->metadata, error));
    TRY(request_snapshot_packages(call->service, spec->from, &spec->packages, error));
    json_object_set_new(spec->notes, "timeout_s", json_real(*timeout_s));
    TRY(e2b_adapt_spec(call->service, spec, error));
    return spec->pauses_on_expiry ? level_check_snapshots(spec->policy, error) : 0;
}

/* Answers a request that is being repeated with the sandbox that it made the first time. */
static bool reply_if_repeated(Call *call) {
    const char *key = http_get(&call->head, IDEMPOTENCY_FIELD);
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        const E2bSandbox *e2b = key && box->tenant == call->tenant ? e2b_sandbox_of(box) : NULL;
        if (e2b && e2b->idempotency_key && streq(e2b->idempotency_key, key)) {
            call_set_id(call, sandbox_id(box->sandbox));
            call_reply_json(call, 201, e2b_keys_to_json(call, e2b));
            return true;
        }
    }
    return false;
}

static void reply_created(Pending *pending) {
    Call *call = pending->call;
    E2bSandbox *e2b = e2b_sandbox_of(pending->boxes[0]);
    if (reply_if_repeated(call)) {
        box_end(e2b->box, "abandoned");
        return;
    }
    e2b->idempotency_key = xstrdup(http_get(&call->head, IDEMPOTENCY_FIELD));
    e2b_set_life(e2b, pending->timeout_s);
    call_reply_json(call, 201, e2b_keys_to_json(call, e2b));
}

static int start(Call *call, BoxSpec *spec, Error *error) {
    double timeout_s;
    Box *box;
    TRY(read_spec(call, spec, &timeout_s, error));
    if (reply_if_repeated(call))
        return 0;
    TRY(box_create(call->service, call->tenant, spec, &box, error));
    call_set_id(call, sandbox_id(box->sandbox));
    Pending *pending = pending_new(call, reply_created);
    pending->timeout_s = timeout_s;
    pending_await_box(pending, box);
    return 0;
}

static void create(Call *call, Box *none, RunRequest *request) {
    BoxSpec spec = {.policy = policy_ref(request->policy),
                    .asked = json_object_get(call->json, ASKED_KEY),
                    .notes = json_object_get(call->json, NOTES_KEY),
                    .from = request->from};
    Error error;
    if (start(call, &spec, &error) < 0)
        e2b_fail(call, &error);
    policy_unref(spec.policy);
    strv_clear(&spec.packages);
}

void e2b_create(Call *call) {
    static const RequestReader reader = {read_creation, create, e2b_fail};
    call_read_request(call, NULL, &reader);
}
