#include "confine/ids/root_inside.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "wire/ids.h"

#define BIT(capability) (UINT64_C(1) << (capability))

#define WITH_ONE_ID                                                                                \
    (BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_KILL) | BIT(CAP_NET_BIND_SERVICE))
#define WITH_A_RANGE                                                                               \
    (WITH_ONE_ID | BIT(CAP_CHOWN) | BIT(CAP_FSETID) | BIT(CAP_SETUID) | BIT(CAP_SETGID))

/* The kernel lets nobody trace or renice a process that has a capability which they lack. So
 * hutch-init keeps one that the code cannot get, and that means nothing in a user namespace. Unlike
 * the dumpable flag, which the host's fs.suid_dumpable can undo at a change of uid, it holds for a
 * child that still shares init's memory. */
#define INIT_ONLY BIT(CAP_WAKE_ALARM)

int root_inside_open_proc(Error *error) {
    cleanup_close int proc = fsopen("proc", FSOPEN_CLOEXEC);
    int mounted = proc < 0 || fsconfig(proc, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
                      ? -1
                      : fsmount(proc, FSMOUNT_CLOEXEC,
                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    return mounted < 0 ? fail_errno(error, "cannot mount a /proc of the sandbox's own") : mounted;
}

/* The kernel wants a line of the map to lie within one line of the outer one. */
static int write_map(int proc, const char *path, RootIds ids) {
    return ids == ROOT_IDS_RANGE
               ? write_setting(proc, path, NULL, "0 0 1\n1 1 %u", ID_RANGE_SIZE - 1)
               : write_setting(proc, path, NULL, "0 0 1");
}

/* Only a process of the outer namespace can write such maps. Its exit status is an errno. */
static _Noreturn void map_init(int proc, RootIds ids, int moved) {
    if (read(moved, &(char){0}, 1) != 1)
        _exit(EPIPE);
    _exit(-(write_map(proc, "1/uid_map", ids) ?: write_map(proc, "1/gid_map", ids)));
}

static int move_and_tell(int moved, Error *error) {
    /* The maps of a process that is not dumpable belong to the host's root. No code runs yet. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 || unshare(CLONE_NEWUSER) < 0 ||
        write(moved, "", 1) != 1)
        return fail_errno(error, "cannot create the code's user namespace");
    return 0;
}

int root_inside_nest(int proc, RootIds ids, Error *error) {
    int moved[2], status;
    if (pipe2(moved, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    pid_t mapper = fork();
    if (mapper == 0) {
        close(moved[1]);
        map_init(proc, ids, moved[0]);
    }
    int result =
        mapper < 0 ? fail_errno(error, "cannot start a process") : move_and_tell(moved[1], error);
    close(moved[0]);
    close(moved[1]);
    TRY(result);
    if (TEMP_FAILURE_RETRY(waitpid(mapper, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for the code's ids");
    if (status == 0)
        return 0;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return fail(error, code, "cannot map the code's ids: %s", strerror(code));
}

/* An exec by root, or of a set-uid program, gives exactly the bounding set. */
static int bound_to(uint64_t kept, Error *error) {
    for (int capability = 0; capability < 64; capability++) {
        if (kept & BIT(capability) || prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
            continue;
        /* The kernel knows no more of them. */
        if (errno == EINVAL && capability > CAP_AUDIT_READ)
            break;
        return fail_errno(error, "cannot drop capability %d from the bounding set", capability);
    }
    return 0;
}

typedef struct __user_cap_data_struct CapabilitySets[_LINUX_CAPABILITY_U32S_3];

static int verify(uint64_t kept, const CapabilitySets wanted, Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    CapabilitySets held;
    bool good = syscall(SYS_capget, &header, held) == 0 && memcmp(held, wanted, sizeof held) == 0 &&
                prctl(PR_GET_DUMPABLE) == 0;
    for (int capability = 0; capability < 64; capability++)
        good &= (kept & BIT(capability)) || prctl(PR_CAPBSET_READ, capability, 0, 0, 0) <= 0;
    return good ? 0 : fail(error, EPERM, "privileges remain after they were dropped");
}

int root_inside_drop(RootIds ids, bool allows_set_id, Error *error) {
    uint64_t kept = ids == ROOT_IDS_RANGE ? WITH_A_RANGE : WITH_ONE_ID,
             permitted = kept | INIT_ONLY;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    /* The inheritable set is empty, and with it the ambient one. */
    CapabilitySets sets = {{(uint32_t)kept, (uint32_t)permitted},
                           {(uint32_t)(kept >> 32), (uint32_t)(permitted >> 32)}};
    TRY(bound_to(kept, error));
    if (syscall(SYS_capset, &header, sets) < 0)
        return fail_errno(error, "cannot drop capabilities");
    if (!allows_set_id && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set no-new-privileges");
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot make hutch-init untraceable");
    return verify(kept, sets, error);
}
