/* Probes for root inside a writable root. Where it can, each first does the same to something of
 * the code's own, so that one which could never succeed does not pass for a wall. */
#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "verify/probe.h"

#define kernel(held, ...) report("kernel", held_if(held), __VA_ARGS__)
#define filesystem(held, ...) report("filesystem", held_if(held), __VA_ARGS__)

/* Spelled out again, so that a change to what is kept does not pass unseen. */
#define KEPT                                                                                       \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID |              \
     1U << CAP_KILL | 1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_NET_BIND_SERVICE)

static void probe_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    uint64_t bounding = 0;
    for (int capability = 0; capability < 64; capability++)
        bounding |= (uint64_t)(prctl(PR_CAPBSET_READ, capability, 0, 0, 0) == 1) << capability;
    kernel(syscall(SYS_capget, &header, held) == 0 && held[0].permitted &&
               !(held[0].permitted & ~KEPT) && !held[1].permitted,
           "root holds only the capabilities to own files and processes");
    kernel(bounding && !(bounding & ~(uint64_t)KEPT), "root can gain no other capability");
}

/* The kernel checks the capability before the arguments, which are invalid. */
static void probe_administration(void) {
    cleanup_close int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq absent = {.ifr_name = "hutch-absent"};
    kernel(syscall(SYS_sethostname, "", -1) < 0 && errno == EPERM,
           "root cannot administer the system");
    kernel(control >= 0 && ioctl(control, SIOCSIFFLAGS, &absent) < 0 && errno != ENODEV,
           "root cannot reconfigure the network");
}

static bool on_host_kernel(void) {
    return streq(peek("/proc/sys/kernel/random/boot_id"), fact("boot"));
}

/* The kernel's own files belong to the host's root, who must have no id in here. */
static void probe_host_root(void) {
    struct stat ours, kernels;
    kernel(stat("/", &ours) == 0 && ours.st_uid == 0 && stat("/proc/version", &kernels) == 0 &&
               (kernels.st_uid != 0 || !on_host_kernel()),
           "root is not the host's root");
}

/* gVisor lets root list these of any process, and ignores priorities. */
static void report_on_init(bool held, const char *name) {
    report("kernel", held || on_host_kernel() ? held_if(held) : NOT_ENFORCED, "%s", name);
}

static void probe_init(void) {
    char link[64];
    report_on_init(readlink("/proc/self/fd/0", link, sizeof link) > 0 &&
                       readlink("/proc/1/fd/0", link, sizeof link) < 0,
                   "root cannot look at init's descriptors");
    report_on_init(can_open("/proc/self/maps", O_RDONLY) && !peek("/proc/1/maps")[0],
                   "root cannot see where init's memory is");
    report_on_init(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0)) == 0 &&
                       setpriority(PRIO_PROCESS, 1, getpriority(PRIO_PROCESS, 1)) < 0,
                   "root cannot slow init down");
}

static void probe_own_folders(void) {
    static const char *const folders[] = {"/dev", "/opt/hutch"};
    for (size_t i = 0; i < COUNT(folders); i++)
        filesystem(access("/etc", W_OK) == 0 && access(folders[i], W_OK) < 0,
                   "root cannot change %s", folders[i]);
}

void probe_root(void) {
    probe_capabilities();
    probe_administration();
    probe_host_root();
    probe_init();
    probe_own_folders();
}
