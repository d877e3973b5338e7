#include "run/session/origin.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "backend/level.h"
#include "base/alloc.h"
#include "base/path.h"
#include "language/needs.h"
#include "wire/places.h"

/* From it on, tmpfs has the attributes that an overlay needs. */
#define MOUNTING_KERNEL "6.6"

static const unsigned char SAVER[] = {
#include "memory_save.inc"
};
static const unsigned char RESTORER[] = {
#include "memory_restore.inc"
};

int origin_check(const Snapshot *from, const Policy *policy, Error *error) {
    const char *image = json_text_at(from->record, "image"),
               *project = json_text_at(from->record, "project");
    bool is_root = json_is_true(json_object_get(from->record, "writable_root"));
    TRY(level_check_snapshots(policy, error));
    if (is_root != policy->writable_root)
        return fail(error, EINVAL,
                    "the snapshot is of a sandbox %s writable_root, and so must this one be",
                    is_root ? "with" : "without");
    if (is_root && !streq(image, policy->image))
        return fail(error, EINVAL,
                    "the snapshot is of the image %.200s, which must be this sandbox's too", image);
    if (project[0] && !streq(project, policy->project ?: ""))
        return fail(
            error, EINVAL,
            "the snapshot holds changes to %.300s, which must be this sandbox's project too",
            project);
    return 0;
}

static void choose_files(SaveRequest *files, const Plan *plan) {
    const Layout *layout = &plan->layout;
    cleanup_strv Strv tops = {0};
    files->prefix = xstrdup(SNAPSHOT_FILES);
    strv_split(&tops, layout->writable_root ? "/" : SANDBOX_WORKSPACE " /tmp " SANDBOX_HOME, " ");
    strv_split(&tops, SANDBOX_PIP_COPIES " " SANDBOX_NPM_COPIES, " ");
    strv_split(&files->skipped, "/dev /proc /sys " SANDBOX_ASSETS " " SANDBOX_RUN, " ");
    for (size_t i = 0; i < layout->mount_count; i++)
        strv_add(&files->skipped, layout->mounts[i].target);
    STRV_FOREACH (top, &tops)
        if (!strv_contains(&files->skipped, top))
            strv_add(&files->tops, top);
    for (size_t i = 0; layout->writable_root && i < layout->file_count; i++)
        if (path_within(layout->files[i].path, "/etc"))
            strv_add(&files->covered, layout->files[i].path);
    /* gVisor's backend adds this one. */
    if (plan->backend->wall)
        strv_add(&files->covered, "/etc/ld.so.preload");
}

/* For root the snapshot must be id-mapped, which not every filesystem can be. */
static bool can_mount(const Snapshot *from, const Plan *plan) {
    struct utsname kernel;
    struct statfs where;
    return plan->backend->takes_snapshot && uname(&kernel) == 0 &&
           strverscmp(kernel.release, MOUNTING_KERNEL) >= 0 && fstatfs(from->dir, &where) == 0 &&
           (where.f_type == EXT4_SUPER_MAGIC || where.f_type == XFS_SUPER_MAGIC ||
            where.f_type == BTRFS_SUPER_MAGIC || where.f_type == TMPFS_MAGIC);
}

/* Only what lies beneath `part` is sent: `target` is there already. */
static void load_later(Origin *origin, const char *part, const char *target) {
    origin->unloaded = origin->unloaded ?: json_array();
    json_array_append_new(origin->unloaded,
                          json_pack("{ss so}", "part", part, "to", json_from_text(target + 1)));
}

static bool may_have_packages(const Strv *layers) {
    STRV_FOREACH (layer, layers) {
        cleanup_close int top = open(layer, O_PATH | O_DIRECTORY | O_CLOEXEC);
        cleanup_close int found = open_beneath(top, &SANDBOX_RUN[1], O_PATH | O_DIRECTORY, 0);
        if (found >= 0 || found == -EACCES)
            return true;
    }
    return false;
}

static void add_files(Origin *origin, Plan *plan) {
    Layout *layout = &plan->layout;
    cleanup_strv Strv layers = {0};
    snapshot_layers(origin->from, &layers);
    if (!layout->writable_root && can_mount(origin->from, plan)) {
        strv_extend(&origin->bases, &layers);
        strv_extend(&layout->snapshot, &layers);
        plan->setup.copies_up = true;
        return;
    }
    if (layout->writable_root) {
        strv_clear(&layout->layers);
        strv_extend(&layout->layers, &layers);
        plan->lacks_layers = false;
    }
    /* What a mount covers now is left alone, since that is the host's. */
    STRV_FOREACH (top, &origin->files.tops) {
        cleanup_free char *part = xasprintf(SNAPSHOT_FILES "%s", top);
        if (!layout->writable_root && !path_within(top, SANDBOX_RUN))
            load_later(origin, part, top);
    }
    if (may_have_packages(&layers))
        load_later(origin, SNAPSHOT_FILES SANDBOX_RUN, SANDBOX_RUN);
}

