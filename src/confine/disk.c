#include "confine/disk.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "confine/trees.h"

/* No data need outlast a crash, and unused inode tables need never take the host's space. */
static const char *const EXT4_OPTIONS[] = {"nobarrier", "noinit_itable", "noauto_da_alloc"};

int disk_mount_device(const char *device, Error *error) {
    cleanup_close int ext4 = fsopen("ext4", FSOPEN_CLOEXEC);
    int result = ext4 < 0 ? -1 : fsconfig(ext4, FSCONFIG_SET_STRING, "source", device, 0);
    for (size_t i = 0; i < COUNT(EXT4_OPTIONS) && result == 0; i++)
        result = fsconfig(ext4, FSCONFIG_SET_FLAG, EXT4_OPTIONS[i], NULL, 0);
    if (result < 0 || fsconfig(ext4, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (result = fsmount(ext4, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)) < 0)
        return fail_errno(error, "cannot mount the sandbox's disk");
    return result;
}

/* fallocate() takes tens of gigabytes a second, which no sampling keeps up with. Many filesystems
 * lack it, so programs write instead. Punching a hole only frees space. Other ABIs are refused by
 * the main filter, and all that hutch runs on are little-endian. */
static int refuse_fallocate(Error *error) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FALLOC_FL_PUNCH_HOLE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(code), code};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) < 0)
        return fail_errno(error, "cannot apply the disk's syscall filter");
    return 0;
}

static int mount_folder(int folder, Error *error) {
    TRY(refuse_fallocate(error));
    int mount = tree_copy(folder, 0, error);
    return mount < 0 ? fail_prefix(error, "cannot mount the sandbox's disk") : mount;
}

int disk_open(const char *path, const Identity *identity, Error *error) {
    cleanup_close int source = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno(error, "cannot open the sandbox's disk");
    cleanup_close int mount =
        S_ISBLK(status.st_mode) ? disk_mount_device(path, error) : mount_folder(source, error);
    TRY(mount);
    if (identity->by_root &&
        fchownat(mount, "", identity->host_uid, identity->host_gid, AT_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot give the disk to the sandbox's user");
    return take_fd(&mount);
}
