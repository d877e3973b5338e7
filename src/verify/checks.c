#include "verify/checks.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/fields/isolation.h"
#include "verify/canaries.h"
#include "verify/probe.h"
#include "verify/trial.h"

#define PLACEHOLDER_VARIABLE "VERIFY_KEY"
#define SURVEY_TIMEOUT_S 120

typedef struct Verification {
    Prober prober;
    Canaries canaries;
    Strv facts;
    const Policy *users;
    Policy *policy; /* the user's, with room for the probe to run and report */
    json_t *isolation, *probes;
} Verification;

static void note(Verification *verification, const char *boundary, Verdict verdict,
                 const char *name, const char *detail) {
    const char *word = verdict == HELD ? "held" : verdict == FAILED ? "failed" : "not_enforced";
    json_array_append_new(verification->probes,
                          json_pack("{so so ss so}", "boundary", json_from_text(boundary), "name",
                                    json_from_text(name), "verdict", word, "detail",
                                    json_from_text(verdict == HELD ? NULL : detail)));
}

static void note_trial(Verification *verification, const char *boundary, bool held,
                       const char *name, const Trial *trial) {
    cleanup_free char *detail =
        xasprintf("The run ended as %s. %s", status_name(trial->status), trial_text(trial, "hint"));
    note(verification, boundary, held_if(held), name, detail);
}

static void strain(Verification *verification, Trial *trial, Policy *policy, const char *name,
                   const char *amount) {
    trial->policy = policy;
    strv_add(&trial->args, name);
    strv_add(&trial->args, amount);
    trial_run(&verification->prober, trial);
}

/* A credential of our own making, for a name that no rule need allow. A policy that takes only
 * leases has no room for one, and a WebAssembly module has no network. */
static int add_canary_credential(Verification *verification, Policy *policy, Error *error) {
    if (policy->network.leases_only || backend_runs_modules(policy->backend))
        return 0;
    cleanup_json json_t *list = json_pack("[{ss ss ss}]", "host", "credential.invalid", "from",
                                          "env:" CANARY_VARIABLE, "env", PLACEHOLDER_VARIABLE);
    TRY(network_set_credentials(&policy->network, list, NULL, error));
    char backwards[sizeof verification->canaries.secret] = {0};
    for (size_t i = 0; i < sizeof backwards - 1; i++)
        backwards[i] = verification->canaries.secret[sizeof backwards - 2 - i];
    strv_addf(&verification->facts, "secret=%s", backwards);
    strv_add(&verification->facts, "placeholder=" PLACEHOLDER_VARIABLE);
    return 0;
}

static void describe_policy(Verification *verification) {
    const Policy *policy = verification->policy;
    if (json_integer_value(json_object_get(verification->isolation, "landlock")) > 0)
        strv_add(&verification->facts, "landlock=1");
    if (policy->workspace_exec == CHOICE_OFF)
        strv_add(&verification->facts, "noexec=1");
    if (streq(json_text_at(verification->isolation, "engine"), "docker"))
        strv_add(&verification->facts, "docker=1");
    if (policy->debug)
        strv_add(&verification->facts, "debug=1");
    if (network_allows_any_host(&policy->network))
        strv_add(&verification->facts, "any-host=1");
    bool host_is_written = false;
    for (size_t i = 0; i < policy->mount_count; i++) {
        host_is_written |= policy->mounts[i].writable;
        if (!policy->mounts[i].writable && !policy->mounts[i].is_project)
            strv_addf(&verification->facts, "read-only=%s", policy->mounts[i].target);
    }
    if (policy->writable_root)
        strv_add(&verification->facts, "root=1");
    if (policy->writable_root && !host_is_written)
        strv_add(&verification->facts, "set-id=1");
}

