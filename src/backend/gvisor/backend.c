/* The gVisor backend: runsc, inside a native sandbox.
 *
 * That outer sandbox holds runsc, an OCI bundle whose root is the Layout, and the scratch space. So
 * the cgroups, the cap on scratch space, id-mapping and the rules for mounts are the native ones
 * and are enforced by the host; and all ends when hutch does. Code that
 * took over gVisor's kernel would find no more than it had been given. */
#include "backend/gvisor/backend.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backend/native/backend.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/launch/runsc.h"
#include "confine/proc_view.h"
#include "wire/launch.h"
#include "wire/places.h"

#define BUNDLE "/bundle"
#define SIDECARS "gvisor-bin"
#define SHIM SANDBOX_ASSETS "/gvisor-shim.so"
#define MEMORY_ALLOWANCE (64 * MIB)
/* Each of the code's processes is a host process, with a thread for each kernel thread to run it.
 */
#define THREADS_BASE 256
#define THREADS_PER_PROCESS 16
#define THREADS_MAX 4000000
#define INIT_OPEN_FILES 8192

static const unsigned char SHIM_BYTES[] = {
#include "gvisor_shim.so.inc"
};

static const char *const SCRATCH_DIRS[] = {SANDBOX_SCRATCH_DIRS};

Limits gvisor_allowance(const Policy *policy) {
    uint64_t threads = THREADS_BASE + THREADS_PER_PROCESS * policy->processes;
    return (Limits){MEMORY_ALLOWANCE, 0, MIN(threads, THREADS_MAX - policy->processes),
                    "runsc-memory"};
}

void gvisor_add_shim(Layout *layout) {
    layout_add_file(layout, SHIM, S_IFREG | 0755, SHIM_BYTES, sizeof SHIM_BYTES);
    layout_add_text(layout, "/etc/ld.so.preload", SHIM "\n");
}

static int find_runsc(char **out, Error *error) {
    *out = find_program("runsc", getenv("PATH")) ?: find_program("runsc", SANDBOX_PATH);
    return *out ? 0 : fail(error, ENOENT, "gVisor is not installed; try: apt install runsc");
}

static int gvisor_check(const Policy *policy, Error *error) {
    cleanup_free char *runsc = NULL;
    return find_runsc(&runsc, error);
}

static json_t *bind_mount(const char *source, const char *target, bool writable, bool executes) {
    return json_pack("{ss so so s[sssss]}", "type", "bind", "source", json_from_text(source),
                     "destination", json_from_text(target), "options", "rbind", "nosuid", "nodev",
                     writable ? "rw" : "ro", executes ? "exec" : "noexec");
}

/* gVisor takes two names of one host file for two files when it matches futexes. sem_open links its
 * file into place, so on the host's tmpfs a named semaphore would wake no other process. */
static json_t *shared_memory_mount(const Layout *layout) {
    cleanup_free char *size = xasprintf("size=%ju", (uintmax_t)layout->scratch_bytes);
    return json_pack("{ss ss ss s[sssss]}", "type", "tmpfs", "source", "tmpfs", "destination",
                     SANDBOX_SHM, "options", "nosuid", "nodev", "mode=1777", size,
                     layout->scratch_exec ? "exec" : "noexec");
}

static json_t *scratch_mount(const Layout *layout, const char *path) {
    return streq(path, SANDBOX_SHM) ? shared_memory_mount(layout)
                                    : bind_mount(path, path, true, layout->scratch_exec);
}

/* In place of gVisor's own, which have all the host's CPUs. Its meminfo is right, and counts use:
 * see confine/launch/runsc.c. */
static void describe_view(const Layout *layout, json_t *mounts) {
    json_array_append_new(mounts, bind_mount(RUNSC_ROOT "/sys", "/sys", false, false));
    for (const LayoutFile *at = layout->files; at < layout->files + layout->file_count; at++) {
        const char *target = proc_view_target(at);
        if (!target || streq(target, "/proc/meminfo"))
            continue;
        cleanup_free char *source = xasprintf(RUNSC_ROOT "%s", at->path);
        json_array_append_new(mounts, bind_mount(source, target, false, false));
    }
}

/* The root shows every mount already, but read-only and with a cache that assumes no change. That
 * suits the system's files alone. */
