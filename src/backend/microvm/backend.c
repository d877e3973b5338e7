/* The microvm backend: a kernel of its own for each sandbox. All the work is hutch-vm's; this is
 * the engine's side of it, which sizes the machine and its limit group and never waits. */
#include "backend/backend.h"

#include <math.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "backend/host.h"
#include "backend/microvm/kernel.h"
#include "backend/microvm/monitor.h"
#include "backend/microvm/plan.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/text.h"
#include "limits/disk/format.h"

/* The allowances that docs/microvm.md states. The guest's kernel needs a fixed amount, and 64 bytes
 * for each page that it manages. */
#define KERNEL_BYTES (96 * MIB)
#define KERNEL_SHARE 32
#define MONITOR_BYTES (192 * MIB)
#define CPUS_MAX 255
#define TRIAL_S 8
#define TRIAL_MAX_S 200 /* the start as a whole has a limit too */

typedef struct Microvm {
    Guest guest;
    LimitGroup *limit_group;
    const Monitor *monitor;
    Reaper helper;
    struct event *reports;
    Error failure;
    void (*gone)(void *arg, const Error *why);
    void *arg;
} Microvm;

static bool may_emulate(const Policy *policy) {
    return policy->allow_emulation == CHOICE_ON;
}

static unsigned cpus_of(const Policy *policy) {
    return (unsigned)ceil(MIN(policy->cpus, (double)MIN(sysconf(_SC_NPROCESSORS_ONLN), CPUS_MAX)));
}

/* Unless the policy names one: Firecracker where it can serve, being the smaller of the two. A
 * policy that allows emulation must run without KVM, which only QEMU can. */
static int choose_monitor(const Policy *policy, const MonitorNeeds *needs, VmPlan *plan,
                          Error *error) {
    const char *named = policy->vm_monitor;
    plan->monitor = &FIRECRACKER_MONITOR;
    if (named && streq(named, plan->monitor->name))
        return plan->monitor->find(needs, &plan->program, error);
    if (!named && !may_emulate(policy) && plan->monitor->find(needs, &plan->program, NULL) == 0)
        return 0;
    plan->monitor = &QEMU_MONITOR;
    return plan->monitor->find(needs, &plan->program, error);
}

static int read_trial_limit(unsigned *out, Error *error) {
    const char *text = getenv("HUTCH_VM_TRIAL_S");
    uint64_t seconds = TRIAL_S;
    if (text && text[0] && (!text_to_u64(text, TRIAL_MAX_S, &seconds) || seconds == 0))
        return fail(error, EINVAL, "HUTCH_VM_TRIAL_S must be 1 to %d", TRIAL_MAX_S);
    *out = (unsigned)seconds;
    return 0;
}

static int find_parts(const Policy *policy, bool shares, VmPlan *plan, Error *error) {
    struct utsname system;
    if (uname(&system) < 0 || !streq(system.machine, "x86_64"))
        return fail(error, ENOTSUP, "the microvm backend is for x86-64 only; use gvisor");
    /* virtiofsd has one id to give, and the code would have many. */
    if (shares && policy->writable_root)
        return fail(error, ENOTSUP,
                    "a microVM cannot have both a writable root and a writable mount; drop :rw, "
                    "and take results out with --out");
    TRY(read_trial_limit(&plan->trial_s, error));
    TRY(kernel_find(&plan->kernel, error));
    plan->cpus = cpus_of(policy);
    TRY(choose_monitor(policy,
                       &(MonitorNeeds){plan->kernel, plan->cpus, shares, policy->vm_monitor}, plan,
                       error));
    plan->may_emulate = may_emulate(policy) && plan->monitor->emulates;
    return 0;
}

static int microvm_check(const Policy *policy, Error *error) {
    cleanup(vm_plan_clear) VmPlan plan = {0};
    bool shares = false;
    for (size_t i = 0; i < policy->mount_count; i++)
        shares |= policy->mounts[i].writable;
    TRY(find_parts(policy, shares, &plan, error));
    if (!plan.may_emulate && access(KVM_DEVICE, R_OK | W_OK) < 0)
        return fail(error, ENOTSUP, "cannot use " KVM_DEVICE ": %s. " KVM_FIX, strerror(errno));
    if (backend_uses_disk(policy, &MICROVM_BACKEND) && !disk_can_format())
        return fail(error, ENOENT, "disk storage in a microVM needs mkfs.ext4: install e2fsprogs");
    return 0;
}

/* Whether KVM works is known only after a trial, so a policy that allows emulation is assumed to
 * get it. One that does not gets KVM or nothing. */
static Wall microvm_wall(const Policy *policy) {
    return may_emulate(policy) ? WALL_SHARED : WALL_KVM;
}

static void read_reports(Microvm *vm) {
    for (VmReport report;
         read(event_get_fd(vm->reports), &report, sizeof report) == sizeof report;) {
        if (report.error.code) {
            vm->failure = report.error;
            host_explain(&vm->failure);
            continue;
        }
        limit_group_entered(vm->limit_group, report.root);
        vm->guest.isolation =
            json_pack("{ss ss sb}", "monitor", vm->monitor->name, "accelerator",
                      report.kvm ? "kvm" : "emulation", "snapshot", report.restored);
    }
}

/* The first report comes before the guest can answer. Any other is read when hutch-vm has ended. */
static void on_report(evutil_socket_t fd, short what, void *arg) {
    read_reports(arg);
}

static void on_helper_ended(void *arg) {
    Microvm *vm = arg;
    read_reports(vm);
    event_del(vm->reports);
    reaper_collect(&vm->helper);
    vm->gone(vm->arg, vm->failure.code ? &vm->failure : NULL);
}

