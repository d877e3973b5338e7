/* A pool keeps `target` sandboxes ready or starting. Each miss raises the target and each sandbox
 * that expires unused lowers it, between min and max. A run takes the oldest, even if that is still
 * starting, since it is further along than a cold start would be. */
#include "pool/pool.h"

#include "backend/backend.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "pool/demand.h"
#include "pool/fit.h"
#include "pool/imports.h"
#include "pool/preload.h"
#include "pool/rotation.h"
#include "pool/saved_python.h"

/* Making the next sandbox would slow the run that took the last, and most runs are over by then. */
#define REFILL_DELAY_MS 8
#define FIRST_BACKOFF_MS 50.0
#define BACKOFF_MAX_MS 30000.0
#define SAVER_PATIENCE_MS 200
/* Failures in a row after which forking that has never worked is given up, or the operator told. */
#define FAILURES_TO_ACT 2
#define UNASKED_SIZE_MAX 4
#define UNASKED_IDLE_S 60

typedef struct Pool {
    PoolSettings settings;
    Runtime runtime;
    WarmSpec spec;
    Rotation *rotation; /* NULL unless it forks */
    bool has_filled;
    Warm **waiting; /* oldest first */
    size_t count;
    PoolStats stats;
    unsigned failures_in_a_row;
    bool off;
    bool follows_demand; /* it is closed once it has shrunk to nothing */
    struct event *timer;
    void (*notice)(const char *text);
} Pool;

typedef struct Pools {
    SandboxSupplier supplier; /* first, so that the engine's is the Pools */
    Engine *engine;
    Policy *base;
    Pool items[2 * POOLS_MAX]; /* one with no policy is closed */
    size_t configured, by_demand, count;
    Demand demand;
} Pools;

static printf_like(2, 3) void tell(const Pool *pool, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *rest = xvasprintf(format, args);
    va_end(args);
    cleanup_free char *text = xasprintf("the %s pool %s", pool->settings.language->name, rest);
    if (pool->notice)
        pool->notice(text);
}

static void refill_in(Pool *pool, double ms) {
    if (!event_pending(pool->timer, EV_TIMEOUT, NULL))
        timer_set(pool->timer, ms);
}

static Warm *remove_at(Pool *pool, size_t index) {
    Warm *warm = pool->waiting[index];
    memmove(&pool->waiting[index], &pool->waiting[index + 1],
            (--pool->count - index) * sizeof *pool->waiting);
    return warm;
}

/* Whether its interpreters are to be copies of one, which has yet to be shown to work. */
static bool is_untried(const Pool *pool) {
    return (pool->rotation || pool->spec.is_saved) && !pool->has_filled;
}

static void on_failure(void *arg, const Error *why) {
    Pool *pool = arg;
    /* Another is just saving the Python that it needs. */
    if (why->code == EINPROGRESS) {
        timer_set(pool->timer, SAVER_PATIENCE_MS);
        return;
    }
    pool->stats.failures++;
    if (++pool->failures_in_a_row == FAILURES_TO_ACT && is_untried(pool) &&
        !(pool->follows_demand && pool->spec.is_saved)) {
        tell(pool, "cannot fork here, so it starts interpreters ahead instead: %s", why->message);
        rotation_free(TAKE(pool->rotation));
        pool->spec.is_saved = false;
        pool->failures_in_a_row = 0;
    } else if (pool->failures_in_a_row == FAILURES_TO_ACT) {
        tell(pool, "cannot fill, so runs start cold while it keeps trying: %s", why->message);
    }
    double backoff = FIRST_BACKOFF_MS * (1U << MIN(pool->failures_in_a_row, 16)) / 2;
    timer_set(pool->timer, MIN(backoff, BACKOFF_MAX_MS));
}

static void on_warm_ready(void *arg, Warm *warm) {
    Pool *pool = arg;
    pool->has_filled = true;
    pool->failures_in_a_row = 0;
    refill_in(pool, 0);
}

static void on_warm_useless(void *arg, Warm *warm, const Error *why) {
    Pool *pool = arg;
    size_t index = 0;
    while (pool->waiting[index] != warm)
        index++;
    if (why) {
        on_failure(pool, why);
    } else {
        pool->stats.expired++;
        pool->stats.target -= pool->stats.target > pool->settings.min;
        refill_in(pool, 0);
    }
    warm_free(remove_at(pool, index));
}

