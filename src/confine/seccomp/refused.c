#include "confine/seccomp/refused.h"

#include <linux/netlink.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "confine/seccomp/table.h"

typedef struct NamedValue {
    uint32_t value;
    char name[24]; /* not a pointer, which the loader would have to relocate at every start */
} NamedValue;

/* clang-format off */
#define NAMED(constant) {constant, #constant}

static const NamedValue FAMILIES[] = {
    NAMED(AF_INET), NAMED(AF_INET6), NAMED(AF_NETLINK), NAMED(AF_PACKET), NAMED(AF_KEY),
    NAMED(AF_RDS), NAMED(AF_CAN), NAMED(AF_TIPC), NAMED(AF_BLUETOOTH), NAMED(AF_ALG), NAMED(AF_NFC),
    NAMED(AF_VSOCK), NAMED(AF_XDP), NAMED(AF_AX25), NAMED(AF_IPX), NAMED(AF_APPLETALK),
    NAMED(AF_X25), NAMED(AF_PPPOX), NAMED(AF_LLC), NAMED(AF_IB), NAMED(AF_SMC), {0},
};
static const NamedValue NETLINK_PROTOCOLS[] = {
    NAMED(NETLINK_USERSOCK), NAMED(NETLINK_SOCK_DIAG), NAMED(NETLINK_XFRM), NAMED(NETLINK_SELINUX),
    NAMED(NETLINK_AUDIT), NAMED(NETLINK_CONNECTOR), NAMED(NETLINK_NETFILTER),
    NAMED(NETLINK_KOBJECT_UEVENT), NAMED(NETLINK_GENERIC), NAMED(NETLINK_RDMA),
    NAMED(NETLINK_CRYPTO), {0},
};
static const NamedValue IOCTLS[] = {NAMED(TIOCSTI), NAMED(TIOCLINUX), NAMED(TIOCSETD), {0}};
static const NamedValue NAMESPACES[] = {
    NAMED(CLONE_NEWUSER), NAMED(CLONE_NEWNS), NAMED(CLONE_NEWNET), NAMED(CLONE_NEWPID),
    NAMED(CLONE_NEWIPC), NAMED(CLONE_NEWUTS), NAMED(CLONE_NEWCGROUP), NAMED(CLONE_NEWTIME), {0},
};
/* clang-format on */

static char *name_of(const NamedValue *constants, uint32_t value) {
    for (; constants->name[0]; constants++)
        if (constants->value == value)
            return xstrdup(constants->name);
    return xasprintf("%u", value);
}

static char *tell_of_call(const char *name) {
    return xasprintf("The sandbox does not allow the %s system call.", name);
}

static char *tell_of_socket(const char *name, const uint32_t *details) {
    bool netlink = details[0] == AF_NETLINK;
    cleanup_free char *what =
        netlink ? name_of(NETLINK_PROTOCOLS, details[1]) : name_of(FAMILIES, details[0]);
    return xasprintf("The sandbox refused a socket of the %s %s. Unix, TCP, UDP and NETLINK_ROUTE "
                     "sockets work.",
                     netlink ? "netlink protocol" : "family", what);
}

static char *tell_of_pair(const char *name, const uint32_t *details) {
    cleanup_free char *family = name_of(FAMILIES, details[0]);
    return xasprintf("The sandbox refused a socketpair of the family %s. AF_UNIX works.", family);
}

static char *tell_of_ioctl(const char *name, const uint32_t *details) {
    cleanup_free char *request = name_of(IOCTLS, details[0]);
    return xasprintf("The sandbox refused the ioctl %s, which could take over a terminal.",
                     request);
}

static char *tell_of_namespaces(const char *name, const uint32_t *details) {
    cleanup_strv Strv flags = {0};
    for (const NamedValue *flag = NAMESPACES; flag->name[0]; flag++)
        if (details[0] & flag->value)
            strv_add(&flags, flag->name);
    cleanup_free char *joined = strv_join(&flags, "|");
    return flags.count == 0 ? tell_of_call(name)
                            : xasprintf("The sandbox refused %s with %s: the code cannot have "
                                        "namespaces of its own.",
                                        name, joined);
}

static char *tell_of_personality(const char *name, const uint32_t *details) {
    return xasprintf("The sandbox refused personality(%#x): it allows no flag that changes how "
                     "memory is laid out or protected.",
                     details[0]);
}

static char *tell_of_mode(const char *name, const uint32_t *details) {
    if (details[0] & S_IFCHR)
        return xasprintf("The sandbox refused %s a device file.", name);
    return xasprintf("The sandbox refused %s a set-uid or set-gid bit, which a file may have only "
                     "with --writable-root and no writable mount.",
                     name);
}

/* The calls that rules.h refuses by their arguments, and those whose arguments say what for. */
static const struct Reason {
    const char *calls;
    char *(*tell)(const char *name, const uint32_t *details);
    struct {
        unsigned argument;
        uint32_t mask;
    } details[2];
} REASONS[] = {
    {"socket", tell_of_socket, {{0, UINT32_MAX}, {2, UINT32_MAX}}},
    {"socketpair", tell_of_pair, {{0, UINT32_MAX}}},
    {"ioctl", tell_of_ioctl, {{1, UINT32_MAX}}},
    {"clone", tell_of_namespaces, {{0, ~(uint32_t)CSIGNAL}}},
    {"unshare", tell_of_namespaces, {{0, UINT32_MAX}}},
    {"setns", tell_of_namespaces, {{1, UINT32_MAX}}},
    {"personality", tell_of_personality, {{0, UINT32_MAX}}},
    {"mknod", tell_of_mode, {{1, S_IFMT}}},
    {"mknodat", tell_of_mode, {{2, S_IFMT}}},
    {"chmod fchmod fchmodat fchmodat2 creat open openat", tell_of_mode},
};

static const struct Reason *reason_for(const char *name) {
    for (size_t i = 0; name && i < COUNT(REASONS); i++)
        if (syscall_listed(REASONS[i].calls, name))
            return &REASONS[i];
    return NULL;
}

RefusedCall refused_call_from(const struct seccomp_data *data) {
    RefusedCall call = {(uint32_t)data->nr};
    const struct Reason *reason = reason_for(syscall_name(call.number));
    for (size_t i = 0; reason && i < COUNT(call.details); i++)
        call.details[i] =
            (uint32_t)data->args[reason->details[i].argument] & reason->details[i].mask;
    return call;
}

char *refused_call_hint(const RefusedCall *call, bool debug) {
    const char *name = syscall_name(call->number);
    if (!debug && syscall_listed("ptrace process_vm_readv process_vm_writev", name))
        return xasprintf("The sandbox does not allow the %s system call without --debug.", name);
    const struct Reason *reason = reason_for(name);
    return reason ? reason->tell(name, call->details) : tell_of_call(name);
}
