#include "store/tool/collect.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/random.h"
#include "store/build_cache.h"
#include "store/image.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"
#include "store/tree.h"

static int list(const Store *store, int dir, Strv *out, Error *error) {
    cleanup_dir DIR *entries = open_dir_beneath(dir, ".");
    for (const char *name; entries && (errno = 0, name = next_entry(entries));)
        strv_add(out, name);
    return errno ? fail_errno(error, "cannot list %s", store->path) : 0;
}

static int read_names(const Store *store, json_t *out, Error *error) {
    cleanup_strv Strv names = {0};
    TRY(store_names(store, &names, error));
    STRV_FOREACH (name, &names) {
        char target[PATH_MAX] = "";
        cleanup_free char *link = store_link_name(name);
        if (readlinkat(store->names, link, target, sizeof target - 1) < 0)
            return fail_errno(error, "cannot read %s/names/%s", store->path, link);
        const char *id = path_basename(target);
        if (!json_object_get(out, id))
            json_object_set_new_nocheck(out, id, json_array());
        json_array_append_new(json_object_get(out, id), json_from_text(name));
    }
    return 0;
}

static void count(json_t *counts, const Strv *layers) {
    STRV_FOREACH (id, layers)
        json_object_set_new_nocheck(
            counts, id, json_integer(json_integer_value(json_object_get(counts, id)) + 1));
}

/* A folder with no record is a draft or garbage. */
static void count_image(const Store *store, const char *id, References *out) {
    cleanup_free char *path = path_join(id, IMAGE_RECORD);
    cleanup_json json_t *record = NULL;
    cleanup_strv Strv layers = {0};
    Error error;
    int result = store_read_record(store->data, path, &record, &error);
    if (result == -ENOENT || result == -ENOTDIR)
        return;
    if (result < 0 || image_record_layers(record, id, &layers, &error) < 0)
        out->doubt = error;
    json_object_set_new_nocheck(out->images, id, json_from_strv(&layers));
    count(out->by_image, &layers);
}

int references_count(const Store *store, References *out, Error *error) {
    cleanup_strv Strv images = {0}, keys = {0};
    *out = (References){json_object(), json_object(), json_object(), json_object()};
    TRY(read_names(store, out->names, error));
    TRY(list(store, store->data, &images, error));
    TRY(list(store, store->cache, &keys, error));
    STRV_FOREACH (id, &images)
        count_image(store, id, out);
    /* An entry that cannot be read keeps nothing: at worst its step runs again. */
    STRV_FOREACH (key, &keys) {
        cleanup_strv Strv layers = {0};
        Error ignored;
        build_cache_read(store, key, &layers, NULL, &ignored);
        count(out->by_cache, &layers);
    }
    out->cache_entries = keys.count;
    return 0;
}

void references_clear(References *references) {
    json_decref(references->names);
    json_decref(references->images);
    json_decref(references->by_image);
    json_decref(references->by_cache);
}

/* Returns a descriptor that holds the lock, or -1 if the folder is in use. */
static int claim(int dir, const char *name) {
    cleanup_close int fd = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? take_fd(&fd) : -1;
}

/* Without its record, nothing can open an image again. */
static int retire_images(const Store *store, Strv *garbage, Error *error) {
    cleanup_json json_t *names = json_object();
    cleanup_strv Strv ids = {0};
    TRY(read_names(store, names, error));
    TRY(list(store, store->data, &ids, error));
    STRV_FOREACH (id, &ids) {
        cleanup_close int dir = json_object_get(names, id) ? -1 : claim(store->data, id);
        if (dir >= 0 && (unlinkat(dir, IMAGE_RECORD, 0) == 0 || errno == ENOENT))
            strv_add(garbage, id);
    }
    return 0;
}

/* A layer leaves by one rename, as it came, so that none is ever found half removed. */
static int retire_layers(const Store *store, Strv *garbage, Error *error) {
    cleanup(references_clear) References references = {0};
    cleanup_strv Strv ids = {0};
    TRY(references_count(store, &references, error));
    if (!references.doubt.code)
        TRY(list(store, store->layers, &ids, error));
    STRV_FOREACH (id, &ids) {
        if (json_object_get(references.by_image, id) || json_object_get(references.by_cache, id))
            continue;
        char name[STORE_ID_SIZE];
        random_hex(name, sizeof name);
        cleanup_close int dir = claim(store->layers, id);
        if (dir >= 0 && renameat(store->layers, id, store->data, name) == 0)
            strv_add(garbage, name);
    }
    return 0;
}

typedef struct Removal {
    const Store *store;
    const Strv *ids;
} Removal;

/* What cannot be claimed is being removed by another collector. */
static int remove_job(const void *arg, json_t **result, Error *error) {
    const Removal *removal = arg;
    int outcome = 0;
    TRY(jail_enter_as_owner(error));
    STRV_FOREACH (id, removal->ids) {
        cleanup_free char *path = xasprintf("%s/data/%s", removal->store->path, id);
        cleanup_close int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int removed =
            dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0 ? tree_remove(AT_FDCWD, path) : 0;
        if (removed < 0 && removed != -ENOENT)
            outcome = fail(error, -removed, "cannot remove %s: %s", path, strerror(-removed));
    }
    return outcome;
}

int collect_garbage(const Store *store, Error *error) {
    cleanup_strv Strv garbage = {0};
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    TRY(retire_images(store, &garbage, error));
    TRY(retire_layers(store, &garbage, error));
    close_fd(&lock);
    return garbage.count ? worker_run(remove_job, &(Removal){store, &garbage}, -1, NULL, error) : 0;
}

int collect_build_cache(const Store *store, Error *error) {
    cleanup_strv Strv keys = {0};
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    TRY(list(store, store->cache, &keys, error));
    STRV_FOREACH (key, &keys)
        if (unlinkat(store->cache, key, 0) < 0)
            return fail_errno(error, "cannot remove %s/cache/%s", store->path, key);
    return (int)keys.count;
}