/* Adds one, unless there is no template to fork just now. */
static bool add_one(Pool *pool) {
    static const WarmHandler handler = {on_warm_ready, on_warm_useless};
    WarmSpec spec = pool->spec;
    Warm *warm;
    Error error;
    if (pool->rotation && !(spec.template = rotation_use(pool->rotation)))
        return false;
    if (warm_new(&spec, &handler, pool, &warm, &error) < 0) {
        on_failure(pool, &error);
        return false;
    }
    *APPEND(pool->waiting, pool->count) = warm;
    return true;
}

static unsigned count_ready(const Pool *pool) {
    unsigned ready = 0;
    for (size_t i = 0; i < pool->count; i++)
        ready += warm_is_ready(pool->waiting[i]);
    return ready;
}

static void close_pool(Pool *pool) {
    while (pool->count > 0)
        warm_free(pool->waiting[--pool->count]);
    free(pool->waiting);
    rotation_free(pool->rotation);
    event_drop(&pool->timer);
    runtime_clear(&pool->runtime);
    const Language *language = pool->settings.language;
    pool_settings_clear(&pool->settings);
    *pool = (Pool){.settings.language = language, .off = true};
}

/* One at each turn of the loop, and while it is in doubt whether any will work, one at a time. */
static void on_refill(evutil_socket_t fd, short what, void *arg) {
    Pool *pool = arg;
    Error error;
    if (pool->follows_demand &&
        (pool->stats.target + pool->count == 0 || pool->failures_in_a_row > FAILURES_TO_ACT)) {
        close_pool(pool);
        return;
    }
    if (pool->rotation && rotation_tend(pool->rotation, &error) < 0) {
        on_failure(pool, &error);
        return;
    }
    bool untried = is_untried(pool);
    if ((untried || pool->failures_in_a_row > 0) && pool->count > count_ready(pool))
        return;
    if (pool->count < MAX(pool->stats.target, untried) && add_one(pool))
        refill_in(pool, 0);
}

static void on_template_ready(void *arg) {
    refill_in(arg, 0);
}

static Warm *take_from(Pool *pool) {
    size_t index = 0;
    while (index < pool->count && !warm_is_ready(pool->waiting[index]))
        index++;
    refill_in(pool, REFILL_DELAY_MS);
    if (index < pool->count) {
        pool->stats.hits++;
        return remove_at(pool, index);
    }
    pool->stats.misses++;
    pool->stats.target += pool->stats.target < pool->settings.max;
    if (pool->settings.long_lived || pool->failures_in_a_row > 0 || is_untried(pool))
        return NULL;
    if (pool->rotation && rotation_kill_if_stopped(pool->rotation))
        return NULL;
    /* Even made to order, a fork is far quicker than a cold start. */
    if (pool->count == 0 && !(pool->rotation && add_one(pool)))
        return NULL;
    return remove_at(pool, 0);
}

static bool may_fork(const Pool *pool, const Engine *engine) {
    const PoolSettings *settings = &pool->settings;
    const Network *network = &settings->policy->network;
    const Backend *backend = NULL;
    /* Those modules may be a request's choice, and a template would import them unconfined. */
    if (settings->policy->warm)
        return false;
    /* Landlock hides a fork's processes from hutch-init, which must see who traces whom. */
    if (settings->policy->debug)
        return false;
    /* A fork would not have the filter that goes with a disk. */
    if (settings->policy->on_disk || settings->long_lived)
        return false;
    if (!settings->fork || settings->policy->own_hash_seed || settings->policy->image ||
        !pool_starts_interpreter(settings) || !language_is_python(settings->language) ||
        backend_choose(settings->policy, engine->limiter, false, &backend, &(Error){0}) < 0 ||
        !backend->takes_forks)
        return false;
    if (settings->preload.count == 0 || (!network_inspects(network) && !network->ca_file))
        return true;
    tell(pool, "cannot fork, so it starts interpreters ahead instead: a preloaded module may read "
               "the certificates to trust, and those are each sandbox's own");
    return false;
}

