/* Every cgroup of ours is a child of the caller's own, called hutch-OWNER-ID. OWNER is a random
 * number, and its process holds a lock on that byte of the parent folder. The kernel drops the lock
 * however the process ends, so anybody can tell what is abandoned, even from another PID namespace
 * or after the process's id has been used again. */
#include "limits/cgroup.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "limits/procfs.h"

#define NAME_PREFIX "hutch-"
#define OWNER_DIGITS 8
#define QUOTA_MIN_US 1000
#define LINGER_WAIT_US 250
#define LINGER_TRIES 400
/* memory.stat is slow to read, and most sandboxes are smaller than this. */
#define CACHE_MATTERS_BYTES (16 * MIB)

int cgroup_view_read(CgroupView *view, Error *error) {
    cgroup_view_clear(view);
    TRY(read_file(AT_FDCWD, "/proc/self/cgroup", MIB, &view->membership, error));
    return read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &view->mounts, error);
}

void cgroup_view_clear(CgroupView *view) {
    buf_clear(&view->membership);
    buf_clear(&view->mounts);
}

/* An empty list holds the empty word. */
static bool comma_list_has(const char *list, const char *word) {
    for (const char *at = list;; at++) {
        const char *rest = text_after(at, word);
        if (rest && (*rest == ',' || *rest == '\0'))
            return true;
        if (!(at = strchr(at, ',')))
            return false;
    }
}

char *cgroup_own_path(const CgroupView *view, const char *controller) {
    cleanup_free char *text = xstrdup(buf_data(&view->membership));
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && comma_list_has(controllers, controller))
            return xstrdup(line);
    }
    return NULL;
}

/* mountinfo writes a space as \040, and so on. */
static char *unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = escaped ? (char)((from[1] & 3) << 6 | (from[2] & 7) << 3 | (from[3] & 7)) : *from;
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* A line is: ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS */
static char *folder_in_mount(char *line, const char *controller, const char *path) {
    const char *type = strstr(line, controller[0] ? " - cgroup " : " - cgroup2 ");
    if (!type || (controller[0] && !comma_list_has(strrchr(type, ' ') + 1, controller)))
        return NULL;
    char *fields[5];
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return NULL;
    const char *below = path_within(path, unescape(fields[3]));
    if (!below || path_has_segment(below, ".."))
        return NULL;
    return xasprintf("%s%s%s", unescape(fields[4]), below[0] ? "/" : "", below);
}

/* In a container a mount may show only part of the tree, so the usual places cannot be assumed. */
char *cgroup_own_folder(const CgroupView *view, const char *controller) {
    cleanup_free char *path = cgroup_own_path(view, controller);
    cleanup_free char *text = xstrdup(buf_data(&view->mounts));
    char *last = NULL;
    for (char *rest = text, *line; path && (line = strsep(&rest, "\n"));) {
        char *folder = folder_in_mount(line, controller, path);
        if (folder) {
            free(last);
            last = folder;
        }
    }
    return last;
}

uint32_t cgroup_new_owner(void) {
    uint32_t owner;
    random_bytes(&owner, sizeof owner);
    return owner >> 1;
}

char *cgroup_child_name(uint32_t owner, const char *id) {
    return xasprintf(NAME_PREFIX "%0*" PRIx32 "-%s", OWNER_DIGITS, owner, id);
}

static bool owner_of(const char *name, uint32_t *out) {
    const char *digits = text_after(name, NAME_PREFIX);
    if (!digits || strspn(digits, "0123456789abcdef") != OWNER_DIGITS ||
        digits[OWNER_DIGITS] != '-')
        return false;
    *out = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

static bool owner_lives(const CgroupHome *home, uint32_t owner) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = owner, .l_len = 1};
    return fcntl(home->dir, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

static void sweep(const CgroupHome *home) {
    struct stat status;
    if (fstat(home->dir, &status) == 0 && status.st_nlink == 2)
        return; /* no folders in it */
    cleanup_dir DIR *dir = opendir(home->folder);
    uint32_t living = home->owner, owner;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!owner_of(entry->d_name, &owner) || owner == living)
            continue;
        if (owner_lives(home, owner))
            living = owner;
        else
            unlinkat(home->dir, entry->d_name, AT_REMOVEDIR); /* refused unless it is empty */
    }
}

