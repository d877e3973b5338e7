/* hutch-copy: carries out one job of builder/copy/job.h, in a worker that is shut in with an
 * overlay of the layers. It needs nothing from the image, and runs nothing of it. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/path.h"
#include "builder/copy/job.h"
#include "builder/copy/unpack.h"
#include "confine/overlay.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"
#include "store/tree.h"

#define JOB_BYTES_MAX (16 * MIB)
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

static int new_folder(int dir, const char *name, Error *error) {
    int fd = mkdirat(dir, name, 0755) < 0 ? -1 : openat(dir, name, FOLDER_FLAGS);
    return fd < 0 ? fail_errno(error, "cannot make the folder %s", name) : fd;
}

/* On the new folder `name`, in which it keeps its empty layers. Returns its root. */
static int mount_layers(const Layers *layers, const char *name, int storage, Error *error) {
    cleanup_close int own = new_folder(AT_FDCWD, name, error);
    TRY(own);
    cleanup_close int above = new_folder(own, "above", error),
                      below = new_folder(own, "below", error);
    TRY(MIN(above, below));
    TRY(overlay_mount(
        &(Overlay){.layers = layers, .above = above, .below = below, .storage = storage}, name,
        error));
    int root = open(name, FOLDER_FLAGS);
    return root < 0 ? fail_errno(error, "cannot open the layers") : root;
}

/* No descriptor that it leaves open leads out of the jail. */
static int mount_roots(const CopyJob *job, int *target, int *source, Error *error) {
    cleanup(layers_close) Layers layers = {0}, source_layers = {0};
    TRY(layers_open(&job->layers, &layers, error));
    TRY(layers_open(&job->source_layers, &source_layers, error));
    TRY(jail_become_root(error));
    cleanup_close int storage = open(".", FOLDER_FLAGS);
    TRY(*target = mount_layers(&layers, "target", storage, error));
    if (!job->from_layers)
        return 0;
    cleanup_close int unused = new_folder(AT_FDCWD, "unused", error);
    TRY(unused);
    return *source = mount_layers(&source_layers, "source", unused, error);
}

static int add_item(void *arg, const Item *item, Error *error) {
    Placer *placer = arg;
    bool may_unpack = placer->placement->unpacks && item->named && item->fd >= 0;
    int unpacked = may_unpack ? unpack_item(placer, item, error) : 0;
    return unpacked ? MIN(unpacked, 0) : placer_add(placer, item, error);
}

static int copy(const void *arg, json_t **result, Error *error) {
    const CopyJob *job = arg;
    cleanup_close int target = -1, source = -1;
    umask(022);
    TRY(jail_prepare(JOB_STORAGE, NULL, error));
    TRY(mount_roots(job, &target, &source, error));
    TRY(jail_lock(error));
    cleanup(placer_close) Placer placer = {target, &job->placement, jail_id_count()};
    TRY(placer_open(&placer, error));
    if (job->from_layers)
        TRY(select_items(source, NULL, &job->selection, add_item, &placer, error));
    TRY(spool_replay(STDIN_FILENO, add_item, &placer, error));
    *result = json_pack("{so sb}", "destination", json_from_text(placer.destination), "lost_owners",
                        placer.lost_owners);
    return 0;
}

static int drop(const void *arg, json_t **result, Error *error) {
    const CopyJob *job = arg;
    TRY(jail_enter(JOB_STORAGE "/" OVERLAY_UPPER, NULL, error));
    TRY(jail_become_root(error));
    STRV_FOREACH (path, &job->dropped) {
        cleanup_free char *above = path_dirname(path);
        const char *name = path_basename(path);
        cleanup_close int dir = open_beneath(AT_FDCWD, above, O_PATH | O_DIRECTORY, 0);
        if (dir < 0 || unlinkat(dir, name, 0) == 0 || errno == ENOENT)
            continue;
        int removed = tree_remove(dir, name);
        if (removed < 0)
            return fail(error, -removed, "cannot drop the mount /%.300s: %s", path,
                        strerror(-removed));
    }
    return 0;
}

static int carry_out(json_t **result, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup(copy_job_clear) CopyJob job = {0};
    int got = read_all(STDIN_FILENO, JOB_BYTES_MAX, &text);
    Reader reader = reader_of(buf_data(&text), buf_size(&text));
    get_copy_job(&reader, &job);
    if (got < 0 || !reader_done(&reader))
        return fail(error, EINVAL, "hutch-copy is for `hutch image build` to run");
    if (chdir(job.folder) < 0)
        return fail_errno(error, "cannot enter %s", job.folder);
    if (job.dropped.count > 0)
        return worker_run(drop, &job, -1, result, error);
    cleanup_close int spool = open(JOB_SPOOL, O_RDONLY | O_CLOEXEC);
    if (spool < 0 || unlink(JOB_SPOOL) < 0)
        return fail_errno(error, "cannot open the copy of the sources");
    return worker_run(copy, &job, spool, result, error);
}

int main(void) {
    Error error;
    cleanup_json json_t *answer = NULL;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (carry_out(&answer, &error) < 0)
        answer = json_pack("{so}", "error", json_from_text(error.message));
    return json_dumpf(answer, stdout, 0) < 0;
}