/* A pool that nobody asked for is no reason to refuse to start. */
static int open_pool(Engine *engine, Pool *pool, bool by_default, Error *error) {
    static const RotationHandler handler = {on_template_ready, on_failure};
    const PoolSettings *settings = &pool->settings;
    const char *obstacle = pool_obstacle(settings);
    int found =
        runtime_for_language(settings->language, NULL, settings->policy, &pool->runtime, error);
    if (found < 0 && !by_default)
        return found;
    pool->off = found < 0 || obstacle;
    if (pool->off) {
        tell(pool, "is off: %s", obstacle ?: error->message);
        return 0;
    }
    pool->spec = (WarmSpec){engine,
                            settings->policy,
                            &pool->runtime,
                            &settings->preload,
                            pool_starts_interpreter(settings),
                            .env = &settings->policy->env,
                            .long_lived = settings->long_lived,
                            .network_changes = settings->network_changes,
                            .idle_ms = settings->idle_ttl_s * 1000};
    pool->rotation = may_fork(pool, engine) ? rotation_new(&pool->spec, &handler, pool) : NULL;
    pool->spec.is_saved = settings->fork && settings->policy->warm && !settings->long_lived &&
                          language_is_python(settings->language) &&
                          !saved_python_obstacle(engine, settings->policy);
    pool->stats.target = MAX(settings->min, pool->follows_demand);
    pool->timer = timer_new(engine->base, on_refill, pool);
    refill_in(pool, 0);
    return 0;
}

/* What costs little while it waits, asks nobody for a secret, and runs nothing that a request has
 * made: that would be outside its token's quota and the audit log. */
static bool may_go_unasked(const Pools *pools, const PoolSettings *settings) {
    const Policy *policy = settings->policy;
    const Backend *backend;
    STRV_FOREACH (assignment, &policy->env)
        if (!strv_contains(&pools->base->env, assignment) &&
            variable_is_read_early(assignment, &settings->preload))
            return false;
    return !pool_obstacle(settings) && policy->network.credential_count == 0 &&
           !text_after(policy->image ?: "", BUILT_IMAGE_PREFIX) &&
           (settings->preload.count == 0 || !saved_python_obstacle(pools->engine, policy)) &&
           backend_choose(policy, pools->engine->limiter, false, &backend, &(Error){0}) == 0 &&
           backend->takes_forks;
}

/* Takes `settings`, of which the caller has filled in what it is for. */
static void open_unasked(Pools *pools, PoolSettings *settings) {
    Pool *pool = pools->items + pools->configured;
    while (pool < pools->items + pools->count && pool->settings.policy)
        pool++;
    if (pool == pools->items + pools->configured + pools->by_demand)
        return;
    pools->count = MAX(pools->count, (size_t)(pool - pools->items) + 1);
    *pool = (Pool){*settings, .follows_demand = true};
    *settings = (PoolSettings){0};
    pool->settings.fork = true;
    pool->settings.max = UNASKED_SIZE_MAX;
    pool->settings.idle_ttl_s = UNASKED_IDLE_S;
    if (open_pool(pools->engine, pool, true, &(Error){0}) < 0 || pool->off)
        close_pool(pool);
}

/* The pool has the server's variables and the like, and nothing of what varies by call. */
static void note_run(Pools *pools, const Run *run) {
    const RunRequest *request = &run->request;
    if (!pools->by_demand || !request->language || request->interpreter)
        return;
    cleanup(pool_settings_clear) PoolSettings settings = {.language = request->language,
                                                          .policy = policy_copy(request->policy)};
    settings.policy->timeout_s = pools->base->timeout_s;
    settings.policy->cpu_s = pools->base->cpu_s;
    settings.policy->fair_timeout = pools->base->fair_timeout;
    settings.policy->output_bytes = pools->base->output_bytes;
    strv_clear(&settings.policy->env);
    strv_extend(&settings.policy->env, &pools->base->env);
    if (language_is_python(request->language))
        strv_extend(&settings.preload, &request->policy->preload);
    if (pool_starts_interpreter(&settings) && may_go_unasked(pools, &settings) &&
        pool_fits(&settings, &run->runtime, run) && demand_note(&pools->demand, &settings))
        open_unasked(pools, &settings);
}

static bool holds_all(const Strv *list, const Strv *wanted) {
    STRV_FOREACH (item, wanted)
        if (!strv_contains(list, item))
            return false;
    return true;
}

/* Such pools only speed up others, so they get no more than half of the places. */
static void note_imports(Pools *pools, const Pool *plain, Strv *imports) {
    size_t count = 0;
    for (size_t i = 0; i < pools->count; i++)
        count += pools->items[i].settings.follows_imports;
    cleanup(pool_settings_clear)
        PoolSettings settings = {.language = plain->settings.language,
                                 .policy = policy_ref(plain->settings.policy),
                                 .follows_imports = true};
    strv_extend(&settings.preload, imports);
    if (count < pools->by_demand / 2 && may_go_unasked(pools, &settings) &&
        demand_note(&pools->demand, &settings))
        open_unasked(pools, &settings);
}

