#include "store/pull.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/progress.h"
#include "store/tree.h"

#define LOOK_EVERY_MS 100
#define STALL_MAX_S 300
#define COMPLAINT_MAX (64 * KIB)

static uint64_t tree_size(int dir, const char *path) {
    cleanup_dir DIR *entries = open_dir_beneath(dir, path);
    uint64_t size = 0;
    struct stat status;
    for (const char *name; entries && (name = next_entry(entries));)
        if (fstatat(dirfd(entries), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            size += S_ISDIR(status.st_mode) ? tree_size(dirfd(entries), name)
                                            : (uint64_t)status.st_size;
    return size;
}

/* By fork, since posix_spawn() cannot make a child die with its parent. */
static pid_t start_skopeo(const char *const *argv, int complaints, Error *error) {
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(complaints, STDOUT_FILENO) >= 0 && dup2(complaints, STDERR_FILENO) >= 0)
            execv(argv[0], (char **)argv);
        _exit(127);
    }
    return pid < 0 ? fail_errno(error, "cannot start skopeo") : pid;
}

/* Until skopeo ends. It has no bound of its own on size or time. */
static int watch(pid_t pid, const char *layout, uint64_t bytes_max, Error *error) {
    cleanup_free char *above = path_dirname(layout);
    cleanup_close int dir = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_close int handle = process_handle(pid);
    if (dir < 0 || handle < 0)
        return fail(error, EIO, "cannot watch the download");
    uint64_t last_size = 0;
    double changed_ms = clock_ms();
    for (bool ended = false; !ended;) {
        ended = poll(&(struct pollfd){handle, POLLIN}, 1, LOOK_EVERY_MS) == 1;
        uint64_t size = tree_size(dir, path_basename(layout));
        progress_show("downloading", size, 0);
        if (size > bytes_max)
            return fail(error, EFBIG, "it is larger than %llu MB; raise --max-size to allow it",
                        (unsigned long long)(bytes_max / MIB));
        if (size != last_size)
            changed_ms = clock_ms();
        last_size = size;
        if (clock_ms() - changed_ms > STALL_MAX_S * 1000)
            return fail(error, ETIMEDOUT, "nothing has arrived for %d seconds", STALL_MAX_S);
    }
    return 0;
}

static int complain(int complaints, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_strv Strv lines = {0};
    if (lseek(complaints, 0, SEEK_SET) == 0)
        read_all(complaints, COMPLAINT_MAX, &text);
    strv_split(&lines, buf_data(&text), "\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : "it failed without a word";
    const char *message = strstr(last, " msg=");
    return fail(error, EIO, "skopeo: %s", message ? message + strlen(" msg=") : last);
}

int pull_image(const char *reference, bool insecure, uint64_t bytes_max, const char *layout,
               Error *error) {
    cleanup_free char *skopeo = find_program("skopeo", getenv("PATH"));
    if (!skopeo)
        return fail(error, ENOENT, "pulling needs skopeo; run: sudo apt install skopeo");
    cleanup_close int complaints = memory_file("skopeo", "", 0, error);
    TRY(complaints);
    /* skopeo ends the path at its first colon, and the state folder's may hold one. */
    cleanup_free char *above = path_dirname(layout);
    cleanup_close int dir = open(above, O_PATH | O_DIRECTORY);
    if (dir < 0)
        return fail_errno(error, "cannot open %s", above);
    cleanup_free char *from = xasprintf("docker://%s", reference);
    cleanup_free char *to = xasprintf("oci:/proc/self/fd/%d/%s:image", dir, path_basename(layout));
    const char *argv[] = {skopeo,
                          "copy",
                          "--quiet",
                          "--remove-signatures",
                          insecure ? "--src-tls-verify=false" : "--retry-times=2",
                          "--",
                          from,
                          to,
                          NULL};

    pid_t pid = start_skopeo(argv, complaints, error);
    TRY(pid);
    int status, result = watch(pid, layout, bytes_max, error);
    progress_end();
    kill(pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for skopeo");
    TRY(result);
    return status == 0 ? 0 : complain(complaints, error);
}
