#include "guest/gvisor.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/io.h"
#include "confine/namespaces.h"
#include "wire/ids.h"
#include "wire/places.h"

/* No id of the code's, nor one over which its root has any power. */
#define UNMAPPED_ID ID_RANGE_SIZE
#define OWN_PROC "/dev/proc"

/* gVisor has no ioctl for this. */
static int add_dummy_address(Error *error) {
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg address;
        struct rtattr local;
        in_addr_t value;
    } request = {
        {sizeof request, RTM_NEWADDR, NLM_F_REQUEST | NLM_F_CREATE},
        {AF_INET, 32, .ifa_index = if_nametoindex("lo")},
        {RTA_LENGTH(sizeof request.value), IFA_LOCAL},
        inet_addr(DUMMY_ADDRESS),
    };
    cleanup_close int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0)
        return fail_errno(error, "cannot give loopback its second address");
    return 0;
}

/* runsc's /dev would be the code's to fill, and has devices that it has no use for. Mounting it
 * read-only would fail a shell's >/dev/null. */
static int close_dev(Error *error) {
    unlink("/dev/fuse");
    unlink("/dev/net/tun");
    rmdir("/dev/net");
    if (chown("/dev", UNMAPPED_ID, UNMAPPED_ID) < 0)
        return fail_errno(error, "cannot protect /dev");
    return 0;
}

/* The code can reopen our pipes through gVisor's /proc, and hutch would take what it wrote to
 * standard error for a message from runsc. The channel is a socket, which cannot be reopened. */
static int leave_standard_error(Error *error) {
    cleanup_close int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0 || dup2(null, STDERR_FILENO) < 0)
        return fail_errno(error, "cannot open /dev/null");
    return 0;
}

/* runsc has the one id that it was given, root's, and files can belong to no other. A user
 * namespace makes that id the sandbox's user, and takes away what the first one allowed. */
int gvisor_enter(Handover *unused, Error *error) {
    TRY(add_dummy_address(error));
    TRY(close_dev(error));
    if (unshare(CLONE_NEWUSER) < 0)
        return fail_errno(error, "cannot make a user namespace in gVisor");
    /* Older releases neither have this file nor ask for it. */
    write_setting(AT_FDCWD, "/proc/self/setgroups", NULL, "deny");
    TRY(write_setting(AT_FDCWD, "/proc/self/uid_map", error, "%d 0 1", SANDBOX_UID));
    TRY(write_setting(AT_FDCWD, "/proc/self/gid_map", error, "%d 0 1", SANDBOX_UID));
    return leave_standard_error(error);
}

/* The /proc that the code sees is read-only, so ids are mapped through another. */
static int open_own_proc(Error *error) {
    cleanup_close int proc = -1;
    if (mkdir(OWN_PROC, 0700) < 0 || mount("proc", OWN_PROC, "proc", 0, NULL) < 0 ||
        (proc = open(OWN_PROC, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        umount2(OWN_PROC, MNT_DETACH) < 0 || rmdir(OWN_PROC) < 0)
        return fail_errno(error, "cannot mount a /proc of hutch-init's own");
    return take_fd(&proc);
}

int gvisor_enter_as_root(Handover *out, Error *error) {
    TRY(add_dummy_address(error));
    TRY(out->proc = open_own_proc(error));
    TRY(close_dev(error));
    return leave_standard_error(error);
}
