/* A layer is named by a hash of what was unpacked, taken by a worker that has parsed nothing. So
 * images share the layers that they have in common, and an archive that subverted the parser still
 * could not put its own files under the name of another image's layer. */
#include "store/tool/import.h"

#include <stdio.h>

#include "base/path.h"
#include "confine/ids/id_range.h"
#include "store/commit.h"
#include "store/files/fingerprint.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"

#define WORK "work"

static int fingerprint_job(const void *draft_path, json_t **result, Error *error) {
    IdRange ids;
    TRY(id_range_find(&ids, error));
    TRY(jail_enter(draft_path, NULL, error));
    cleanup_close int layer = open_beneath(AT_FDCWD, LAYER_FILES, O_RDONLY | O_DIRECTORY, 0);
    if (layer < 0)
        return fail(error, -layer, "cannot open a layer: %s", strerror(-layer));
    TRY(jail_become_root(error));

    Checksum checksum;
    char digest[DIGEST_SIZE];
    checksum_start(&checksum, NULL);
    checksum_add(&checksum, &ids, sizeof ids);
    TRY(fingerprint_layer(&checksum, layer, error));
    const char *hex = strchr(checksum_end(&checksum, digest), ':') + 1;
    *result = json_pack("{ss#}", "id", hex, STORE_ID_SIZE - 1);
    return 0;
}

static int store_layer(const Store *store, int work, int index, LayerStack *stack, Error *error) {
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    cleanup_json json_t *result = NULL;
    char name[16];
    snprintf(name, sizeof name, "%d", index);
    TRY(draft_open(store, &draft, error));
    if (renameat(work, name, draft.dir, LAYER_FILES) < 0)
        return fail_errno(error, "cannot store a layer");
    TRY(worker_run(fingerprint_job, draft.path, -1, &result, error));
    const char *id = json_text_at(result, "id");
    if (!store_is_id(id))
        return fail(error, EIO, "a layer has no fingerprint");
    if (!strv_contains(&stack->ids, id))
        return stack_add_draft(stack, store, &draft, id, error);
    /* Overlayfs refuses a folder that is in its stack twice. */
    return stack_add_draft(stack, store, &draft, draft.id, error);
}

static void warn_of_losses(const json_t *unpacked) {
    json_int_t owners = json_integer_value(json_object_get(unpacked, "lost_owners"));
    json_int_t xattrs = json_integer_value(json_object_get(unpacked, "lost_xattrs"));
    IdRange ids;
    Error error;
    if (owners > 0 && id_range_find(&ids, &error) == 0 && ids.source == IDS_SINGLE)
        fprintf(stderr,
                "hutch: %lld files of other owners will be root's in a writable root; keeping "
                "owners takes newuidmap and a range in /etc/subuid and /etc/subgid\n",
                owners);
    else if (owners > 0)
        fprintf(stderr, "hutch: %lld files have an owner or group above %u, and get nobody's\n",
                owners, ID_RANGE_SIZE - 1);
    if (xattrs > 0)
        fprintf(stderr, "hutch: %lld extended attributes could not be stored\n", xattrs);
}

static int store_layers(const Store *store, const Draft *draft, int work, const json_t *unpacked,
                        LayerStack *stack, Error *error) {
    json_int_t count = json_integer_value(json_object_get(unpacked, "layers"));
    if (syncfs(draft->dir) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    for (int i = 0; i < MIN(count, STACK_LAYERS_MAX); i++)
        TRY(store_layer(store, work, i, stack, error));
    return 0;
}

int import_image(const Store *store, Unpack request, int archive, const char *source,
                 const char *name, Error *error) {
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(draft_open(store, &draft, error));
    TRY(jail_make_folder(draft.dir, WORK, error));
    TRY(jail_make_folder(draft.dir, WORK "/" JAIL_SOURCE, error));
    cleanup_free char *work_path = path_join(draft.path, WORK);
    cleanup_close int work = open(work_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (work < 0)
        return fail_errno(error, "cannot open %s", work_path);

    cleanup_json json_t *unpacked = NULL;
    cleanup(stack_clear) LayerStack stack = {0};
    request.work = work_path;
    TRY(worker_run(unpack_job, &request, request.folder ? -1 : archive, &unpacked, error));
    const char *digest = json_text_at(unpacked, "digest");
    const json_t *config = json_object_get(unpacked, "config");
    if (!digest_is_valid(digest))
        return fail(error, EIO, "the process that unpacks it gave no digest");
    TRY(store_layers(store, &draft, work, unpacked, &stack, error));

    Commit commit = {name, &stack, json_is_object(config) ? config : NULL, source};
    snprintf(commit.digest, sizeof commit.digest, "%s", digest);
    TRY(image_commit(&commit, error));
    warn_of_losses(unpacked);
    printf("%s %s\n", name, digest);
    return 0;
}
