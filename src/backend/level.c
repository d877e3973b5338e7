#include "backend/level.h"

#define HOUR_S 3600

typedef struct LevelSubject {
    const Policy *policy;
    bool long_lived;
} LevelSubject;

static bool allows_any_host(const LevelSubject *subject) {
    return network_allows_any_host(&subject->policy->network);
}

/* A long-lived sandbox has the TTL that its server gives it instead. */
static bool never_ends(const LevelSubject *subject) {
    return !subject->long_lived && subject->policy->timeout_s == 0;
}

static bool has_writable_mount(const LevelSubject *subject) {
    bool writable = false;
    for (size_t i = 0; i < subject->policy->mount_count; i++)
        writable |= subject->policy->mounts[i].writable;
    return writable;
}

static bool outlasts_an_hour(const LevelSubject *subject) {
    return subject->policy->timeout_s > HOUR_S;
}

static bool has_device(const LevelSubject *subject) {
    return subject->policy->devices.count > 0;
}

static bool has_mount(const LevelSubject *subject) {
    return subject->policy->mount_count > 0;
}

static bool has_lasting_secret(const LevelSubject *subject) {
    return network_unleased_credential(&subject->policy->network) != NULL;
}

static bool is_long_lived(const LevelSubject *subject) {
    return subject->long_lived;
}

static const struct Prohibition {
    Level from;
    bool (*applies)(const LevelSubject *subject);
    const char *refusal;
} PROHIBITIONS[] = {
    {LEVEL_MEDIUM, allows_any_host, "does not allow * in network.allow; name the hosts"},
    {LEVEL_MEDIUM, never_ends, "needs a run to end; set --timeout (timeout_s)"},
    {LEVEL_HIGH, has_writable_mount,
     "allows only read-only mounts; drop :rw, and take results out with --out"},
    {LEVEL_HIGH, outlasts_an_hour, "allows an hour at most; lower --timeout (timeout_s)"},
    {LEVEL_HIGH, has_device, "allows no devices, whose drivers are part of the host's kernel"},
    {LEVEL_CRITICAL, has_mount, "allows no mounts; copy files in with --file"},
    {LEVEL_CRITICAL, has_lasting_secret,
     "allows only leased secrets; take each credential from vault:PATH#FIELD"},
    {LEVEL_CRITICAL, is_long_lived,
     "allows one run to a sandbox, so none is long-lived; use `hutch run` or POST /v1/run"},
};

static const struct {
    Wall wall;
    const char *needs;
} WALLS[] = {
    [LEVEL_MEDIUM] = {WALL_SHARED, "cgroup limits"},
    [LEVEL_HIGH] = {WALL_USER_KERNEL, "gVisor, WebAssembly or a virtual machine on KVM"},
    [LEVEL_CRITICAL] = {WALL_KVM, "a virtual machine on KVM"},
};

static Wall wall_of(const Policy *policy, const Backend *backend) {
    return backend->wall ? backend->wall(policy) : WALL_SHARED;
}

const char *level_needs(Level level) {
    return WALLS[level].needs;
}

/* One that falls short only under this policy, as a microVM that may be emulated does, is tried all
 * the same, so that the refusal says why. */
bool level_could_use(const Policy *policy, const Backend *backend) {
    return MAX(backend->best_wall, wall_of(policy, backend)) >= WALLS[policy->level].wall;
}

int level_check_snapshots(const Policy *policy, Error *error) {
    return policy->level >= LEVEL_CRITICAL ? fail_as(error, ERROR_DENIED,
                                                     "level critical keeps no state, so it neither "
                                                     "saves a snapshot nor starts from one")
                                           : 0;
}

int level_check_policy(const Policy *policy, bool long_lived, Error *error) {
    const LevelSubject subject = {policy, long_lived};
    for (const struct Prohibition *rule = PROHIBITIONS; rule < PROHIBITIONS + COUNT(PROHIBITIONS);
         rule++)
        if (policy->level >= rule->from && rule->applies(&subject))
            return fail_as(error, ERROR_DENIED, "level %s %s", level_name(policy->level),
                           rule->refusal);
    return 0;
}

static int check_cgroups(const Policy *policy, const LimiterInfo *limits, Error *error) {
    if (policy->level < LEVEL_MEDIUM || (!streq(limits->name, "watchdog") && limits->limits_cpu))
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "level %s needs cgroup limits on memory, processes and CPU: %s",
                   level_name(policy->level), limits->advice ?: "see `hutch doctor`");
}

int level_check_backend(const Policy *policy, const Backend *backend, const Limiter *limiter,
                        Error *error) {
    if (wall_of(policy, backend) < WALLS[policy->level].wall)
        return fail_as(error, ERROR_DENIED,
                       "level %s needs %s, which the %s backend does not give here; `hutch doctor` "
                       "lists the backends, and without --backend the level picks one",
                       level_name(policy->level), WALLS[policy->level].needs, backend->name);
    return backend->own_cgroups ? 0 : check_cgroups(policy, limiter_info(limiter), error);
}

int level_check_applied(const Policy *policy, const LimiterInfo *limits, const Confinement *guest,
                        Error *error) {
    if (policy->level >= LEVEL_MEDIUM && !guest->seccomp)
        return fail_as(error, ERROR_DENIED,
                       "level %s needs seccomp, which the sandbox's kernel did not apply",
                       level_name(policy->level));
    return check_cgroups(policy, limits, error);
}

unsigned level_lifetime_s(const Policy *policy) {
    return policy->level >= LEVEL_HIGH ? HOUR_S : 0;
}