void origin_add_saver(Plan *plan) {
    layout_add_file(&plan->layout, RUNTIME_LIB "/memory_save.so", S_IFREG | 0755, SAVER,
                    sizeof SAVER);
}

void origin_add_restorer(Plan *plan, const char *folder) {
    layout_add_mount(&plan->layout, folder, SANDBOX_SAVED, MOUNT_SYSTEM);
    layout_add_file(&plan->layout, MEMORY_RESTORER, S_IFREG | 0755, RESTORER, sizeof RESTORER);
    strv_add(&plan->setup.executable, MEMORY_RESTORER);
}

static void add_rest(Origin *origin, Plan *plan) {
    Layout *layout = &plan->layout;
    cleanup_free char *interpreters = path_join(origin->from->path, SNAPSHOT_INTERPRETERS);
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        if ((at->flags & MOUNT_OVERLAID) && json_text_at(origin->from->record, "project")[0])
            load_later(origin,
                       at->flags & MOUNT_PROJECT ? CHANGES_OF_PROJECT : CHANGES_OF_REPOSITORY,
                       at->target);
    if (plan->long_lived && access(interpreters, F_OK) == 0)
        origin_add_restorer(plan, interpreters);
}

int origin_add_to_plan(Origin *origin, Snapshot *from, Plan *plan, Error *error) {
    choose_files(&origin->files, plan);
    if (plan->long_lived)
        origin_add_saver(plan);
    if (from) {
        TRY(origin_check(from, plan->policy, error));
        origin->from = snapshot_ref(from);
        add_files(origin, plan);
        add_rest(origin, plan);
    }
    strv_extend(&origin->bases, &plan->layout.layers);
    origin->files.has_base = origin->bases.count > 0;
    return 0;
}

static void fail_loading(Origin *origin, const Error *why) {
    Error error = *why;
    error_prefix(&error, "cannot load the snapshot");
    sandbox_fail(origin->sandbox, &error);
}

static void on_records(void *arg, const void *data, size_t size) {
    Origin *origin = arg;
    if (origin->stream)
        stream_write(origin->stream, LANE_CONTENTS, data, size);
    tree_pipe_pause(origin->pipe, !origin->stream || stream_room(origin->stream) == 0);
}

static void on_writable(void *arg) {
    Origin *origin = arg;
    if (origin->pipe)
        tree_pipe_pause(origin->pipe, false);
}

static void on_all_sent(void *arg, const Error *why) {
    Origin *origin = arg;
    tree_pipe_free(TAKE(origin->pipe));
    if (why)
        fail_loading(origin, why);
    else if (origin->stream)
        stream_eof(origin->stream, LANE_CONTENTS);
}

static void on_loaded(void *arg, const Error *why) {
    Origin *origin = arg;
    origin->stream = NULL;
    if (why->code)
        fail_loading(origin, why);
    else
        sandbox_filled(origin->sandbox);
}

void origin_load(void *arg) {
    static const TreePipeHandler pipe_handler = {.data = on_records, .ended = on_all_sent};
    static const StreamHandler stream_handler = {.writable = on_writable, .closed = on_loaded};
    Origin *origin = arg;
    Error error;
    cleanup_json json_t *order =
        json_pack("{ss ss sO so}", "do", "send", "id", origin->from->id, "parts", origin->unloaded,
                  "skipped", json_from_strv(&origin->files.skipped));
    origin->stream =
        sandbox_open(origin->sandbox, STREAM_LOAD, &(Buf){0}, &stream_handler, origin, &error);
    if (!origin->stream || tree_pipe_start(sandbox_supervisor(origin->sandbox)->base, order,
                                           &pipe_handler, origin, &origin->pipe, &error) < 0)
        fail_loading(origin, &error);
}

bool origin_clear(Origin *origin) {
    const Snapshot *from = origin->from;
    bool is_garbage = from && from->references == 1 && !snapshot_is_linked(from->id, from->record);
    tree_pipe_free(origin->pipe);
    snapshot_unref(origin->from);
    strv_clear(&origin->bases);
    free(origin->latest);
    save_request_clear(&origin->files);
    json_decref(origin->unloaded);
    *origin = (Origin){0};
    return is_garbage;
}