/* The pool that has done the most of the run's first imports, which may be `plain`. */
static Pool *follow_imports(Pools *pools, Pool *plain, const Run *run) {
    cleanup_strv Strv imports = {0};
    if (pools->by_demand && plain->rotation && plain->settings.preload.count == 0)
        imports_find(&run->request.code, &imports);
    Pool *best = plain;
    bool has_all = imports.count == 0;
    for (Pool *pool = pools->items; imports.count && pool < pools->items + pools->count; pool++) {
        const Strv *preload = &pool->settings.preload;
        if (!pool->settings.follows_imports || !holds_all(&imports, preload) ||
            !pool_fits(&pool->settings, &pool->runtime, run))
            continue;
        has_all |= preload->count == imports.count;
        if (pool->rotation && pool->has_filled && preload->count > best->settings.preload.count)
            best = pool;
    }
    if (!has_all)
        note_imports(pools, plain, &imports);
    return best;
}

static bool take(SandboxSupplier *supplier, Run *run) {
    Pools *pools = (Pools *)supplier;
    Pool *pool = pools->items, *end = pools->items + pools->count;
    while (pool < end && (pool->off || pool->settings.follows_imports ||
                          !pool_fits(&pool->settings, &pool->runtime, run)))
        pool++;
    Warm *warm = pool < end ? take_from(follow_imports(pools, pool, run)) : NULL;
    if (warm)
        warm_hand_over(warm, run);
    else if (pool == end)
        note_run(pools, run);
    return warm || preload_take(supplier, run);
}

static bool describe_long_lived(const Pools *pools, Policy *policy, bool network_changes,
                                PoolSettings *out) {
    *out = (PoolSettings){
        .policy = policy_ref(policy), .long_lived = true, .network_changes = network_changes};
    return pools->by_demand &&
           language_by_name(pools->engine->languages, "python", &out->language, &(Error){0}) == 0 &&
           may_go_unasked(pools, out);
}

static Session *take_long_lived(SandboxSupplier *supplier, Policy *policy, bool network_changes) {
    Pools *pools = (Pools *)supplier;
    for (Pool *pool = pools->items; pool < pools->items + pools->count; pool++) {
        if (pool->off || !pool_fits_long_lived(&pool->settings, policy, network_changes))
            continue;
        Warm *warm = take_from(pool);
        return warm ? warm_take_session(warm) : NULL;
    }
    cleanup(pool_settings_clear) PoolSettings settings = {0};
    if (describe_long_lived(pools, policy, network_changes, &settings) &&
        demand_note(&pools->demand, &settings))
        open_unasked(pools, &settings);
    return NULL;
}

void pools_expect_long_lived(Engine *engine) {
    Pools *pools = (Pools *)engine->pools;
    cleanup(pool_settings_clear) PoolSettings settings = {0};
    if (describe_long_lived(pools, pools->base, false, &settings))
        open_unasked(pools, &settings);
}

int pools_start(Engine *engine, const json_t *config, size_t by_demand, Policy *base,
                const char *dir, void (*notice)(const char *text), Error *error) {
    cleanup_json json_t *entries = config ? json_incref((json_t *)config) : json_pack("[{}]");
    if (!json_is_array(entries) || json_array_size(entries) > POOLS_MAX)
        return fail(error, EINVAL, "pools: expected a list of at most %d objects", POOLS_MAX);
    Pools *pools = NEW(Pools);
    pools->supplier = (SandboxSupplier){take, take_long_lived};
    pools->engine = engine;
    pools->base = base;
    pools->configured = json_array_size(entries);
    pools->by_demand = by_demand;
    engine->pools = &pools->supplier;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        Pool *pool = &pools->items[pools->count++];
        pool->notice = notice;
        if (pool_settings_parse(json_array_get(entries, i), engine->languages, base, dir,
                                &pool->settings, error) < 0 ||
            open_pool(engine, pool, !config, error) < 0) {
            pools_stop(engine);
            return fail_prefix(error, "pools[%zu]", i);
        }
    }
    return 0;
}

void pools_stop(Engine *engine) {
    cleanup_free Pools *pools = (Pools *)TAKE(engine->pools);
    for (size_t i = 0; pools && i < pools->count; i++)
        close_pool(&pools->items[i]);
}

bool pool_stats(const Engine *engine, size_t index, PoolStats *out) {
    const Pools *pools = (const Pools *)engine->pools;
    if (!pools || index >= pools->count)
        return false;
    const Pool *pool = &pools->items[index];
    *out = pool->stats;
    out->language = pool->settings.language->name;
    out->ready = count_ready(pool);
    out->starting = (unsigned)pool->count - out->ready;
    return true;
}
