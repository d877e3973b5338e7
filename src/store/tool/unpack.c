#include "store/tool/unpack.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "store/archive/layer.h"
#include "store/archive/manifest.h"
#include "store/files/diff.h"
#include "store/files/upper.h"
#include "store/stack.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"

#define TREE "tree"

typedef struct Unpacking {
    const Unpack *request;
    UnpackBudget budget;
    char step[64];
    uint64_t step_size; /* or 0 if unknown */
    unsigned layers;    /* made so far */
} Unpacking;

static void show_progress(void *arg, uint64_t done) {
    const Unpacking *u = arg;
    worker_progress(u->step, done, u->step_size);
}

static int apply(Unpacking *u, Layer *layer, int root, Error *error) {
    struct stat status;
    bool sized = fstat(layer->input, &status) == 0 && S_ISREG(status.st_mode);
    u->step_size = sized ? (uint64_t)status.st_size : 0;
    layer->ids = jail_id_count();
    layer->budget = &u->budget;
    layer->progress = show_progress;
    layer->arg = u;
    show_progress(u, 0);
    return layer_apply(layer, root, error);
}

static int make_folder(const char *name, Error *error) {
    int fd = make_dirs_beneath(AT_FDCWD, name, 0755);
    return fd < 0 ? fail(error, -fd, "cannot make a folder: %s", strerror(-fd)) : fd;
}

static int cut_layer(Unpacking *u, int tree, json_t *known, Error *error) {
    char name[16];
    snprintf(name, sizeof name, "%u", u->layers);
    cleanup_close int layer = make_folder(name, error);
    TRY(layer);
    TRY(diff_cut(tree, known, layer, error));
    u->layers += unlinkat(AT_FDCWD, name, AT_REMOVEDIR) < 0; /* an empty one is left out */
    return 0;
}

static int keep_as_only_layer(Unpacking *u, const char *folder, Error *error) {
    u->layers = 1;
    return rename(folder, "0") < 0 ? fail_errno(error, "cannot move the files into place") : 0;
}

static void name_step(Unpacking *u, size_t index, const Manifest *manifest) {
    snprintf(u->step, sizeof u->step, "layer %zu of %zu", index + 1, manifest->layer_count);
}

/* The archives beyond what a stack holds go into its last layer together. */
static int apply_layers(Unpacking *u, const Manifest *manifest, const int *blobs, Error *error) {
    cleanup_json json_t *known = json_object();
    cleanup_close int tree = make_folder(TREE, error);
    TRY(tree);
    bool several = manifest->layer_count > 1 && diff_is_possible(AT_FDCWD);
    for (size_t i = 0; i < manifest->layer_count; i++) {
        Layer layer = {
            .input = blobs[i], .whiteouts = true, .diff_id = manifest->diff_ids.items[i]};
        bool cut = several && (u->layers + 1 < STACK_LAYERS_MAX || i + 1 == manifest->layer_count);
        name_step(u, i, manifest);
        if (apply(u, &layer, tree, error) < 0 || (cut && cut_layer(u, tree, known, error) < 0))
            return fail_prefix(error, "%s", u->step);
    }
    if (!several)
        return keep_as_only_layer(u, TREE, error);
    remove_tree(AT_FDCWD, TREE);
    return 0;
}

static json_t *describe(const Unpacking *u, const char *digest, json_t *config) {
    return json_pack("{si ss sO* sI sI}", "layers", u->layers, "digest", digest, "config", config,
                     "lost_owners", (json_int_t)u->budget.lost_owners, "lost_xattrs",
                     (json_int_t)u->budget.lost_xattrs);
}

/* The blobs are opened first, since a folder's may be readable only by the caller. They are closed
 * when the worker ends. */
static int unpack_image(Unpacking *u, int source, const Manifest *manifest, json_t **result,
                        Error *error) {
    int blobs[MANIFEST_LAYERS_MAX];
    u->budget = (UnpackBudget){u->request->bytes_max, LAYER_ENTRIES_MAX};
    for (size_t i = 0; i < manifest->layer_count; i++) {
        name_step(u, i, manifest);
        blobs[i] = blob_open(source, &manifest->layers[i], u->budget.bytes_max, error);
        if (blobs[i] < 0)
            return fail_prefix(error, "%s", u->step);
    }
    TRY(jail_become_root(error));
    if (!u->request->folder)
        remove_tree(AT_FDCWD, JAIL_SOURCE);
    TRY(apply_layers(u, manifest, blobs, error));
    *result = describe(u, manifest->id, manifest->settings);
    return 0;
}

/* Only its contents tell what an archive is, and a pipe cannot be read twice. So each is unpacked
 * first: it then either holds a manifest or is the root filesystem itself. */
int unpack_job(const void *unpack, json_t **result, Error *error) {
    const Unpack *request = unpack;
    Unpacking u = {request, {request->bytes_max, LAYER_ENTRIES_MAX}, "reading the archive"};
    Layer outer = {.input = STDIN_FILENO};
    TRY(jail_enter(request->work, request->folder, error));
    cleanup_close int source = open(JAIL_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source < 0)
        return fail_errno(error, "cannot open the folder");
    if (!request->folder) {
        TRY(jail_become_root(error));
        TRY(apply(&u, &outer, source, error));
    }

    cleanup(manifest_clear) Manifest manifest = {0};
    int found = manifest_read(source, request->tag, &manifest, error);
    TRY(found);
    if (found)
        return unpack_image(&u, source, &manifest, result, error);
    if (request->folder)
        return fail(error, EINVAL, "the folder is no OCI layout; pack a root filesystem with tar");
    if (request->tag)
        return fail(error, EINVAL, "a root filesystem has no tags to choose from with --tag");
    if (u.budget.entries == 0)
        return fail(error, EINVAL, "the archive is empty");
    TRY(keep_as_only_layer(&u, JAIL_SOURCE, error));
    *result = describe(&u, outer.digest, NULL);
    return 0;
}
