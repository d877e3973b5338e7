/* hutch-vm: everything about one microVM that takes time, so that the engine never waits. It brings
 * the cache up to date, starts the machine in its jail, and ends when the machine has. SIGTERM ends
 * both. The descriptors that it is given are in plan.h. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "backend/microvm/cache.h"
#include "backend/microvm/initrd.h"
#include "backend/microvm/kernel.h"
#include "backend/microvm/machine.h"
#include "backend/microvm/plan.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#define PLAN_MAX (16 * MIB)
#define TRIAL_RAM (256 * MIB)
/* A trial can fail only because the host was busy, so a cached failure soon expires. */
#define FAILED_TRIAL_HOLDS_S 3600
#define PATIENCE_S 240

#ifdef __SANITIZE_ADDRESS__
/* The jail begins as a copy of this process, and freed memory that ASan holds back would count
 * against the sandbox. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "quarantine_size_mb=4:malloc_context_size=5";
}
#endif

/* Set when a file of /usr turns out to have been edited in place, which no folder shows. */
static int stale = -1;
static char *volatile usr_volume_path;

static void drop_stale_volume(void) {
    eventfd_t count;
    if (usr_volume_path && read(stale, &count, sizeof count) > 0)
        unlink(usr_volume_path);
}

static void on_terminate(int signal) {
    /* These two only kill and wait, which a handler may do; the checker cannot see into them. */
    machine_kill();      /* NOLINT(bugprone-signal-handler) */
    machine_await_end(); /* NOLINT(bugprone-signal-handler) */
    drop_stale_volume();
    _exit(0);
}

static void report(const VmReport *packet) {
    write_all(VM_REPORT_FD, packet, sizeof *packet);
}

/* What a trial or a snapshot depends on. The host's boot id stands in for its processor and kernel,
 * which can change only across a reboot. */
static void add_host_key(Buf *key, const MonitorSetup *setup) {
    cache_key_add_file(key, setup->program);
    buf_add_text(key, setup->initrd); /* whose name changes with the kernel */
    read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, key, NULL);
}

typedef struct Trial {
    JailSpec spec;
    unsigned patience_s;
} Trial;

/* Writes the result of a trial boot: nothing if it worked, else why the guest did not boot. */
static int make_trial_result(void *arg, int fd, Error *error) {
    cleanup(machine_stop) Machine machine;
    Error why = {0};
    const Trial *trial = arg;
    int result = machine_start(&machine, trial->spec, trial->patience_s, &why);
    if (result < 0 && result != -ETIMEDOUT && result != -EIO) /* which says nothing about KVM */
        return fail(error, why.code, "%s", why.message);
    if (write_all(fd, why.message, strlen(why.message)) < 0)
        return fail_errno(error, "cannot write to the cache");
    return 0;
}

static bool trial_result_holds(void *arg, int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 &&
           (status.st_size == 0 || clock_unix() - (double)status.st_mtime < FAILED_TRIAL_HOLDS_S);
}

/* On some hosts, nested ones above all, /dev/kvm opens and yet no guest ever boots. */
static int try_kvm(Trial trial, Error *error) {
    if (access(KVM_DEVICE, R_OK | W_OK) < 0)
        return fail_errno(error, "cannot use " KVM_DEVICE);
    trial.spec.monitor.kvm = true;
    trial.spec.monitor.cpus = 1;
    trial.spec.monitor.ram_bytes = TRIAL_RAM;
    cleanup_buf Buf key = {0}, result_file = {0};
    add_host_key(&key, &trial.spec.monitor);
    put_u32(&key, trial.patience_s);
    CacheRecipe recipe = {
        "kvm", &key, "trying whether a guest boots on KVM", make_trial_result, trial_result_holds,
        &trial};
    cleanup_close int fd = cache_get(&recipe, NULL, error);
    TRY(fd);
    if (read_all(fd, sizeof error->message, &result_file) < 0 || buf_size(&result_file) > 0)
        return fail(error, ENOTSUP, "a trial boot on KVM failed (%s)", buf_data(&result_file));
    return 0;
}

