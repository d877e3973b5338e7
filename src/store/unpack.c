/* The child does all the parsing: of tar, of compression, of JSON. It reports on a pipe, a JSON
 * object to a line, and the parent trusts that no more than the image itself. */
#include "store/unpack.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "store/image.h"
#include "store/jail.h"
#include "store/layer.h"
#include "store/manifest.h"
#include "store/progress.h"

#define REPORT_EVERY_MS 100
#define REPORT_MAX (IMAGE_RECORD_MAX / 2)

typedef struct UnpackChild {
    const Unpack *request;
    char step[64];
    uint64_t step_size; /* or 0 if unknown */
    double reported_ms;
} UnpackChild;

/* Takes `message`. */
static void report(json_t *message) {
    cleanup_buf Buf line = {0};
    json_append(&line, message, 0);
    json_decref(message);
    buf_add_text(&line, "\n");
    if (write_all(STDOUT_FILENO, buf_data(&line), buf_size(&line)) < 0)
        _exit(1);
}

static void report_progress(void *arg, uint64_t done) {
    UnpackChild *child = arg;
    if (done > 0 && clock_ms() - child->reported_ms < REPORT_EVERY_MS)
        return;
    child->reported_ms = clock_ms();
    report(json_pack("{ss sI sI}", "step", child->step, "done", (json_int_t)done, "total",
                     (json_int_t)child->step_size));
}

static int apply(UnpackChild *child, Layer *layer, int root, Error *error) {
    struct stat status;
    bool sized = fstat(layer->input, &status) == 0 && S_ISREG(status.st_mode);
    child->step_size = sized ? (uint64_t)status.st_size : 0;
    layer->progress = report_progress;
    layer->arg = child;
    report_progress(child, 0);
    return layer_apply(layer, root, error);
}

static int apply_layer(UnpackChild *child, int source, const Manifest *manifest, size_t index,
                       UnpackBudget *budget, int root, Error *error) {
    cleanup_close int fd = blob_open(source, &manifest->layers[index], budget->bytes_max, error);
    TRY(fd);
    Layer layer = {.input = fd,
                   .whiteouts = true,
                   .budget = budget,
                   .diff_id = manifest->diff_ids.items[index]};
    return apply(child, &layer, root, error);
}

static json_t *describe(const char *digest, const UnpackBudget *budget, const Strv *env) {
    return json_pack("{s{ss sI so}}", "image", "digest", digest, "size", (json_int_t)budget->bytes,
                     "env", json_from_strv(env));
}

static int apply_layers(UnpackChild *child, int source, const Manifest *manifest, Error *error) {
    UnpackBudget budget = {child->request->bytes_max, UNPACK_ENTRIES_MAX};
    cleanup_close int root = make_dirs_beneath(AT_FDCWD, IMAGE_ROOT, 0755);
    if (root < 0)
        return fail(error, -root, "cannot make the image's folder: %s", strerror(-root));
    for (size_t i = 0; i < manifest->layer_count; i++) {
        snprintf(child->step, sizeof child->step, "layer %zu of %zu", i + 1, manifest->layer_count);
        if (apply_layer(child, source, manifest, i, &budget, root, error) < 0)
            return fail_prefix(error, "%s", child->step);
    }
    report(describe(manifest->id, &budget, &manifest->env));
    return 0;
}

/* Only its contents tell what an archive is, and a pipe cannot be read twice. So each is unpacked
 * first: it then either holds a manifest or is the root filesystem itself. */
static int unpack_in_jail(const Unpack *request, Error *error) {
    UnpackChild child = {request, "reading the archive"};
    UnpackBudget budget = {request->bytes_max, UNPACK_ENTRIES_MAX};
    Layer outer = {.input = STDIN_FILENO, .budget = &budget};
    cleanup_close int source = open(JAIL_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source < 0)
        return fail_errno(error, "cannot open the folder");
    if (!request->folder)
        TRY(apply(&child, &outer, source, error));

    cleanup(manifest_clear) Manifest manifest = {0};
    int found = manifest_read(source, request->tag, &manifest, error);
    TRY(found);
    if (found)
        return apply_layers(&child, source, &manifest, error);
    if (request->folder)
        return fail(error, EINVAL, "the folder is no OCI layout; pack a root filesystem with tar");
    if (request->tag)
        return fail(error, EINVAL, "a root filesystem has no tags to choose from with --tag");
    if (budget.entries == 0)
        return fail(error, EINVAL, "the archive is empty");
    if (rename(JAIL_SOURCE, IMAGE_ROOT) < 0)
        return fail_errno(error, "cannot move the files into place");
    report(describe(outer.digest, &budget, &(Strv){0}));
    return 0;
}

static _Noreturn void be_child(const Unpack *request, int reports, pid_t parent) {
    Error error;
    if (dup2(reports, STDOUT_FILENO) < 0 ||
        dup2(request->folder ? reports : request->archive, STDIN_FILENO) < 0)
        _exit(1);
    if (jail_enter(request->work, request->folder, parent, &error) < 0 ||
        unpack_in_jail(request, &error) < 0) {
        report(json_pack("{so}", "error", json_from_text(error.message)));
        _exit(1);
    }
    _exit(0);
}

static int handle_report(const char *line, json_t **image, Error *error) {
    cleanup_json json_t *message = NULL;
    if (json_parse(line, strlen(line), &message, error) < 0)
        return fail(error, EFBIG, "its configuration is too large");
    const char *text;
    json_int_t done, total;
    json_t *env;
    if (json_unpack(message, "{ss}", "error", &text) == 0)
        return fail(error, EINVAL, "%s", text);
    if (json_unpack(message, "{ss sI sI}", "step", &text, "done", &done, "total", &total) == 0)
        progress_show(text, (uint64_t)done, (uint64_t)total);
    else if (!*image && json_unpack(message, "{s{ss sI so!}}", "image", "digest", &text, "size",
                                    &total, "env", &env) == 0)
        *image = json_incref(json_object_get(message, "image"));
    return 0;
}

static int follow_reports(int fd, json_t **image, Error *error) {
    FILE *reports = fdopen(fd, "r");
    if (!reports)
        abort();
    cleanup_free char *line = xcalloc(1, REPORT_MAX);
    int result = 0;
    while (result == 0 && fgets(line, REPORT_MAX, reports))
        result = handle_report(line, image, error);
    fclose(reports);
    progress_end();
    return result;
}

int unpack_image(const Unpack *request, json_t **out, Error *error) {
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int reading = ends[0], writing = ends[1];
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start a process");
    if (pid == 0)
        be_child(request, writing, parent);
    close_fd(&writing);

    cleanup_json json_t *image = NULL;
    int result = follow_reports(take_fd(&reading), &image, error);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    TRY(result);
    if (!image)
        return fail(error, EIO, "the process that unpacks it ended early: %s",
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reason given");
    *out = TAKE(image);
    return 0;
}