static json_t *describe_mounts(const Layout *layout) {
    json_t *mounts = json_array();
    /* Its settings belong to gVisor's root. */
    if (layout->writable_root)
        json_array_append_new(mounts, json_pack("{ss ss ss s[s]}", "type", "proc", "source", "proc",
                                                "destination", "/proc", "options", "ro"));
    describe_view(layout, mounts);
    if (layout->writable_root) {
        json_array_append_new(mounts, shared_memory_mount(layout));
        /* Or runsc would put a tmpfs of its own there. */
        json_array_append_new(mounts, bind_mount(RUNSC_ROOT "/tmp", "/tmp", true, true));
        json_array_append_new(mounts,
                              bind_mount(RUNSC_ROOT SANDBOX_ASSETS, SANDBOX_ASSETS, false, true));
    }
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS) && !layout->writable_root; i++)
        json_array_append_new(mounts, scratch_mount(layout, SCRATCH_DIRS[i]));
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++) {
        cleanup_free char *source = xasprintf(RUNSC_ROOT "%s", at->target);
        if (!(at->flags & MOUNT_SYSTEM))
            json_array_append_new(mounts,
                                  bind_mount(source, at->target, at->flags & MOUNT_WRITABLE, true));
    }
    return mounts;
}

/* hutch-init starts as gVisor's root, with what it takes to stop being that: see guest/gvisor.c. */
static json_t *describe_process(const Policy *policy) {
    cleanup_json json_t *rights = json_pack("[ss]", "CAP_CHOWN", "CAP_NET_ADMIN");
    /* To map the ids of the namespace that it moves to: see confine/ids/root_inside.h. */
    if (policy->writable_root) {
        json_array_append_new(rights, json_string("CAP_SETUID"));
        json_array_append_new(rights, json_string("CAP_SETGID"));
        json_array_append_new(rights, json_string("CAP_SYS_ADMIN"));
    }
    json_int_t files = (json_int_t)MAX(policy->open_files, INIT_OPEN_FILES);
    return json_pack("{s[ss] ss s{si si} s{sO sO sO} s[{ss sI sI}]}", "args", SANDBOX_INIT,
                     policy->writable_root ? "gvisor-root" : "gvisor", "cwd", "/", "user", "uid", 0,
                     "gid", 0, "capabilities", "bounding", rights, "permitted", rights, "effective",
                     rights, "rlimits", "type", "RLIMIT_NOFILE", "soft", files, "hard", files);
}

/* They would only be one more driver for code that has escaped gVisor's kernel. */
static void drop_graphics_nodes(Layout *outer) {
    size_t kept = 0;
    for (LayoutMount *at = outer->mounts; at < outer->mounts + outer->mount_count; at++) {
        if (at->flags & MOUNT_DEVICE && path_within(at->target, "/dev/dri")) {
            free(at->source);
            free(at->target);
        } else {
            outer->mounts[kept++] = *at;
        }
    }
    outer->mount_count = kept;
}

/* gVisor opens no device of the host's for the code. It has a proxy for NVIDIA's driver, which
 * finds the nodes in runsc's own /dev. So they move there from beneath the code's root. */
static int move_devices(Layout *outer, json_t *devices, Error *error) {
    bool has_nvidia = false;
    for (size_t i = 0; i < outer->mount_count; i++)
        has_nvidia |= streq(outer->mounts[i].target, RUNSC_ROOT "/dev/nvidiactl");
    for (LayoutMount *at = outer->mounts; at < outer->mounts + outer->mount_count; at++) {
        struct stat node;
        if (!(at->flags & MOUNT_DEVICE))
            continue;
        memmove(at->target, at->target + strlen(RUNSC_ROOT),
                strlen(at->target) - strlen(RUNSC_ROOT) + 1);
        bool proxied = text_after(at->target, "/dev/nvidia");
        /* NVIDIA's specifications list those too, for graphics, which the proxy does not serve. */
        if (!proxied && !(has_nvidia && path_within(at->target, "/dev/dri")))
            return fail(
                error, ENOTSUP,
                "gVisor passes on NVIDIA's GPUs alone, and not %s; use the native or docker "
                "backend",
                at->target);
        if (stat(at->source, &node) < 0)
            return fail_errno(error, "cannot look at %s", at->source);
        if (proxied)
            json_array_append_new(devices,
                                  json_pack("{so ss si si si}", "path", json_from_text(at->target),
                                            "type", "c", "major", major(node.st_rdev), "minor",
                                            minor(node.st_rdev), "fileMode", 0666));
    }
    drop_graphics_nodes(outer);
    return 0;
}

static void add_config(const GuestSpec *spec, json_t *devices, Layout *outer) {
    cleanup_json json_t *config = json_pack(
        "{ss ss s{ss sb} so so s{s[{ss}] sO}}", "ociVersion", "1.0.2", "hostname", SANDBOX_HOSTNAME,
        "root", "path", RUNSC_ROOT, "readonly", !spec->layout->writable_root, "process",
        describe_process(spec->policy), "mounts", describe_mounts(spec->layout), "linux",
        "namespaces", "type", "pid", "devices", devices);
    cleanup_buf Buf text = {0};
    json_append(&text, config, 0);
    layout_add_text(outer, BUNDLE "/config.json", buf_data(&text));
}