static int choose_accelerator(const VmPlan *plan, JailSpec *blank, Error *error) {
    Error why;
    blank->monitor.kvm = try_kvm((Trial){*blank, plan->trial_s}, &why) == 0;
    if (!blank->monitor.kvm && !plan->may_emulate)
        return fail(error, ENOTSUP, "%s. " KVM_FIX, why.message);
    return 0;
}

static int make_snapshot(void *arg, int fd, Error *error) {
    cleanup(machine_stop) Machine machine;
    TRY(machine_start(&machine, *(JailSpec *)arg, PATIENCE_S, error));
    return ((JailSpec *)arg)->monitor.monitor->save(machine.control, machine.saved, fd, error);
}

static int open_snapshot(JailSpec *blank, char **path, Error *error) {
    cleanup_buf Buf key = {0};
    const MonitorSetup *setup = &blank->monitor;
    add_host_key(&key, setup);
    cache_key_add_file(&key, "/proc/self/exe");
    buf_printf(&key, "%d %u %" PRIu64, setup->kvm, setup->cpus, setup->ram_bytes);
    CacheRecipe recipe = {"snapshot", &key, "saving a booted guest for pools", make_snapshot,
                          .arg = blank};
    return cache_get(&recipe, path, error);
}

static int make_usr_volume(void *source, int fd, Error *error) {
    cleanup_strv Strv sources = {0};
    strv_addf(&sources, USR_ENTRY "=%s", (char *)source);
    return volume_build(&sources, OWNERS_PUBLIC, fd, error);
}

static bool usr_volume_holds(void *source, int fd) {
    cleanup(volume_close) Volume volume = {0};
    return volume_open(fd, &volume, NULL) == 0 && volume_is_current(&volume, source);
}

static int open_usr_volume(const LayoutMount *mount, Volume *out, Error *error) {
    cleanup_buf Buf key = {0};
    buf_printf(&key, "%d %s", VOLUME_FORMAT, mount->source);
    cleanup_free char *doing = xasprintf("indexing %s for the guest's disk", mount->source);
    CacheRecipe recipe = {"usr", &key, doing, make_usr_volume, usr_volume_holds, mount->source};
    char *path = NULL;
    cleanup_close int fd = cache_get(&recipe, &path, error);
    usr_volume_path = path;
    TRY(fd);
    return volume_open(fd, out, error);
}

static CgroupFds cgroup_fds_of(const VmPlan *plan) {
    CgroupFds cgroup_fds = {.dir = plan->cgroup2 ? VM_CGROUPS_FD : -1};
    for (unsigned i = 0; i < MIN(plan->cgroup_fd_count, CGROUP_FDS_MAX) && !plan->cgroup2; i++)
        cgroup_fds.tasks[cgroup_fds.task_count++] = VM_CGROUPS_FD + (int)i;
    return cgroup_fds;
}

