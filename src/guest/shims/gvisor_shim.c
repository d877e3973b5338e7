/* Preloaded into programs under gVisor, to cover faults of the releases that Debian ships. This is
 * a convenience: no protection rests on it. */
#include <asm/errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>

/* Declared here, and linked against no C library, so that it loads beside that of any image. */
long syscall(long number, ...);
int statx(int dir, const char *path, int flags, unsigned mask, void *out);
int fstatat(int dir, const char *path, void *out, int flags);
long lgetxattr(const char *path, const char *name, void *value, unsigned long size);
int *__errno_location(void);
const char *__asan_default_options(void);

/* Releases before 2023 fail a stat that carries AT_NO_AUTOMOUNT, as those of ls, stat, du and find
 * do. Nothing there automounts, so the flag is dropped. */
int statx(int dir, const char *path, int flags, unsigned mask, void *out) {
    return (int)syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}

int fstatat(int dir, const char *path, void *out, int flags) {
    return (int)syscall(SYS_newfstatat, dir, path, out, flags & ~AT_NO_AUTOMOUNT);
}

/* Those of 2024 give EBADF for any attribute of a symbolic link, and `ls -l` asks for one. */
long lgetxattr(const char *path, const char *name, void *value, unsigned long size) {
    long result = syscall(SYS_lgetxattr, path, name, value, size);
    if (result < 0 && *__errno_location() == EBADF)
        *__errno_location() = ENODATA;
    return result;
}

/* AddressSanitizer ends a program in which any library is loaded before its own, unless told this.
 */
const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
