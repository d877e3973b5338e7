#include "store/build_cache.h"

#include <fcntl.h>

#include "base/digest.h"

#define NEW_ENTRY "entry"

static int check_key(const char *key, Error *error) {
    if (strlen(key) != SHA256_HEX_SIZE - 1 || key[strspn(key, "0123456789abcdef")])
        return fail(error, EINVAL, "\"%.80s\" is not a key of the build cache", key);
    return 0;
}

int build_cache_read(const Store *store, const char *key, Strv *layers, json_t **value,
                     Error *error) {
    cleanup_json json_t *record = NULL;
    TRY(store_read_record(store->cache, key, &record, error));
    TRY(store_check_version(record, BUILD_CACHE_FORMAT, error));
    TRY(store_record_layers(record, layers, error));
    if (value)
        *value = json_incref(json_object_get(record, "value"));
    return 0;
}

int build_cache_get(const char *key, LayerStack *out, json_t **value, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup_strv Strv layers = {0};
    cleanup_json json_t *found = NULL;
    Error unusable;
    TRY(check_key(key, error));
    TRY(store_open(&store, error));
    /* Whatever is wrong with an entry, the step can run again and replace it. */
    if (build_cache_read(&store, key, &layers, &found, &unusable) < 0 ||
        stack_hold_all(out, &layers, &unusable) < 0) {
        stack_clear(out);
        return 0;
    }
    if (value)
        *value = TAKE(found);
    return 1;
}

int build_cache_put(const char *key, const LayerStack *stack, const json_t *value, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    cleanup_json json_t *record = json_pack("{si so sO*}", "version", BUILD_CACHE_FORMAT, "layers",
                                            json_from_strv(&stack->ids), "value", value);
    TRY(check_key(key, error));
    TRY(store_open(&store, error));
    TRY(draft_open(&store, &draft, error));
    TRY(draft_write_record(&draft, NEW_ENTRY, record, error));
    TRY(draft_publish(&store, &draft, NEW_ENTRY, store.cache, key, error));
    unlinkat(store.data, draft.id, AT_REMOVEDIR);
    return 0;
}
