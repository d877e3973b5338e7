#include "run/plan/planner.h"

#include "backend/level.h"
#include "base/alloc.h"
#include "base/path.h"
#include "run/plan/devices.h"
#include "run/plan/git.h"
#include "run/plan/mounts.h"
#include "run/plan/root.h"
#include "run/plan/view.h"
#include "run/plan/writable_root.h"
#include "store/merge.h"
#include "wire/places.h"

/* Files stay when the process that wrote them is killed. If they could take all the memory, the
 * kernel would have nobody left to kill but hutch-init. */
#define MEMORY_KEPT_FROM_FILES (16 * MIB)

uint64_t scratch_bytes(const Policy *policy) {
    uint64_t memory = policy->memory_mb * MIB;
    return MIN(policy->disk_mb * MIB, memory - MIN(MEMORY_KEPT_FROM_FILES, memory / 2));
}

static bool scratch_executes(const PlanSpec *spec) {
    if (spec->policy->workspace_exec != CHOICE_UNSET)
        return spec->policy->workspace_exec == CHOICE_ON;
    const Language *language = spec->runtime ? spec->runtime->language : NULL;
    return spec->long_lived || !language || language->workspace_exec;
}

/* Nothing can be mounted through a link, so a mount there comes first. */
static void link_var_tmp(Layout *layout) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (path_within(layout->mounts[i].target, "/var/tmp"))
            return;
    layout_add_link(layout, "/var/tmp", "../tmp");
}

static int draw_layout(const PlanSpec *spec, const SystemCopy *system, Layout *layout,
                       Error *error) {
    const Policy *policy = spec->policy;
    layout->scratch_bytes = scratch_bytes(policy);
    layout->scratch_exec = scratch_executes(spec);
    TRY(root_add_to_layout(policy, system, layout, error));
    TRY(runtime_add_to_layout(spec->runtime, policy, layout, error));
    runtime_add_drivers(spec->long_lived ? DRIVE_CONTEXTS
                        : spec->pooled   ? DRIVE_POOLED
                                         : 0,
                        layout);
    for (size_t i = 0; spec->tools && i < spec->tools->file_count; i++) {
        const LayoutFile *file = &spec->tools->files[i];
        layout_add_file(layout, file->path, file->mode, buf_data(&file->contents),
                        buf_size(&file->contents));
    }
    TRY(mounts_add_to_layout(policy, layout, error));
    git_add_to_layout(policy, layout);
    if (!policy->writable_root)
        link_var_tmp(layout);
    return root_finish_layout(system, layout, error);
}

static void draw_env(const PlanSpec *spec, Plan *plan) {
    Strv *env = &plan->env;
    strv_split(env,
               "HOME=" SANDBOX_HOME " USER=" SANDBOX_USER " LOGNAME=" SANDBOX_USER
               " SHELL=/bin/bash LANG=C.UTF-8 TMPDIR=/tmp SANDBOX=1",
               " ");
    runtime_add_to_env(spec->runtime, spec->policy, env);
    /* The sanitizers look for leaks with ptrace, and fail a correct program that cannot use it. */
    if (plan->setup.tracing == TRACING_OFF)
        env_put(env, "LSAN_OPTIONS=detect_leaks=0");
    if (plan->image)
        image_add_to_env(plan->image, env);
    if (spec->policy->writable_root)
        writable_root_adapt_env(plan->image, env);
    git_add_to_env(spec->policy, env);
    env_merge(env, &spec->policy->env);
    runtime_keep_python_path(env, RUNTIME_LIB);
}

static void grant(Strv *granted, const char *path) {
    STRV_FOREACH (earlier, granted)
        if (path_within(path, earlier))
            return;
    strv_add(granted, path);
}

static void draw_grants(const Layout *layout, Setup *setup) {
    static const char *const readable[] = {"/usr", "/etc", "/proc", "/sys", SANDBOX_ASSETS};
    static const char *const writable[] = {"/dev", SANDBOX_SCRATCH_DIRS};
    for (size_t i = 0; i < COUNT(readable); i++)
        grant(&setup->readable, readable[i]);
    for (size_t i = 0; i < COUNT(writable); i++)
        grant(&setup->writable, writable[i]);
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        grant(at->flags & MOUNT_WRITABLE ? &setup->writable : &setup->readable, at->target);
}

