#include "confine/namespaces.h"

#include <arpa/inet.h>
#include <linux/sched.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "wire/places.h"

static const char *const ALLOWANCES[][2] = {
    {"proc/sys/user/max_inotify_instances", "32"},
    {"proc/sys/user/max_inotify_watches", "16384"},
};

static pid_t clone_into_namespaces(uint64_t flags, int cgroup, Error *error) {
    flags |=
        CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    struct clone_args args = {.flags = flags | CLONE_INTO_CGROUP, .cgroup = (uint64_t)cgroup};
    /* Container engines' filters refuse clone3, so it is used only for what needs it. */
    long pid = cgroup >= 0 ? syscall(SYS_clone3, &args, sizeof args)
                           : syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    return pid < 0 ? fail_errno(error, "cannot create the sandbox's namespaces") : (pid_t)pid;
}

pid_t namespaces_fork(int cgroup, Error *error) {
    return clone_into_namespaces(CLONE_PARENT, cgroup, error);
}

pid_t namespaces_fork_child(Error *error) {
    return clone_into_namespaces(0, -1, error);
}

static int set_address(int control, unsigned long request, const char *address) {
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(address)};
    memcpy(&alias.ifr_addr, &value, sizeof value);
    return ioctl(control, request, &alias);
}

int namespaces_set_up_network(Error *error) {
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0 || setdomainname("", 0) < 0)
        return fail_errno(error, "cannot set the host name");
    cleanup_close int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (control < 0 || set_address(control, SIOCSIFADDR, DUMMY_ADDRESS) < 0 ||
        set_address(control, SIOCSIFNETMASK, "255.255.255.255") < 0 ||
        ioctl(control, SIOCSIFFLAGS, &up) < 0)
        return fail_errno(error, "cannot bring up loopback");
    return 0;
}

int namespaces_set_quotas(int root, Error *error) {
    for (size_t i = 0; i < COUNT(ALLOWANCES); i++) {
        int result = write_setting(root, ALLOWANCES[i][0], error, "%s", ALLOWANCES[i][1]);
        if (result != -ENOENT) /* a kernel without inotify */
            TRY(result);
    }
    return 0;
}

int namespaces_set_up(Error *error) {
    if (unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno(error, "cannot create the cgroup namespace");
    return namespaces_set_up_network(error);
}
