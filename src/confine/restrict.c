#include "confine/restrict.h"

#include <sys/resource.h>

#include "base/alloc.h"
#include "base/child.h"
#include "confine/ids/identity.h"
#include "confine/ids/root_inside.h"
#include "confine/landlock.h"
#include "confine/seccomp/filter.h"
#include "wire/places.h"

/* The kernel opens a program's loader as it would a program. */
static const char *const LOADERS[] = {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1",
                                      "/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-aarch64.so.1"};

/* A real-time process escapes its CPU share, and pending signals count against the caller's uid. */
static const struct {
    int resource;
    rlim_t most;
} CEILINGS[] = {{RLIMIT_RTPRIO, 0}, {RLIMIT_NICE, 0}, {RLIMIT_SIGPENDING, 1024}};

static int lower_to_ceilings(Error *error) {
    for (size_t i = 0; i < COUNT(CEILINGS); i++) {
        struct rlimit limit = {CEILINGS[i].most, CEILINGS[i].most};
        /* The hard limit may be lower already, and then cannot be raised to this. */
        if (setrlimit(CEILINGS[i].resource, &limit) < 0 &&
            (getrlimit(CEILINGS[i].resource, &limit) < 0 || limit.rlim_max > CEILINGS[i].most))
            return fail_errno(error, "cannot lower resource limits");
    }
    return 0;
}

static int apply_rlimits(const Setup *setup, Error *error) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(error, "cannot read the limit on open files");
    if (setup->open_files > files.rlim_max)
        return fail(error, EINVAL, "open_files is %u, but hutch itself may open only %llu files",
                    setup->open_files, (unsigned long long)files.rlim_max);
    /* That limit counts by user, and this one has the engine's own threads. */
    if (setup->processes && identity_is_mapped_root())
        return fail(error, EINVAL,
                    "under a rootless Docker, a sandbox with mounts or devices needs `processes` "
                    "of 15 or more");
    files.rlim_cur = files.rlim_max;
    struct rlimit processes = {setup->processes, setup->processes};
    struct rlimit file_size = {setup->file_size, setup->file_size};
    /* 1 is too small for a core file and, unlike 0, also stops a pipe to the host's handler. */
    if ((setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0 &&
         setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0) ||
        setrlimit(RLIMIT_NOFILE, &files) < 0 ||
        (setup->processes && setrlimit(RLIMIT_NPROC, &processes) < 0) ||
        (setup->file_size && setrlimit(RLIMIT_FSIZE, &file_size) < 0))
        return fail_errno(error, "cannot set resource limits");
    return lower_to_ceilings(error);
}

static void find_executables(const Setup *setup, Strv *out) {
    STRV_FOREACH (entry, &setup->executable) {
        char *path = entry[0] == '/' ? xstrdup(entry) : find_program(entry, setup->path);
        if (path)
            strv_take(out, path);
    }
    for (size_t i = 0; i < COUNT(LOADERS); i++)
        strv_add(out, LOADERS[i]);
}

static int apply_landlock(const Setup *setup, bool signals_out, Error *error) {
    cleanup_strv Strv root = {0}, executables = {0}, writable = {0}, devices = {0};
    strv_add(&root, "/");
    if (setup->restrict_exec)
        find_executables(setup, &executables);
    /* Executing takes the right to read as well, so "/" grants no more than `readable` does. */
    LandlockRules rules = {&root, &setup->readable, &setup->writable,
                           setup->restrict_exec ? &executables : &root, signals_out};
    if (identity_is_mapped_root()) {
        /* The container's /dev is then ours, and would be scratch space that no policy bounds. */
        STRV_FOREACH (path, &setup->writable)
            strv_add(&writable, streq(path, "/dev") ? SANDBOX_SHM : path);
        strv_add(&devices, "/dev");
        rules.writable = &writable;
        rules.in_place = &devices;
    }
    return landlock_apply(&rules, error);
}

static int apply_filters(const Setup *setup, bool signals_out, Confinement *out, int *listener,
                         Error *error) {
    int abi = apply_landlock(setup, signals_out, error);
    TRY(abi);
    if (setup->tracing != TRACING_OFF)
        syscall_filter_allow_tracing();
    TRY(syscall_filter_apply(listener, error));
    if (setup->tracing == TRACING_REQUIRED && *listener < 0)
        return fail(error, ENOTSUP,
                    "debug needs a seccomp listener, which this kernel or an outer filter does not "
                    "allow");
    *out = (Confinement){.seccomp = true, .reports_syscalls = *listener >= 0, .landlock = abi};
    return 0;
}

int restrict_self(const Setup *setup, bool signals_out, Confinement *out, int *listener,
                  Error *error) {
    TRY(apply_rlimits(setup, error));
    TRY(identity_drop_privileges(error));
    return apply_filters(setup, signals_out, out, listener, error);
}

/* Landlock and seccomp take either no-new-privileges, under which sudo could not work, or
 * CAP_SYS_ADMIN. So here they come before the capabilities go. A profile is added later, for each
 * process, and so needs the former. */
int restrict_self_as_root(const Setup *setup, int proc, Confinement *out, int *listener,
                          Error *error) {
    TRY(apply_rlimits(setup, error));
    TRY(root_inside_nest(proc, setup->root_ids, error));
    syscall_filter_allow_root(setup);
    TRY(apply_filters(setup, false, out, listener, error));
    bool allows_set_id = setup->root_ids == ROOT_IDS_RANGE && buf_size(&setup->filter) == 0;
    return root_inside_drop(setup->root_ids, allows_set_id, error);
}

int restrict_open_files(const Setup *setup) {
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){setup->open_files, setup->open_files});
}
