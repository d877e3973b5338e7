#include "run/session/engine.h"

#include <stdio.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/random.h"
#include "egress/proxy_process.h"

/* Sandboxes inherit the hard limit, and each costs this process a few descriptors. */
static void raise_open_file_limit(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < files.rlim_max) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int engine_new(struct event_base *base, const json_t *audit_settings,
               const PackageSupplier *packages, Engine **out, Error *error) {
    cleanup(engine_free_p) Engine *engine = NEW(Engine);
    engine->base = base;
    engine->packages = packages;
    engine->audit_settings = json_deep_copy(audit_settings);
    raise_open_file_limit();
    TRY(workers_new(base, &engine->workers, error));
    engine->system = system_new(engine->workers);
    TRY(audit_open(audit_settings, &engine->audit, error));
    TRY(languages_load(&engine->languages, error));
    TRY(limiter_open(base, &engine->limiter, error));
    engine->supervisor = (Supervisor){base,
                                      engine->workers,
                                      engine->limiter,
                                      engine->audit,
                                      proxy_process_new(base, engine->audit),
                                      disks_new(base)};
    *out = TAKE(engine);
    return 0;
}

static bool is_busy(const Engine *engine) {
    return engine->supervisor.sandbox_count > 0 || !disks_are_idle(engine->supervisor.disks) ||
           (engine->workers && !workers_are_idle(engine->workers));
}

void engine_free(Engine *engine) {
    if (!engine)
        return;
    while (is_busy(engine) && event_base_loop(engine->base, EVLOOP_ONCE) == 0) {
    }
    proxy_process_free(engine->supervisor.proxy);
    disks_free(engine->supervisor.disks);
    limiter_free(engine->limiter);
    system_free(engine->system);
    languages_free(engine->languages);
    audit_close(engine->audit);
    json_decref(engine->audit_settings);
    workers_free(engine->workers);
    free(engine);
}

int engine_set_node(Engine *engine, const char *node, Error *error) {
    size_t size = strspn(node, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (size == 0 || size > NODE_MAX || node[size] || node[0] == '-')
        return fail(
            error, EINVAL,
            "a node's name is 1 to %d lower-case letters, digits and dashes, not \"%.100s\"",
            NODE_MAX, node);
    memcpy(engine->node, node, size + 1);
    return 0;
}

void engine_new_id(const Engine *engine, char id[static ID_SIZE]) {
    char digits[21];
    random_hex(digits, sizeof digits);
    snprintf(id, ID_SIZE, "%s%s%s", engine->node, *engine->node ? "-" : "", digits);
}