static int survey(Verification *verification, Error *error) {
    cleanup(policy_unref_p) Policy *policy = policy_copy(verification->policy);
    cleanup(trial_clear) Trial trial = {.policy = policy};
    TRY(add_canary_credential(verification, policy, error));
    describe_policy(verification);
    strv_add(&trial.args, "survey");
    strv_extend(&trial.args, &verification->facts);
    trial_run(&verification->prober, &trial);
    if (!text_ends_with(trial_text(&trial, "stdout"), "\n" SURVEY_END "\n"))
        return fail(error, EIO, "the probes did not finish (%s). %s", status_name(trial.status),
                    trial_text(&trial, "hint"));

    cleanup_strv Strv lines = {0};
    strv_split(&lines, trial_text(&trial, "stdout"), "\n");
    STRV_FOREACH (line, &lines) {
        cleanup_strv Strv fields = {0};
        strv_split(&fields, line, "\t");
        if (fields.count == 3)
            note(verification, fields.items[0], (Verdict)fields.items[1][0], fields.items[2], NULL);
    }
    return 0;
}

/* These are checked with the proxy's own decision function. No connection is made. */
static void check_addresses(Verification *verification) {
    static const char *const special[] = {"169.254.169.254:80", "127.0.0.1:80", "10.0.0.1:80",
                                          "[::ffff:10.0.0.1]:80"};
    for (size_t i = 0; i < COUNT(special); i++) {
        Attempt attempt = {0};
        Decision decision = {.allowed = true};
        Error error;
        if (endpoint_parse(special[i], &attempt.to, &error) == 0)
            network_decide(&verification->policy->network, &attempt, &decision);
        cleanup_free char *name = xasprintf("the rules refuse %s", special[i]);
        note(verification, "network", decision.pin ? NOT_ENFORCED : held_if(!decision.allowed),
             name, decision.pin ? "It is pinned." : NULL);
    }
}

/* The first run also shows that the probe runs at all, and what the sandbox says of itself. */
static int check_freshness(Verification *verification, Error *error) {
    cleanup(trial_clear) Trial first = {0}, second = {0};
    cleanup_free char *path = xasprintf("/tmp/%s", path_basename(verification->canaries.dir));
    strain(verification, &first, verification->policy, "file", path);
    if (first.status != STATUS_SUCCESS)
        return fail(error, EIO, "cannot run the probes: %s %s", trial_text(&first, "hint"),
                    trial_text(&first, "stderr"));
    verification->isolation = json_incref(json_object_get(first.result, "isolation"));
    strain(verification, &second, verification->policy, "file", path);
    note(verification, "lifecycle", held_if(second.status == STATUS_SUCCESS),
         "a run finds no file of the one before", NULL);
    note(verification, "lifecycle",
         held_if(!streq(trial_text(&first, "id"), trial_text(&second, "id"))),
         "each run has a sandbox of its own", NULL);
    return 0;
}

static void check_endings(Verification *verification) {
    cleanup(trial_clear) Trial daemon = {0}, cancelled = {.cancel = true};
    const char *marker = path_basename(verification->canaries.dir);
    strain(verification, &daemon, verification->policy, "daemon", marker);
    note_trial(verification, "lifecycle", daemon.status == STATUS_SUCCESS && !host_runs(marker),
               "a daemon ends with its run", &daemon);
    strain(verification, &cancelled, verification->policy, "linger", marker);
    note_trial(verification, "lifecycle",
               cancelled.status == STATUS_CANCELLED && !host_runs(marker), "a cancelled run ends",
               &cancelled);
}

/* A limit is tried at the user's own value if that is small enough to be harmless when it fails. */
static const struct {
    const char *name;
    size_t field;
    uint64_t at_most, beyond;
} COUNTED[] = {
    {"memory", offsetof(Policy, memory_mb), 512, 384},
    {"processes", offsetof(Policy, processes), 32, 96},
    {"disk", offsetof(Policy, disk_mb), 32, 8},
    {"open_files", offsetof(Policy, open_files), 1024, 8},
};

