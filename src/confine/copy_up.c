/* Two passes. The first copies every file up where it is, which takes the time and the space and
 * changes nothing that can be seen. The second only moves names, and is undone if it fails. The
 * caller of this file has no more rights than the code, so a race gains the code nothing. */
#include "confine/copy_up.h"

#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/path.h"
#include "confine/seccomp/table.h"

#define DEPTH_MAX 128
#define SPARE_NAME ".hutch-renaming"
#define FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const int RENAMES[] = {
#ifdef SYS_rename
    SYS_rename,
#endif
    SYS_renameat,
    SYS_renameat2,
};

void copy_up_divert(Buf *program) {
    const struct sock_filter start[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_ARCH, 0, 1 + 2 * COUNT(RENAMES)),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    buf_add(program, start, sizeof start);
    for (size_t i = 0; i < COUNT(RENAMES); i++) {
        const struct sock_filter divert[] = {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RENAMES[i], 0, 1),
                                             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)};
        buf_add(program, divert, sizeof divert);
    }
}

bool copy_up_is_rename(const struct seccomp_data *call) {
    bool found = false;
    for (size_t i = 0; i < COUNT(RENAMES); i++)
        found |= call->nr == RENAMES[i];
    return found && call->arch == SYSCALL_ARCH;
}

static int list(int dir, Strv *names) {
    cleanup_dir DIR *entries = fdopendir(openat(dir, ".", FOLDER));
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strv_add(names, entry->d_name);
    return entries ? 0 : -1;
}

/* Setting a time, even to what it is, copies a file up. A mount would not move with its folder. */
static int touch(int dir, const char *name, struct statx *status) {
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, status) < 0 ||
        (status->stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return -1;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec}};
    return utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
}

static int touch_tree(int parent, const char *name, unsigned depth, size_t *count) {
    struct statx status;
    cleanup_strv Strv names = {0};
    if (++*count > COPY_UP_ENTRIES_MAX || depth > DEPTH_MAX || touch(parent, name, &status) < 0)
        return -1;
    if (!S_ISDIR(status.stx_mode))
        return 0;
    cleanup_close int dir = openat(parent, name, FOLDER);
    TRY(list(dir, &names));
    STRV_FOREACH (child, &names)
        TRY(touch_tree(dir, child, depth + 1, count));
    return 0;
}

static void set_mode(int dir, mode_t mode, PlainCall *plain) {
    plain(SYS_fchmodat, dir, ".", mode & ALLPERMS, 0);
}

/* Moves all that is in one folder to another, which it makes if need be, and removes the first. */
static int move_tree(int from_parent, const char *from_name, int to_parent, const char *to_name,
                     unsigned depth, PlainCall *plain) {
    struct stat status, child_status;
    cleanup_strv Strv names = {0};
    cleanup_close int from = openat(from_parent, from_name, FOLDER);
    if (depth > DEPTH_MAX || from < 0 || fstat(from, &status) < 0 || list(from, &names) < 0 ||
        (mkdirat(to_parent, to_name, 0700) < 0 && errno != EEXIST))
        return -1;
    cleanup_close int to = openat(to_parent, to_name, FOLDER);
    int result = to < 0 ? -1 : 0;
    set_mode(from, status.st_mode | S_IRWXU, plain);
    set_mode(to, S_IRWXU, plain);
    for (size_t i = 0; i < names.count && result == 0; i++) {
        const char *name = names.items[i];
        bool folder = fstatat(from, name, &child_status, AT_SYMLINK_NOFOLLOW) == 0 &&
                      S_ISDIR(child_status.st_mode);
        result = folder ? move_tree(from, name, to, name, depth + 1, plain)
                        : plain(SYS_renameat, from, name, (uintptr_t)to, (uintptr_t)name);
    }
    /* Without the right to give it away, the folder was ours already. */
    (void)!fchown(to, status.st_uid, status.st_gid);
    futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
    set_mode(to, status.st_mode, plain);
    set_mode(from, status.st_mode, plain);
    return result < 0 ? -1 : unlinkat(from_parent, from_name, AT_REMOVEDIR);
}

/* Once touched, a folder that is in a lower layer too has one link. So has every folder on Btrfs,
 * which only a trial tells apart. */
static bool is_stuck(int parent, const char *name, PlainCall *plain) {
    struct statx status;
    struct stat touched;
    if (touch(parent, name, &status) < 0 ||
        fstatat(parent, name, &touched, AT_SYMLINK_NOFOLLOW) < 0 || touched.st_nlink != 1 ||
        faccessat(parent, SPARE_NAME, F_OK, 0) == 0)
        return false;
    int moved = plain(SYS_renameat, parent, name, (uintptr_t)parent, (uintptr_t)SPARE_NAME);
    if (moved == 0)
        plain(SYS_renameat, parent, SPARE_NAME, (uintptr_t)parent, (uintptr_t)name);
    return moved == -EXDEV;
}

void copy_up_folder(int dir, const char *path, dev_t spared, PlainCall *plain) {
    struct stat status;
    struct statfs filesystem;
    cleanup_free char *bare = xstrdup(path);
    for (size_t size = strlen(bare); size > 1 && bare[size - 1] == '/';)
        bare[--size] = '\0';
    const char *name = path_basename(bare);
    if (fstatat(dir, bare, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode) ||
        status.st_dev == spared || streq(name, ".") || streq(name, ".."))
        return;
    /* The links of /proc would lead to our descriptors, not the caller's. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS};
    cleanup_free char *above = xasprintf("%.*s.", (int)(name - bare), bare);
    cleanup_close int parent = plain(SYS_openat2, dir, above, (uintptr_t)&how, sizeof how);
    if (parent < 0 || fstatfs(parent, &filesystem) < 0 ||
        filesystem.f_type != OVERLAYFS_SUPER_MAGIC || !is_stuck(parent, name, plain) ||
        touch_tree(parent, name, 0, &(size_t){0}) < 0)
        return;
    if (move_tree(parent, name, parent, SPARE_NAME, 0, plain) < 0 ||
        plain(SYS_renameat, parent, SPARE_NAME, (uintptr_t)parent, (uintptr_t)name) < 0)
        move_tree(parent, SPARE_NAME, parent, name, 0, plain);
}

static void copy_up_operand(pid_t pid, int dir, uint64_t address, dev_t spared, PlainCall *plain) {
    char path[PATH_MAX];
    cleanup_free char *memory_name = xasprintf("/proc/%d/mem", pid);
    cleanup_free char *start_name =
        dir == AT_FDCWD ? xasprintf("/proc/%d/cwd", pid) : xasprintf("/proc/%d/fd/%d", pid, dir);
    cleanup_close int memory = open(memory_name, O_RDONLY | O_CLOEXEC);
    cleanup_close int start = open(start_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    ssize_t size = memory < 0 ? -1 : pread(memory, path, sizeof path, (off_t)address);
    if (size > 0 && memchr(path, '\0', (size_t)size))
        copy_up_folder(start, path, spared, plain);
}

void copy_up_for_call(const struct seccomp_notif *call, dev_t spared, PlainCall *plain) {
    const __u64 *args = call->data.args;
    pid_t pid = (pid_t)call->pid;
    bool has_dirs = call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
    copy_up_operand(pid, has_dirs ? (int)args[0] : AT_FDCWD, args[has_dirs], spared, plain);
    if (call->data.nr == SYS_renameat2 && (args[4] & RENAME_EXCHANGE))
        copy_up_operand(pid, (int)args[2], args[3], spared, plain);
}