static bool has_writable_mount(const Layout *layout) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (layout->mounts[i].flags & MOUNT_WRITABLE)
            return true;
    return false;
}

static int write_plan(const GuestSpec *spec, Microvm *vm, Error *error) {
    const Policy *policy = spec->policy;
    uint64_t memory = policy->memory_mb * MIB;
    cleanup(vm_plan_clear) VmPlan plan = {
        .memory_bytes = memory,
        .processes = policy->processes + 1, /* and hutch-init */
        .ram_bytes = roundup(memory + memory / KERNEL_SHARE + KERNEL_BYTES, 2 * MIB),
        .pooled = spec->pooled,
    };
    TRY(find_parts(policy, has_writable_mount(spec->layout), &plan, error));
    vm->monitor = plan.monitor;
    if (spec->layout->disk_bytes)
        TRY(state_dir(&plan.disk_folder, error));
    Limits limits = {plan.ram_bytes + MONITOR_BYTES, policy->cpus, plan.cpus + MONITOR_THREADS};
    TRY(limit_group_new(spec->limiter, spec->id, &limits, &vm->limit_group, error));
    const CgroupFds *cgroup_fds = limit_group_fds(vm->limit_group);
    plan.cgroup2 = cgroup_fds->dir >= 0;
    plan.cgroup_fd_count = (unsigned)cgroup_fds->task_count;

    VmPlan whole = plan;
    whole.layout = *spec->layout;
    cleanup_buf Buf bytes = {0};
    put_vm_plan(&bytes, &whole);
    return memory_file("plan", buf_data(&bytes), buf_size(&bytes), error);
}

/* The monitor shares its jail with forks of hutch-vm, so hutch-vm is given none of our secrets. */
static int helper_env(Strv *env, Error *error) {
    static const char *const passed[] = {"ASAN_OPTIONS", "UBSAN_OPTIONS"};
    cleanup_free char *cache = NULL;
    TRY(cache_dir(&cache, error));
    env_putf(env, "HUTCH_CACHE_DIR=%s", cache);
    for (size_t i = 0; i < COUNT(passed); i++)
        if (getenv(passed[i]))
            env_putf(env, "%s=%s", passed[i], getenv(passed[i]));
    return 0;
}

static int spawn_helper(const GuestSpec *spec, Microvm *vm, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-vm", &program, error));
    cleanup_strv Strv env = {0};
    TRY(helper_env(&env, error));
    cleanup_close int plan = write_plan(spec, vm, error);
    TRY(plan);
    int channel[2], reports[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        return fail_errno(error, "cannot make the channel");
    cleanup_close int our_channel = channel[0], their_channel = channel[1];
    if (pipe2(reports, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int our_reports = reports[0], their_reports = reports[1];

    const CgroupFds *cgroup_fds = limit_group_fds(vm->limit_group);
    /* Progress is shown only on a terminal. Anywhere else it would be taken for the code's output
     * or break a log. */
    int progress = isatty(STDERR_FILENO) ? STDERR_FILENO : -1;
    int fds[VM_CGROUPS_FD + CGROUP_FDS_MAX] = {
        their_channel, -1, progress, [VM_PLAN_FD] = plan, their_reports, cgroup_fds->dir};
    memcpy(fds + VM_CGROUPS_FD, cgroup_fds->tasks, cgroup_fds->task_count * sizeof *fds);
    pid_t pid = spawn(&(Spawn){(const char *[]){program, NULL}, (const char **)env.items, fds,
                               VM_CGROUPS_FD + MAX(cgroup_fds->task_count, 1), .new_session = true},
                      error);
    TRY(pid);
    reaper_start(&vm->helper, spec->base, pid, on_helper_ended, vm);
    vm->guest.channel = take_fd(&our_channel);
    vm->reports = event_new(spec->base, take_fd(&our_reports), EV_READ, on_report, vm);
    if (!vm->reports || event_add(vm->reports, NULL) < 0)
        abort();
    return 0;
}

static void microvm_free(Guest *guest) {
    Microvm *vm = (Microvm *)guest;
    if (vm->reports) {
        int fd = event_get_fd(vm->reports);
        event_free(vm->reports);
        close(fd);
    }
    limit_group_free(vm->limit_group);
    json_decref(guest->isolation);
    free(vm);
}

static int microvm_start(const GuestSpec *spec, Guest **out, Error *error) {
    if (spec->disk_folder && (spec->layout->disk_bytes || spec->layout->writable_root))
        return fail(error, ENOTSUP,
                    "a microVM's disk is no folder of the host's, as that of a build or of a "
                    "sandbox that persists on disk must be; use the native or gvisor backend");
    Microvm *vm = NEW(Microvm);
    *vm = (Microvm){.guest.backend = &MICROVM_BACKEND, .gone = spec->gone, .arg = spec->arg};
    int result = spawn_helper(spec, vm, error);
    if (result < 0)
        microvm_free(&vm->guest);
    else
        *out = &vm->guest;
    return result;
}

static void microvm_kill(Guest *guest) {
    Microvm *vm = (Microvm *)guest;
    reaper_signal(&vm->helper, SIGTERM);
    limit_group_kill(vm->limit_group);
}

static void microvm_usage(Guest *guest, Usage *out) {
    limit_group_usage(((Microvm *)guest)->limit_group, out);
}

const Backend MICROVM_BACKEND = {
    .name = "microvm",
    .own_cpus = true,
    .takes_disk = true,
    .takes_root = true,
    .start_timeout_s = 300,
    .best_wall = WALL_KVM,
    .check = microvm_check,
    .wall = microvm_wall,
    .start = microvm_start,
    .kill = microvm_kill,
    .usage = microvm_usage,
    .free = microvm_free,
};
