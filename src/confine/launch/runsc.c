#include "confine/launch/runsc.h"

#include <sys/mman.h>
#include <sys/mount.h>

#include "base/io.h"
#include "confine/launch/launcher.h"
#include "confine/launch/renames.h"
#include "wire/launch.h"
#include "wire/places.h"

#define ARGUMENTS_MAX (64 * KIB)

/* A release names each of its flags somewhere in its file. To run it and ask would take longer. */
static int knows_directfs(Error *error) {
    cleanup_close int fd = open(RUNSC_PROGRAM, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    void *file = size < 0 ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return fail_errno(error, "cannot read runsc");
    bool found = memmem(file, (size_t)size, "directfs", strlen("directfs"));
    munmap(file, (size_t)size);
    return found;
}

static int read_arguments(Strv *out, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_strv Strv all = {0};
    TRY(read_file(AT_FDCWD, RUNSC_ARGUMENTS, ARGUMENTS_MAX, &text, error));
    strv_split(&all, buf_data(&text), "\n");
    STRV_FOREACH (argument, &all) {
        int known = streq(argument, RUNSC_NO_DIRECTFS) ? knows_directfs(error) : true;
        TRY(known);
        if (known)
            strv_add(out, argument);
    }
    return 0;
}

int runsc_enter(Handover *unused, Error *error) {
    static const char *const env[] = {NULL};
    const unsigned long restricted = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    cleanup_strv Strv argv = {0};
    /* runsc must be root of its user namespace. On the host it has only the code's rights. */
    TRY(launcher_enter_as(0, unused, error));
    /* It gives its kernel as much memory as it finds in /proc/meminfo. And it mounts a /proc for
     * each of its parts, which the kernel allows only beside one that has nothing covered. */
    if (mount("proc", "/proc", "proc", restricted, NULL) < 0 ||
        mount(RUNSC_ROOT SANDBOX_PROC "/meminfo", "/proc/meminfo", NULL, MS_BIND, NULL) < 0 ||
        mount("proc", RUNSC_WHOLE_PROC, "proc", restricted, NULL) < 0 ||
        mount("tmpfs", RUNSC_STATE, "tmpfs", restricted, "size=16m") < 0)
        return fail_errno(error, "cannot prepare for runsc");
    if (access(RUNSC_HAS_PROJECT, F_OK) == 0)
        TRY(renames_start_listener(RUNSC_ROOT, error));
    TRY(read_arguments(&argv, error));
    if (!argv.items)
        return fail(error, EPROTO, "runsc was given no command");
    execve(RUNSC_PROGRAM, argv.items, (char **)env);
    return fail_errno(error, "cannot start runsc");
}