static void draw_setup(const Limiter *limiter, const PlanSpec *spec, Plan *plan) {
    const Policy *policy = spec->policy;
    Setup *setup = &plan->setup;
    /* An image's files can be anywhere, and are all for reading. */
    if (plan->image)
        image_list_top(plan->image, &setup->readable);
    draw_grants(&plan->layout, setup);
    setup->restrict_exec = policy->restrict_commands;
    if (policy->restrict_commands) {
        strv_extend(&setup->executable, &policy->commands);
        strv_add(&setup->executable, SANDBOX_WASM_RUNNER);
        if (spec->runtime)
            strv_extend(&setup->executable, &spec->runtime->executes);
    }
    setup->copies_up = policy->writable_root || policy->project;
    setup->path = xstrdup(env_get(&plan->env, "PATH"));
    setup->memory_bytes = policy->memory_mb * MIB;
    setup->cpus = runtime_threads(policy);
    setup->open_files = (uint32_t)policy->open_files;
    if (limiter_info(limiter)->needs_rlimits) {
        setup->processes = (uint32_t)policy->processes + 1;
        /* This bounds a memfd, which the watchdog cannot see unless it is mapped. */
        setup->file_size = MAX(policy->memory_mb, policy->disk_mb + 1) * MIB;
    }
    buf_add(&setup->filter, buf_data(&policy->seccomp_filter), buf_size(&policy->seccomp_filter));
}

/* gVisor needs a library preloaded, and a container needs accounts with the ids that it runs as. */
static bool writes_in_etc(const Backend *backend, const Policy *policy) {
    return backend->takes_runtime || (backend->wall && backend->wall(policy) == WALL_USER_KERNEL);
}

int plan_draw(const Languages *languages, const Limiter *limiter, System *system,
              const PlanSpec *spec, Plan *out, Error *error) {
    *out = (Plan){.policy = policy_ref(spec->policy),
                  .long_lived = spec->long_lived,
                  .pooled = spec->pooled,
                  .network_changes = spec->network_changes};
    bool module = spec->runtime && spec->runtime->language && spec->runtime->language->is_module;
    TRY(level_check_policy(spec->policy, spec->long_lived, error));
    TRY(backend_choose(spec->policy, limiter, module, &out->backend, error));
    cleanup_runtime Runtime any = {0};
    PlanSpec completed = *spec;
    if (!spec->runtime && spec->long_lived) {
        runtime_for_any(languages, spec->policy, &any);
        completed.runtime = &any;
        spec = &completed;
    }
    const StepRoot *step = spec->step_root;
    if (step)
        TRY(image_of_layers(spec->policy->image, step->layers, step->flat, &out->image, error));
    else if (spec->policy->image)
        TRY(image_open(spec->policy->image, &out->image, error));
    else
        out->system = system_get(system);
    TRY(draw_layout(spec, out->system, &out->layout, error));
    /* This divides /etc, so that anything may go directly in it. */
    if (writes_in_etc(out->backend, spec->policy))
        TRY(layout_make_room(&out->layout, "/etc/hostname", error));
    if (backend_uses_disk(spec->policy, out->backend))
        out->layout.disk_bytes = spec->policy->disk_mb * MIB;
    TRY(view_add_to_layout(spec->policy, out->backend->own_cpus, &out->layout, error));
    out->setup.tracing = backend_tracing(spec->policy, out->backend);
    TRY(devices_add_to_layout(spec->policy, &out->layout, &out->env, error));
    draw_env(spec, out);
    if (spec->policy->writable_root)
        TRY(writable_root_add_to_plan(out, error));
    else if (out->image)
        TRY(image_add_to_layout(out->image, &out->layout, error));
    draw_setup(limiter, spec, out);
    return 0;
}
