/* Creating, finding, changing and ending sandboxes. An option that hutch cannot honour is refused,
 * never ignored, since it may be one that the program counts on for its safety. */
#include "base/alloc.h"
#include "base/clock.h"
#include "server/core/json_field.h"
#include "server/core/request.h"
#include "server/e2b/network.h"
#include "server/e2b/routes.h"
#include "server/http/await.h"
#include "server/http/reading.h"
#include "wire/places.h"

#define IDEMPOTENCY_FIELD "Idempotency-Key"
#define IDEMPOTENCY_KEY_MAX 255

/* The clients' defaults. Both stand for whatever the server's policy gives. */
static const char *const TEMPLATES[] = {"base", "code-interpreter-v1"};

static const Unoffered UNOFFERED[] = {
    {"autoPause", "pausing"},
    {"autoResume", "pausing"},
    {"pausedRetentionSeconds", "pausing"},
    {"mcp", "an MCP gateway inside a sandbox"},
    {"iam", "workload identities"},
    {"volumeMounts", "volumes"},
    {0},
};

static int read_template(const json_t *body, const char **template, Error *error) {
    const char *name = TEMPLATES[0];
    TRY(json_field_string(body, "templateID", &name, error));
    for (size_t i = 0; i < COUNT(TEMPLATES); i++) {
        *template = TEMPLATES[i];
        if (streq(name, *template))
            return 0;
    }
    return e2b_not_offered("templates",
                           "leave the name out, and the server's policy chooses the image", error);
}

static int read_timeout(const Call *call, double *seconds, Error *error) {
    const Config *config = call->service->config;
    *seconds = config->ttl_s;
    if (!json_is_object(call->json))
        return fail(error, EINVAL, "the body must be a JSON object");
    TRY(json_field_number(call->json, "timeout", 0, 1e18, seconds, error));
    if (*seconds > config->max_ttl_s)
        return fail(error, EINVAL, "the timeout is over the server's \"max_ttl_s\" of %g seconds",
                    config->max_ttl_s);
    /* To a box, 0 would mean no end. */
    *seconds = MAX(*seconds, 0.001);
    return 0;
}

static int read_policy(Reading *reading, const char *template, Error *error) {
    const json_t *body = reading->body;
    json_t *env = NULL;
    TRY(json_field_object(body, "envVars", &env, error));
    TRY(json_field_object(body, "network", &(json_t *){NULL}, error));
    reading->asked =
        json_pack("{ss s{ss ss} sO* sO*}", "cwd", SANDBOX_HOME, "env", "E2B_SANDBOX", "true",
                  "E2B_TEMPLATE_ID", template, "cpus", json_field_get(body, "cpuCount"),
                  "memory_mb", json_field_get(body, "memoryMB"));
    if (env)
        json_object_update(json_object_get(reading->asked, "env"), env);
    return 0;
}

static int read_creation(Reading *reading, Error *error) {
    const json_t *body = reading->body;
    const char *template = NULL;
    TRY(json_fields_check(body, "the body",
                          KEYS("templateID", "timeout", "metadata", "envVars", "cpuCount",
                               "memoryMB", "allow_internet_access", "network", "secure",
                               "autoPause", "autoPauseMemory", "autoResume",
                               "pausedRetentionSeconds", "mcp", "iam", "volumeMounts"),
                          error));
    TRY(e2b_check_unoffered(body, UNOFFERED, error));
    TRY(read_template(body, &template, error));
    return read_policy(reading, template, error);
}

static int read_spec(const Call *call, BoxSpec *spec, Error *error) {
    const json_t *body = call->json;
    if (strlen(http_get(&call->head, IDEMPOTENCY_FIELD) ?: "") > IDEMPOTENCY_KEY_MAX)
        return fail(error, EINVAL, "the idempotency key is over %d bytes", IDEMPOTENCY_KEY_MAX);
    TRY(read_timeout(call, &spec->ttl_s, error));
    TRY(request_metadata(body, &spec->metadata, error));
    return e2b_apply_network(call->service->config->ceiling, json_field_get(body, "network"), body,
                             spec->policy, error);
}

/* Answers a request that is being repeated with the sandbox that it made the first time. */
static bool reply_if_repeated(Call *call) {
    const char *key = http_get(&call->head, IDEMPOTENCY_FIELD);
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        const E2bSandbox *e2b = key && box->tenant == call->tenant ? e2b_sandbox_of(box) : NULL;
        if (e2b && e2b->idempotency_key && streq(e2b->idempotency_key, key)) {
            call_set_id(call, sandbox_id(box->sandbox));
            call_reply_json(call, 201, e2b_sandbox_keys_to_json(e2b));
            return true;
        }
    }
    return false;
}

