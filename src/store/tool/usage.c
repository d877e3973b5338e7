/* A file with several names is counted once, for the first layer in which it is found, so the total
 * is what `du` would say. */
#include "store/tool/usage.h"

#include <stdio.h>

#include "base/text.h"
#include "store/tool/collect.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"
#include "store/tree.h"

static json_int_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static json_t *measure_each(int dir, json_t *counted, json_int_t *total) {
    json_t *sizes = json_object();
    cleanup_dir DIR *entries = open_dir_beneath(dir, ".");
    for (const char *name; entries && (name = next_entry(entries));) {
        json_int_t bytes = (json_int_t)tree_disk_usage(dirfd(entries), name, counted);
        json_object_set_new(sizes, name, json_integer(bytes));
        *total += bytes;
    }
    return sizes;
}

static int measure_job(const void *arg, json_t **result, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup_json json_t *counted = json_object();
    json_int_t total = 0;
    TRY(jail_enter_as_owner(error));
    TRY(store_open(&store, error));
    json_t *layers = measure_each(store.layers, counted, &total);
    json_t *data = measure_each(store.data, counted, &total);
    json_decref(measure_each(store.cache, counted, &total));
    *result = json_pack("{so so sI}", "layers", layers, "data", data, "total", total);
    return 0;
}

/* Its own bytes are those that no other image has. */
static json_t *describe_image(const References *references, const json_t *sizes, const char *id) {
    json_t *layers = json_object_get(references->images, id);
    json_t *names = json_object_get(references->names, id);
    json_int_t own = number_at(json_object_get(sizes, "data"), id), shared = 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *layer = json_string_value(json_array_get(layers, i));
        json_int_t bytes = number_at(json_object_get(sizes, "layers"), layer);
        *(number_at(references->by_image, layer) > 1 ? &shared : &own) += bytes;
    }
    return json_pack("{so sO sI sI}", "names", names ? json_incref(names) : json_array(), "layers",
                     layers, "bytes", own + shared, "own_bytes", own);
}

static json_t *describe(const References *references, const json_t *sizes) {
    json_t *images = json_array(), *layers = json_array();
    json_int_t cached = 0, cached_only = 0;
    const char *id;
    const json_t *value;
    json_object_foreach (references->images, id, value)
        json_array_append_new(images, describe_image(references, sizes, id));
    json_object_foreach (json_object_get(sizes, "layers"), id, value) {
        json_int_t by_image = number_at(references->by_image, id);
        json_int_t by_cache = number_at(references->by_cache, id);
        cached += by_cache ? json_integer_value(value) : 0;
        cached_only += by_cache && !by_image ? json_integer_value(value) : 0;
        json_array_append_new(layers, json_pack("{ss sO sI sI}", "id", id, "bytes", value, "images",
                                                by_image, "cache_entries", by_cache));
    }
    return json_pack("{so s{sI sI sI} so sI}", "images", images, "build_cache", "entries",
                     (json_int_t)references->cache_entries, "bytes", cached, "own_bytes",
                     cached_only, "layers", layers, "bytes", number_at(sizes, "total"));
}

int usage_measure(const Store *store, json_t **out, Error *error) {
    cleanup(references_clear) References references = {0};
    cleanup_json json_t *sizes = NULL;
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    TRY(references_count(store, &references, error));
    close_fd(&lock);
    TRY(worker_run(measure_job, NULL, -1, &sizes, error));
    *out = describe(&references, sizes);
    if (references.doubt.code) {
        cleanup_free char *why = text_escape(references.doubt.message);
        fprintf(
            stderr,
            "hutch: no layer is freed while an image cannot be read (see `hutch image ls`): %s\n",
            why);
    }
    return 0;
}

static void print_sizes(const json_t *row) {
    printf("%8.1f MB  %8.1f MB  ", (double)number_at(row, "bytes") / MIB,
           (double)number_at(row, "own_bytes") / MIB);
}

static void print_image(const json_t *image) {
    const json_t *names = json_object_get(image, "names");
    print_sizes(image);
    fputs(json_array_size(names) ? "image" : "a removed image that is still in use", stdout);
    for (size_t i = 0; i < json_array_size(names); i++) {
        cleanup_free char *name = text_escape(json_string_value(json_array_get(names, i)));
        printf("%s %s", i ? "," : "", name);
    }
    putchar('\n');
}

void usage_print(const json_t *usage) {
    const json_t *images = json_object_get(usage, "images");
    const json_t *cache = json_object_get(usage, "build_cache");
    printf("%11s  %11s  %s\n", "SIZE", "ITS OWN", "WHAT");
    for (size_t i = 0; i < json_array_size(images); i++)
        print_image(json_array_get(images, i));
    print_sizes(cache);
    printf("build cache, steps: %lld\n", number_at(cache, "entries"));
    printf("%8.1f MB  %11s  in all, layers: %zu\n", (double)number_at(usage, "bytes") / MIB, "",
           json_array_size(json_object_get(usage, "layers")));
}
