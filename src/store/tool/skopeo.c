#include "store/tool/skopeo.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/tool/progress.h"
#include "store/tool/worker.h"
#include "store/tree.h"

#define LOOK_EVERY_MS 100
#define STALL_MAX_S 300
#define COMPLAINT_MAX (64 * KIB)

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
        uint64_t size = tree_disk_usage(dir, path_basename(layout), NULL);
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

/* skopeo ends a layout's path at its first colon, and the state folder's may hold one. So it
 * inherits the folder above, which this opens. */
static int name_layout(const char *layout, char **name, Error *error) {
    cleanup_free char *above = path_dirname(layout);
    int dir = open(above, O_PATH | O_DIRECTORY);
    if (dir < 0)
        return fail_errno(error, "cannot open %s", above);
    *name = xasprintf("oci:/proc/self/fd/%d/%s:" SKOPEO_TAG, dir, path_basename(layout));
    return dir;
}

/* A download has a `layout` to watch. An upload has none, and skopeo shows its progress. */
static int copy(const char *option, const char *from, const char *to, const char *layout,
                uint64_t bytes_max, Error *error) {
    cleanup_free char *skopeo = find_program("skopeo", getenv("PATH"));
    if (!skopeo)
        return fail(error, ENOENT, "this needs skopeo; run: sudo apt install skopeo");
    cleanup_close int complaints = memory_file("skopeo", "", 0, error);
    TRY(complaints);
    const char *argv[] = {skopeo,
                          "copy",
                          layout ? "--quiet" : "--quiet=false",
                          "--remove-signatures",
                          option,
                          "--",
                          from,
                          to,
                          NULL};
    pid_t pid =
        worker_start_program(argv, layout ? complaints : STDERR_FILENO, complaints, SIGKILL, error);
    TRY(pid);
    int status, result = 0;
    if (layout) {
        result = watch(pid, layout, bytes_max, error);
        progress_end();
        kill(pid, SIGKILL);
    }
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for skopeo");
    TRY(result);
    return status == 0 ? 0 : complain(complaints, error);
}

int skopeo_pull(const char *reference, bool insecure, uint64_t bytes_max, const char *layout,
                Error *error) {
    cleanup_free char *from = xasprintf("docker://%s", reference), *to = NULL;
    cleanup_close int dir = name_layout(layout, &to, error);
    TRY(dir);
    return copy(insecure ? "--src-tls-verify=false" : "--retry-times=2", from, to, layout,
                bytes_max, error);
}

int skopeo_push(const char *layout, const char *reference, bool insecure, Error *error) {
    cleanup_free char *from = NULL, *to = xasprintf("docker://%s", reference);
    cleanup_close int dir = name_layout(layout, &from, error);
    TRY(dir);
    return copy(insecure ? "--dest-tls-verify=false" : "--retry-times=2", from, to, NULL, 0, error);
}
