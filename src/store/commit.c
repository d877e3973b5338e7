#include "store/commit.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "store/image.h"
#include "store/step.h"

#define NEW_LINK "link"

static void digest_contents(const json_t *record, char out[static DIGEST_SIZE]) {
    cleanup_buf Buf text = {0};
    Checksum checksum;
    json_append(&text, json_object_get(record, "layers"), 0);
    json_append(&text, json_object_get(record, "config"), JSON_SORT_KEYS);
    checksum_start(&checksum, NULL);
    checksum_add(&checksum, buf_data(&text), buf_size(&text));
    checksum_end(&checksum, out);
}

static bool has_members(const json_t *object, json_t *members) {
    const char *key;
    const json_t *value;
    json_object_foreach (members, key, value)
        if (!json_equal(json_object_get(object, key), value))
            return false;
    return true;
}

static Image *find_same(const Store *store, json_t *record) {
    cleanup_strv Strv names = {0};
    Error ignored;
    store_names(store, &names, &ignored);
    STRV_FOREACH (name, &names) {
        cleanup(image_close_p) Image *image = NULL;
        if (image_open(name, &image, &ignored) == 0 && has_members(image->record, record))
            return TAKE(image);
    }
    return NULL;
}

static int fill_draft(const Draft *draft, const LayerStack *layers, json_t *record, Error *error) {
    uint64_t size;
    char now[TIMESTAMP_SIZE];
    TRY(step_run(STEP_ROOT, draft, &layers->ids, &size, error));
    json_object_set_new(record, "size", json_integer((json_int_t)size));
    json_object_set_new(record, "created", json_string(timestamp_format(clock_unix(), now)));
    return draft_write_record(draft, IMAGE_RECORD, record, error);
}

int image_commit(Commit *commit, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    cleanup_json json_t *record =
        json_pack("{si so so so}", "version", IMAGE_FORMAT, "source",
                  json_from_text(commit->source), "layers", json_from_strv(&commit->layers->ids),
                  "config", commit->config ? json_deep_copy(commit->config) : json_object());
    if (!commit->digest[0])
        digest_contents(record, commit->digest);
    json_object_set_new(record, "digest", json_from_text(commit->digest));
    TRY(image_check_name(commit->name, error));
    TRY(store_open(&store, error));
    TRY(draft_open(&store, &draft, error));

    cleanup(image_close_p) Image *same = find_same(&store, record);
    if (!same)
        TRY(fill_draft(&draft, commit->layers, record, error));
    cleanup_free char *link = store_link_name(commit->name);
    cleanup_free char *target = xasprintf("../data/%s", same ? same->id : draft.id);
    /* The layers' names reach the disk before the image's does. */
    cleanup_close int layers = openat(store.layers, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layers < 0 || fsync(layers) < 0 || symlinkat(target, draft.dir, NEW_LINK) < 0)
        return fail_errno(error, "cannot store the image");
    TRY(draft_publish(&store, &draft, NEW_LINK, store.names, link, error));
    if (same)
        unlinkat(store.data, draft.id, AT_REMOVEDIR);
    return 0;
}

int store_free_garbage(Error *error) {
    return step_run(STEP_COLLECT, NULL, NULL, NULL, error);
}