static void note_network(E2bSandbox *e2b, const json_t *network, const json_t *body) {
    json_decref(e2b->network);
    json_decref(e2b->internet);
    e2b->network = e2b_network_to_json(network);
    charge_clear(&e2b->charge);
    charge_add(&e2b->charge, e2b->network ? cost_of_json(e2b->network) : 0);
    e2b->internet = json_incref(json_field_get(body, "allow_internet_access"));
}

static void reply_created(Call *call, Box *box) {
    const char *template = NULL;
    if (reply_if_repeated(call)) {
        box_end(box, "abandoned");
        return;
    }
    read_template(call->json, &template, NULL);
    E2bSandbox *e2b = e2b_sandbox_attach(box, template);
    e2b->idempotency_key = xstrdup(http_get(&call->head, IDEMPOTENCY_FIELD));
    note_network(e2b, json_field_get(call->json, "network"), call->json);
    call_reply_json(call, 201, e2b_sandbox_keys_to_json(e2b));
}

/* If not, no option changes anything, and a sandbox need not wait for the proxy. */
static bool has_network(const Ceiling *ceiling) {
    return ceiling->max->network.rule_count > 0;
}

static void create(Call *call, Box *none, RunRequest *request) {
    const Ceiling *ceiling = call->service->config->ceiling;
    BoxSpec spec = {.policy = policy_copy(request->policy),
                    .fixed_end = true,
                    .network_changes = has_network(ceiling)};
    Error error;
    if (read_spec(call, &spec, &error) < 0)
        e2b_fail(call, &error);
    else if (!reply_if_repeated(call))
        await_new_box(call, &spec, reply_created);
    policy_unref(spec.policy);
}

void e2b_create(Call *call) {
    static const RequestReader reader = {read_creation, create, e2b_fail};
    call_read_request(call, NULL, &reader);
}

/* The sandbox that the path names, or NULL once the call has been refused. */
static E2bSandbox *named_sandbox(Call *call) {
    E2bSandbox *e2b;
    Error error;
    if (e2b_sandbox_find(call->service, call->tenant, call->params[0], &e2b, &error) < 0) {
        e2b_fail(call, &error);
        return NULL;
    }
    call_set_id(call, call->params[0]);
    return e2b;
}

static int extend_life(const Call *call, Box *box, Error *error) {
    static const Unoffered resizing[] = {
        {"memoryMB", "resizing a sandbox"}, {"cpuCount", "resizing a sandbox"}, {0}};
    double seconds;
    TRY(read_timeout(call, &seconds, error));
    TRY(e2b_check_unoffered(call->json, resizing, error));
    if (clock_unix() + seconds > box->expires)
        box_set_ttl(box, seconds);
    return 0;
}

void e2b_connect(Call *call) {
    E2bSandbox *e2b = named_sandbox(call);
    Error error;
    if (e2b && extend_life(call, e2b->box, &error) < 0)
        e2b_fail(call, &error);
    else if (e2b)
        call_reply_json(call, 200, e2b_sandbox_keys_to_json(e2b));
}

void e2b_info(Call *call) {
    const E2bSandbox *e2b = named_sandbox(call);
    if (!e2b)
        return;
    json_t *info = e2b_sandbox_to_json(e2b);
    json_object_update_new(info, json_pack("{sO* sO*}", "network", e2b->network,
                                           "allowInternetAccess", e2b->internet));
    call_reply_json(call, 200, info);
}

static int set_timeout(const Call *call, E2bSandbox *e2b, Error *error) {
    double seconds;
    TRY(json_field_require(call->json, "timeout", error));
    TRY(read_timeout(call, &seconds, error));
    box_set_ttl(e2b->box, seconds);
    return 0;
}

static int set_network(const Call *call, E2bSandbox *e2b, Error *error) {
    const Ceiling *ceiling = call->service->config->ceiling;
    Sandbox *sandbox = e2b->box->sandbox;
    cleanup(policy_unref_p) Policy *policy = policy_copy(ceiling->policy);
    TRY(e2b_apply_network(ceiling, call->json, call->json, policy, error));
    TRY(charge_check(&e2b->charge, cost_of_json(call->json), error));
    if (has_network(ceiling))
        TRY(sandbox_set_network(sandbox, &policy->network, error));
    note_network(e2b, call->json, call->json);
    return 0;
}

static void change(Call *call, int (*apply)(const Call *call, E2bSandbox *e2b, Error *error)) {
    E2bSandbox *e2b = named_sandbox(call);
    Error error;
    if (e2b && apply(call, e2b, &error) < 0)
        e2b_fail(call, &error);
    else if (e2b)
        call_reply(call, 204, NULL, NULL, 0);
}

void e2b_set_timeout(Call *call) {
    change(call, set_timeout);
}

void e2b_set_network(Call *call) {
    change(call, set_network);
}

void e2b_kill(Call *call) {
    const E2bSandbox *e2b = named_sandbox(call);
    if (e2b)
        await_box_end(call, e2b->box);
}