/* Mounts pin `.git` and cover what is hidden, and Linux refuses to rename or remove a mount point
 * only within its own namespace. With directfs, gVisor's kernel would do so from another. */
static bool needs_gofer(const Layout *layout) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (layout->mounts[i].flags & (MOUNT_WRITABLE | MOUNT_OVERLAID))
            return true;
    return false;
}

static void add_command(const GuestSpec *spec, bool has_gpu, Layout *outer) {
    /* Only the host changes files behind gVisor's back, and only those of a mount. */
    cleanup_free char *command =
        xasprintf("runsc\n--root=" RUNSC_STATE "\n--rootless\n--ignore-cgroups\n--network=none\n"
                  "--host-uds=none\n--host-fifo=none\n--overlay2=none\n--file-access-mounts=%s\n"
                  "%s\n%s\nrun\n--bundle=" BUNDLE "\nsandbox\n",
                  spec->policy->mount_count > 0 ? "shared" : "exclusive",
                  needs_gofer(spec->layout) ? RUNSC_NO_DIRECTFS : "", has_gpu ? "--nvproxy" : "");
    layout_add_text(outer, RUNSC_ARGUMENTS, command);
}

static void add_dir(Layout *layout, const char *path) {
    layout_add_file(layout, path, S_IFDIR | 0755, "", 0);
}

/* Since 2026, runsc starts its kernel and its other parts from a folder beside its own file. */
static void add_runsc(const char *runsc, Layout *outer) {
    cleanup_free char *real = realpath(runsc, NULL), *folder = path_dirname(real ?: runsc);
    cleanup_free char *sidecars = path_join(folder, SIDECARS);
    layout_add_text(outer, RUNSC_PROGRAM, "");
    layout_add_mount(outer, runsc, RUNSC_PROGRAM, MOUNT_SYSTEM);
    if (access(sidecars, F_OK) < 0)
        return;
    add_dir(outer, "/" SIDECARS);
    layout_add_mount(outer, sidecars, "/" SIDECARS, MOUNT_SYSTEM);
}

static int gvisor_start(const GuestSpec *spec, Guest **out, Error *error) {
    cleanup_free char *runsc = NULL, *init = NULL;
    TRY(find_runsc(&runsc, error));
    TRY(helper_path("hutch-init", &init, error));
    cleanup(layout_clear) Layout inner = {0}, outer = {0};
    layout_copy(&inner, spec->layout, "");
    layout_add_mount(&inner, init, SANDBOX_INIT, MOUNT_SYSTEM);
    gvisor_add_shim(&inner);
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++)
        add_dir(&inner, SCRATCH_DIRS[i]);
    add_dir(&inner, "/proc");
    /* runsc wants a mount point on the host too. */
    for (size_t i = 0; i < spec->layout->file_count; i++)
        if (proc_view_target(&spec->layout->files[i]))
            layout_add_text(&inner, proc_view_target(&spec->layout->files[i]), "");
    add_dir(&inner, "/sys");

    layout_copy(&outer, &inner, RUNSC_ROOT);
    outer.nested = outer.writable_root;
    add_runsc(runsc, &outer);
    add_dir(&outer, RUNSC_STATE);
    /* gVisor is given the outer sandbox's scratch space. */
    for (size_t i = 0; i < inner.file_count; i++)
        if (S_ISDIR(inner.files[i].mode) && path_within(inner.files[i].path, SANDBOX_RUN))
            add_dir(&outer, inner.files[i].path);
    add_dir(&outer, RUNSC_WHOLE_PROC);
    add_dir(&outer, "/tmp");
    if (outer.changes)
        add_dir(&outer, RUNSC_HAS_PROJECT);
    cleanup_json json_t *devices = json_array();
    TRY(move_devices(&outer, devices, error));
    add_config(spec, devices, &outer);
    add_command(spec, json_array_size(devices) > 0, &outer);

    GuestSpec around = *spec;
    around.layout = &outer;
    NativeVariant variant = {&GVISOR_BACKEND, "runsc", gvisor_allowance(spec->policy), true};
    TRY(native_start_variant(&around, &variant, out, error));
    (*out)->counts_processes = true;
    return 0;
}

static Wall gvisor_wall(const Policy *policy) {
    return WALL_USER_KERNEL;
}

const Backend GVISOR_BACKEND = {
    .name = "gvisor",
    .start_timeout_s = 60,
    .takes_disk = true,
    .takes_layers = true,
    .takes_root = true,
    .takes_devices = true,
    .check = gvisor_check,
    .wall = gvisor_wall,
    .start = gvisor_start,
    .kill = native_kill,
    .usage = native_usage,
    .free = native_free,
};
