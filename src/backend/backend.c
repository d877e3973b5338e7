#include "backend/backend.h"

#include "backend/level.h"
#include "policy/fields/isolation.h"

const Backend *const BACKENDS[] = {&NATIVE_BACKEND, &WASM_BACKEND,    &GVISOR_BACKEND,
                                   &DOCKER_BACKEND, &MICROVM_BACKEND, NULL};

/* gVisor does not filter a call again once a tracer has changed it, and a module has no ptrace. */
static bool can_trace(const Policy *policy, const Backend *backend) {
    return !backend->wall || backend->wall(policy) != WALL_USER_KERNEL;
}

Tracing backend_tracing(const Policy *policy, const Backend *backend) {
    if (!policy->debug || !can_trace(policy, backend))
        return TRACING_OFF;
    return policy_gives(policy, "debug") ? TRACING_REQUIRED : TRACING_IF_POSSIBLE;
}

static int check_disk(const Backend *backend, Error *error) {
    if (!backend->takes_disk)
        return fail(error, ENOTSUP,
                    "the %s backend has no storage on disk; use --storage memory, or the native, "
                    "gvisor or microvm backend",
                    backend->name);
    return disk_check_host(error);
}

bool backend_uses_disk(const Policy *policy, const Backend *backend) {
    if (!policy->on_disk || policy_gives(policy, "storage"))
        return policy->on_disk;
    /* A sandbox that persists needs its disk to be a folder, and can do with memory instead. */
    return (backend->takes_layers || policy->writable_root) && check_disk(backend, NULL) == 0;
}

static int check_backend(const Policy *policy, const Limiter *limiter, const Backend *backend,
                         Error *error) {
    if (policy->container_runtime && !backend->takes_runtime)
        return fail(error, EINVAL, "container.runtime is for the docker backend, and this is %s",
                    backend->name);
    if (policy->devices.count > 0 && !backend->takes_devices)
        return fail(error, ENOTSUP, "the %s backend takes no devices; use native, gvisor or docker",
                    backend->name);
    if (policy->on_disk && policy_gives(policy, "storage"))
        TRY(check_disk(backend, error));
    if (policy->writable_root && !backend->takes_root)
        return fail(error, ENOTSUP,
                    "the %s backend has no writable root; use native, gvisor or microvm",
                    backend->name);
    if (policy->project && !backend->takes_layers)
        return fail(error, ENOTSUP, "the %s backend cannot hold a project; use native or gvisor",
                    backend->name);
    if (backend->check)
        TRY(backend->check(policy, error));
    if (policy->debug && policy_gives(policy, "debug") && !can_trace(policy, backend))
        return fail(error, ENOTSUP,
                    "debug needs a Linux kernel, which neither gVisor nor WebAssembly is; use the "
                    "native backend or a microVM");
    return level_check_backend(policy, backend, limiter, error);
}

void guest_report_devices(Guest *guest, const Policy *policy) {
    if (policy->devices.count == 0)
        return;
    guest->isolation = guest->isolation ?: json_object();
    json_object_set_new(guest->isolation, "devices", json_from_strv(&policy->devices));
}

const Backend *backend_named(const char *name) {
    for (const Backend *const *backend = BACKENDS; name && *backend; backend++)
        if (streq((*backend)->name, name))
            return *backend;
    return NULL;
}

static int choose_by_name(const Policy *policy, const Limiter *limiter, const char *name,
                          const Backend **out, Error *error) {
    if (!(*out = backend_named(name)))
        return fail(error, ENOTSUP, "this build of hutch has no %s backend", name);
    return check_backend(policy, limiter, *out, error);
}

/* Never one for WebAssembly, which runs little of what the others do. */
static int choose_by_level(const Policy *policy, const Limiter *limiter, const Backend **out,
                           Error *error) {
    cleanup_buf Buf reasons = {0};
    for (const Backend *const *backend = BACKENDS; *backend; backend++) {
        if (backend_runs_modules((*backend)->name) || !level_could_use(policy, *backend))
            continue;
        if (check_backend(policy, limiter, *backend, error) == 0) {
            *out = *backend;
            return 0;
        }
        buf_printf(&reasons, ". %s: %s", (*backend)->name, error->message);
    }
    return fail_as(error, ERROR_DENIED,
                   "level %s needs %s, and no backend here is ready for that%s",
                   level_name(policy->level), level_needs(policy->level), buf_data(&reasons));
}

int backend_choose(const Policy *policy, const Limiter *limiter, bool module, const Backend **out,
                   Error *error) {
    if (policy->backend || module)
        return choose_by_name(policy, limiter, policy->backend ?: WASM_BACKEND.name, out, error);
    if (policy->level > LEVEL_LOW)
        return choose_by_level(policy, limiter, out, error);
    return choose_by_name(policy, limiter, DEFAULT_BACKEND, out, error);
}
