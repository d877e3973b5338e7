#include "store/files/attributes.h"

#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

bool is_opaque(int fd) {
    char value;
    return fgetxattr(fd, OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
}

bool xattr_is_kept(const char *name) {
    return (text_after(name, "user.") && !text_after(name, "user.overlay.")) ||
           streq(name, "security.capability") || streq(name, "system.posix_acl_access") ||
           streq(name, "system.posix_acl_default");
}

int xattr_list(int fd, Strv *out, Error *error) {
    char names[XATTR_LIST_MAX];
    ssize_t size = fd < 0 ? 0 : flistxattr(fd, NULL, 0);
    if (size > 0)
        size = flistxattr(fd, names, sizeof names);
    if (size < 0 && errno != ENOTSUP)
        return fail_errno(error, "cannot list its attributes");
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        strv_add(out, names + at);
    strv_sort(out);
    return 0;
}

int xattr_list_kept(int fd, Strv *out, Error *error) {
    cleanup_strv Strv all = {0};
    TRY(xattr_list(fd, &all, error));
    STRV_FOREACH (name, &all)
        if (xattr_is_kept(name))
            strv_add(out, name);
    return 0;
}

int xattr_each(int fd, XattrVisitor *visit, void *arg, Error *error) {
    cleanup_strv Strv names = {0};
    TRY(xattr_list_kept(fd, &names, error));
    STRV_FOREACH (name, &names) {
        cleanup_free char *value = xcalloc(1, XATTR_VALUE_MAX);
        ssize_t size = fgetxattr(fd, name, value, XATTR_VALUE_MAX);
        if (size < 0)
            return fail_errno(error, "cannot read its attribute %s", name);
        TRY(visit(arg, name, value, (size_t)size, error));
    }
    return 0;
}

int attributes_set(int dir, const char *name, const struct stat *status, Error *error) {
    const struct timespec times[] = {status->st_mtim, status->st_mtim};
    if (fchownat(dir, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(status->st_mode) && fchmodat(dir, name, status->st_mode & 07777, 0) < 0) ||
        utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot set its owner, mode and time");
    return 0;
}

typedef struct Target {
    int dir;
    const char *name;
} Target;

static int copy_xattr(void *arg, const char *name, const void *value, size_t size, Error *error) {
    const Target *target = arg;
    cleanup_close int fd = openat(target->dir, target->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fsetxattr(fd, name, value, size, 0) < 0)
        return fail_errno(error, "cannot set its attribute %s", name);
    return 0;
}

int attributes_copy(int dir, const char *name, const struct stat *status, int from, Error *error) {
    TRY(attributes_set(dir, name, status, error));
    return xattr_each(from, copy_xattr, &(Target){dir, name}, error);
}
