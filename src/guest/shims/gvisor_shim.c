/* Preloaded into programs under gVisor. Releases before 2023, Debian 12's among them, fail a stat
 * that carries AT_NO_AUTOMOUNT, as those of ls, stat, du and find do. Nothing there automounts, so
 * the flag is dropped. This is a convenience: no protection rests on it. */
#include <linux/fcntl.h>
#include <sys/syscall.h>

/* Declared here, and linked against no C library, so that it loads beside that of any image. */
long syscall(long number, ...);
int statx(int dir, const char *path, int flags, unsigned mask, void *out);
int fstatat(int dir, const char *path, void *out, int flags);
const char *__asan_default_options(void);

int statx(int dir, const char *path, int flags, unsigned mask, void *out) {
    return (int)syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}

int fstatat(int dir, const char *path, void *out, int flags) {
    return (int)syscall(SYS_newfstatat, dir, path, out, flags & ~AT_NO_AUTOMOUNT);
}

/* AddressSanitizer ends a program in which any library is loaded before its own, unless told this.
 */
const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