/* `spec` comes as that of a blank machine, which runs no code and so needs no limit group. */
static int start(const VmPlan *plan, JailSpec *spec, Machine *machine, Error *error) {
    const Layout *layout = &plan->layout;
    bool restore = plan->pooled;
    for (const LayoutMount *mount = layout->mounts; mount < layout->mounts + layout->mount_count;
         mount++) {
        restore &= !(mount->flags & MOUNT_WRITABLE); /* virtio-fs has no place in a snapshot */
        if (volume_of(mount) == VOLUME_USR && !usr_volume_path)
            TRY(open_usr_volume(mount, &spec->disk.volumes[VOLUME_USR], error));
    }
    cleanup_free char *snapshot_path = NULL;
    cleanup_close int snapshot = restore ? open_snapshot(spec, &snapshot_path, error) : -1;
    if (restore)
        TRY(snapshot);

    /* Our copy stays open, so that the engine sees the channel end only after our last report. */
    cleanup_close int channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, VM_CGROUPS_FD);
    if (channel < 0)
        return fail_errno(error, "there is no channel");
    cleanup_close int scratch = -1;
    if (layout->disk_bytes)
        TRY(scratch = disk_make_scratch(plan->disk_folder, layout->disk_bytes, error));
    CgroupFds cgroup_fds = cgroup_fds_of(plan);
    JailSpec real = *spec;
    real.disk.scratch = scratch;
    real.disk.scratch_bytes = layout->disk_bytes;
    real.monitor.channel = channel;
    real.monitor.snapshot = snapshot;
    real.monitor.snapshot_path = snapshot_path;
    real.layout = layout;
    real.cgroup_fds = &cgroup_fds;
    int result = machine_start(machine, real, PATIENCE_S, error);
    if (result == -EIO && restore) /* perhaps it is damaged, so the next try makes another */
        unlink(snapshot_path);
    /* A kernel that is starved of CPU can fail to boot, and it has been told nothing yet. */
    if (result == -EIO)
        return fail_as(error, ERROR_TRANSIENT, "%s", error->message);
    TRY(result);
    report(&(VmReport){machine->root, spec->monitor.kvm, restore});
    return 0;
}

static int unpack_kernel(void *kernel, int fd, Error *error) {
    return kernel_unpack(kernel, fd, error);
}

/* The path of the kernel in the form that the monitor boots. */
static int prepare_kernel(const VmPlan *plan, char **out, Error *error) {
    if (!plan->monitor->needs_elf) {
        *out = xstrdup(plan->kernel);
        return 0;
    }
    cleanup_buf Buf key = {0};
    cache_key_add_file(&key, plan->kernel);
    CacheRecipe recipe = {"vmlinux", &key, "unpacking the guest's kernel", unpack_kernel,
                          .arg = plan->kernel};
    cleanup_close int fd = cache_get(&recipe, out, error);
    return MIN(fd, 0);
}

static int run(const VmPlan *plan, Error *error) {
    cleanup_free char *initrd = NULL, *kernel = NULL;
    TRY(initrd_prepare(plan->kernel, plan->monitor->takes_paths, &initrd, error));
    TRY(prepare_kernel(plan, &kernel, error));
    if ((stale = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail_errno(error, "cannot make an eventfd");
    JailSpec spec = {.monitor = {plan->monitor, plan->program, kernel, initrd,
                                 .ram_bytes = plan->ram_bytes, .cpus = plan->cpus, .channel = -1,
                                 .snapshot = -1},
                     .disk = {.stale = stale, .scratch = -1}};
    TRY(choose_accelerator(plan, &spec, error));

    cleanup(machine_stop) Machine machine = MACHINE_NONE;
    TRY(start(plan, &spec, &machine, error));
    Boot boot = {
        .memory_bytes = plan->memory_bytes, .processes = plan->processes, .layout = plan->layout};
    TRY(machine_boot(&machine, &boot, error));
    machine_await_end();
    return 0;
}

static bool read_plan(VmPlan *plan) {
    cleanup_buf Buf bytes = {0};
    if (fcntl(VM_REPORT_FD, F_GETFD) < 0 || read_all(VM_PLAN_FD, PLAN_MAX, &bytes) < 0)
        return false;
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_vm_plan(&reader, plan);
    return reader_done(&reader);
}

int main(void) {
    cleanup(vm_plan_clear) VmPlan plan = {0};
    if (!read_plan(&plan)) {
        fputs("hutch-vm: this program is started by hutch, not by hand\n", stderr);
        return 1;
    }
    close_range(VM_PLAN_FD, ~0U, CLOSE_RANGE_CLOEXEC);
    signal(SIGTERM, on_terminate);
    signal(SIGPIPE, SIG_IGN);
    /* No other signal ends a process that has been stopped, and the jail dies with us. If the
     * engine died before this, the guest finds its channel closed and ends. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    VmReport failure = {0};
    bool failed = run(&plan, &failure.error) < 0;
    if (failed)
        report(&failure);
    drop_stale_volume();
    return failed;
}