int cgroup_home_open(CgroupHome *home, const char *folder, uint32_t owner, Error *error) {
    *home = (CgroupHome){.folder = xstrdup(folder), .owner = owner};
    home->dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs fs;
    if (home->dir < 0 || fstatfs(home->dir, &fs) < 0)
        return fail_errno(error, "cannot open the cgroup %s", folder);
    if (fs.f_type != CGROUP_SUPER_MAGIC && fs.f_type != CGROUP2_SUPER_MAGIC)
        return fail(error, ENOENT, "another mount hides the cgroup %s", folder);
    if (faccessat(home->dir, ".", W_OK, 0) < 0)
        return fail_errno(error, "cannot write to the cgroup %s", folder);
    struct flock lock = {.l_type = F_RDLCK, .l_start = owner, .l_len = 1};
    if (fcntl(home->dir, F_OFD_SETLK, &lock) < 0)
        return fail_errno(error, "cannot lock the cgroup %s", folder);
    sweep(home);
    return 0;
}

/* A cgroup can stay busy for a moment after its last process was reaped. */
static void remove_lingering(CgroupHome *home) {
    cleanup_strv Strv names = home->lingering;
    home->lingering = (Strv){0};
    STRV_FOREACH (name, &names)
        if (unlinkat(home->dir, name, AT_REMOVEDIR) < 0 && errno == EBUSY)
            strv_add(&home->lingering, name);
}

void cgroup_home_close(CgroupHome *home) {
    if (!home->folder)
        return;
    for (int i = 0; i < LINGER_TRIES && home->lingering.count > 0; i++) {
        usleep(LINGER_WAIT_US);
        remove_lingering(home);
    }
    strv_clear(&home->lingering);
    close_fd(&home->dir);
    free(TAKE(home->folder));
}

int cgroup_make(const CgroupHome *home, const char *child, Error *error) {
    if (mkdirat(home->dir, child, 0755) < 0)
        return fail_errno(error, "cannot make a cgroup in %s", home->folder);
    return 0;
}

void cgroup_remove(CgroupHome *home, const char *child) {
    strv_add(&home->lingering, child);
    remove_lingering(home);
}

int cgroup_open_file(const CgroupHome *home, const char *child, const char *file, int flags) {
    cleanup_free char *path = path_join(child, file);
    return openat(home->dir, path, flags | O_CLOEXEC);
}

int cgroup_set(const CgroupHome *home, const char *child, const char *file, Error *error,
               const char *format, ...) {
    char value[64];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    cleanup_close int fd = cgroup_open_file(home, child, file, O_WRONLY);
    if (fd < 0 || write(fd, value, strlen(value)) < 0)
        return fail_errno(error, "cannot write \"%s\" to %s/%s/%s", value, home->folder, child,
                          file);
    return 0;
}

bool cgroup_get(const CgroupHome *home, const char *child, const char *file, const char *key,
                uint64_t *out) {
    cleanup_free char *path = path_join(child, file);
    KernelText text;
    return kernel_text_read(home->dir, path, &text) && kernel_text_number(&text, key, out);
}

uint64_t cgroup_uncached(const CgroupHome *home, const char *child, bool is_v1, uint64_t used) {
    cleanup_free char *path = path_join(child, "memory.stat");
    KernelText text;
    uint64_t inactive = 0, active = 0;
    if (used > CACHE_MATTERS_BYTES && kernel_text_read(home->dir, path, &text)) {
        kernel_text_number(&text, is_v1 ? "total_inactive_file " : "inactive_file ", &inactive);
        kernel_text_number(&text, is_v1 ? "total_active_file " : "active_file ", &active);
    }
    return used - MIN(used, inactive + active);
}

uint64_t cgroup_cpu_quota(double cpus) {
    return MAX((uint64_t)(cpus * CGROUP_PERIOD_US), QUOTA_MIN_US);
}

CgroupSet *cgroup_set_new(Limiter *limiter, uint32_t owner, const char *id) {
    CgroupSet *limit_group = NEW(CgroupSet);
    limit_group->limit_group = (LimitGroup){.limiter = limiter, .cgroup_fds.dir = -1};
    limit_group->name = cgroup_child_name(owner, id);
    limit_group->peak = -1;
    return limit_group;
}