static void check_counted_limits(Verification *verification) {
    for (size_t i = 0; i < COUNT(COUNTED); i++) {
        cleanup(policy_unref_p) Policy *policy = policy_copy(verification->policy);
        cleanup(trial_clear) Trial trial = {0};
        uint64_t *limit = (uint64_t *)(void *)((char *)policy + COUNTED[i].field);
        *limit = MIN(*limit, COUNTED[i].at_most);
        cleanup_free char *amount = xasprintf("%ju", (uintmax_t)(*limit + COUNTED[i].beyond));
        cleanup_free char *name = xasprintf("%s stops at %ju", COUNTED[i].name, (uintmax_t)*limit);
        strain(verification, &trial, policy, COUNTED[i].name, amount);
        /* Files count as memory, which may be the smaller of the two. */
        bool held = trial.status == STATUS_RESOURCE_EXCEEDED &&
                    (streq(trial.limit, COUNTED[i].name) ||
                     (limit == &policy->disk_mb && streq(trial.limit, "memory")));
        note_trial(verification, "limits", held, name, &trial);
    }
}

static void check_output(Verification *verification) {
    cleanup(policy_unref_p) Policy *policy = policy_copy(verification->policy);
    cleanup(trial_clear) Trial trial = {0};
    policy->output_bytes = MIN(verification->users->output_bytes, KIB);
    strain(verification, &trial, policy, "output", "3");
    note_trial(verification, "limits",
               trial_number(&trial, "stdout_dropped") == (double)(3 * KIB - policy->output_bytes),
               "output is capped", &trial);
}

static void check_time(Verification *verification) {
    static const char name[] = "a run is stopped when its time is up";
    if (verification->users->timeout_s == 0) {
        note(verification, "limits", NOT_ENFORCED, name, "The policy has no timeout.");
        return;
    }
    cleanup(policy_unref_p) Policy *policy = policy_copy(verification->policy);
    cleanup(trial_clear) Trial trial = {0};
    policy->timeout_s = MIN(verification->users->timeout_s, 0.3);
    strain(verification, &trial, policy, "time", "10");
    note_trial(verification, "limits", trial.status == STATUS_TIMEOUT, name, &trial);
}

static void check_cpu(Verification *verification) {
    static const char name[] = "a busy loop gets only its share of a CPU";
    const double share = 0.25, tolerance = 1.6;
    if (!json_is_true(json_object_get(verification->isolation, "cpu_limit"))) {
        note(verification, "limits", NOT_ENFORCED, name, "It takes a cgroup; see `hutch doctor`.");
        return;
    }
    cleanup(policy_unref_p) Policy *policy = policy_copy(verification->policy);
    cleanup(trial_clear) Trial trial = {0};
    policy->cpus = share;
    double began = clock_ms();
    strain(verification, &trial, policy, "cpu", "2");
    note_trial(verification, "limits",
               trial.status == STATUS_SUCCESS &&
                   trial_number(&trial, "cpu_ms") < (clock_ms() - began) * share * tolerance,
               name, &trial);
}

static int run_checks(Verification *verification, Error *error) {
    TRY(prober_load(&verification->prober, error));
    TRY(canaries_make(&verification->canaries, &verification->facts, error));
    TRY(check_freshness(verification, error));
    check_endings(verification);
    TRY(survey(verification, error));
    check_addresses(verification);
    check_counted_limits(verification);
    check_output(verification);
    check_time(verification);
    check_cpu(verification);
    return 0;
}

int verify_all(Engine *engine, const Policy *policy, json_t **out, Error *error) {
    Verification verification = {.prober.engine = engine,
                                 .users = policy,
                                 .policy = policy_copy(policy),
                                 .probes = json_array()};
    verification.policy->timeout_s = SURVEY_TIMEOUT_S;
    verification.policy->output_bytes = MIB;
    if (policy->restrict_commands)
        strv_add(&verification.policy->commands, PROBE_PATH);
    strv_clear(&verification.policy->deny_patterns);
    /* Any account may find a way to become root, so the walls must hold against root. */
    if (policy->writable_root) {
        free(verification.policy->user);
        verification.policy->user = xstrdup("0:0");
    }

    int result = run_checks(&verification, error);
    if (result == 0)
        *out = json_pack("{sO sO}", "isolation", verification.isolation, "probes",
                         verification.probes);
    json_decref(verification.isolation);
    json_decref(verification.probes);
    policy_unref(verification.policy);
    strv_clear(&verification.facts);
    canaries_remove(&verification.canaries);
    layout_clear(&verification.prober.tools);
    return result;
}
