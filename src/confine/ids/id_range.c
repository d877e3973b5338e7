#include "confine/ids/id_range.h"

#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"

#define MAPPER_DIRS "/usr/bin:/bin:/usr/local/bin:/run/wrappers/bin"
#define MAPPER_TIMEOUT_MS 20000

char *id_range_find_mapper(const char *name) {
    return find_program(name, MAPPER_DIRS);
}

static int run_mapper(const char *name, pid_t pid, unsigned root, unsigned next, Error *error) {
    cleanup_free char *program = id_range_find_mapper(name);
    if (!program)
        return fail(error, ENOENT, "%s is missing; run: sudo apt install uidmap", name);
    cleanup_strv Strv argv = {0};
    cleanup_free char *words = xasprintf("%d 0 %u 1 1 %u %u", pid, root, next, ID_RANGE_SIZE - 1);
    strv_add(&argv, program);
    strv_split(&argv, words, " ");
    cleanup_buf Buf said = {0};
    int status = spawn_and_wait((const char *const *)argv.items, NULL, NULL, NULL, &said,
                                MAPPER_TIMEOUT_MS, error);
    TRY(status);
    if (status != 0)
        return fail(error, EPERM, "cannot use the subordinate ids: %.*s",
                    (int)strcspn(buf_data(&said), "\n"), buf_data(&said));
    return 0;
}

int id_range_map(const IdRange *range, pid_t pid, Error *error) {
    if (range->source == IDS_SUBORDINATE) {
        TRY(run_mapper("newuidmap", pid, range->root_uid, range->next_uid, error));
        return run_mapper("newgidmap", pid, range->root_gid, range->next_gid, error);
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_close int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return fail_errno(error, "cannot open %s", path);
    unsigned count = range->source == IDS_SPARE ? ID_RANGE_SIZE : 1;
    /* The kernel's condition for a map that an ordinary user writes. */
    if (range->source == IDS_SINGLE)
        TRY(write_setting(dir, "setgroups", error, "deny"));
    TRY(write_setting(dir, "uid_map", error, "0 %u %u", range->root_uid, count));
    return write_setting(dir, "gid_map", error, "0 %u %u", range->root_gid, count);
}

/* Only a process that stays outside a namespace can give it more than its maker's id. */
static _Noreturn void map_parent(const IdRange *range, pid_t parent, int channel) {
    Error error = {0};
    char ready;
    if (read_exactly(channel, &ready, 1) < 0)
        _exit(1);
    id_range_map(range, parent, &error);
    _exit(write_all(channel, &error, sizeof error) < 0);
}

static int unshare_and_be_mapped(int channel, Error *error) {
    Error outcome;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return fail_errno(error, "cannot make namespaces (`hutch doctor` says why)");
    if (write_all(channel, "", 1) < 0 || read_exactly(channel, &outcome, sizeof outcome) < 0)
        return fail(error, EIO, "the process that maps ids ended early");
    return outcome.code ? fail(error, outcome.code, "%s", outcome.message) : 0;
}

int id_range_enter(const IdRange *range, Error *error) {
    int ends[2];
    if (geteuid() != range->root_uid && setgroups(0, NULL) < 0)
        return fail_errno(error, "cannot drop root's supplementary groups");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket");
    cleanup_close int ours = ends[0], theirs = ends[1];
    pid_t self = getpid(), mapper = fork();
    if (mapper < 0)
        return fail_errno(error, "cannot start a process");
    if (mapper == 0) {
        close_fd(&ours);
        map_parent(range, self, theirs);
    }
    close_fd(&theirs);
    int result = unshare_and_be_mapped(ours, error);
    close_fd(&ours);
    TEMP_FAILURE_RETRY(waitpid(mapper, NULL, 0));
    return result;
}

int id_range_become_root(const IdRange *range, Error *error) {
    if ((range->source != IDS_SINGLE && setgroups(0, NULL) < 0) || setresgid(0, 0, 0) < 0 ||
        setresuid(0, 0, 0) < 0)
        return fail_errno(error, "cannot become root of the user namespace");
    return 0;
}
