#include "store/store.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/policy.h"
#include "store/tree.h"

int store_path(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, "images");
    return 0;
}

int store_open(Store *store, Error *error) {
    TRY(store_path(&store->path, error));
    TRY(make_dirs(store->path, 0700, error));
    store->dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0)
        return fail_errno(error, "cannot open %s", store->path);
    store->names = make_dirs_beneath(store->dir, "names", 0700);
    store->data = make_dirs_beneath(store->dir, "data", 0700);
    store->layers = make_dirs_beneath(store->dir, "layers", 0700);
    store->cache = make_dirs_beneath(store->dir, "cache", 0700);
    int worst = MIN(MIN(store->names, store->data), MIN(store->layers, store->cache));
    return worst < 0 ? fail(error, -worst, "cannot use %s: %s", store->path, strerror(-worst)) : 0;
}

void store_close(Store *store) {
    free(TAKE(store->path));
    close_fd(&store->dir);
    close_fd(&store->names);
    close_fd(&store->data);
    close_fd(&store->layers);
    close_fd(&store->cache);
}

int store_lock(const Store *store, Error *error) {
    cleanup_close int lock = openat(store->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock %s", store->path);
    return take_fd(&lock);
}

bool store_is_id(const char *text) {
    return text && strlen(text) == STORE_ID_SIZE - 1 && !text[strspn(text, "0123456789abcdef")];
}

int store_read_record(int dir, const char *path, json_t **out, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(read_file(dir, path, STORE_RECORD_MAX, &text, error));
    if (json_parse(buf_data(&text), buf_size(&text), out, error) < 0)
        return fail_prefix(error, "%s", path);
    return 0;
}

int store_check_version(const json_t *record, int newest, Error *error) {
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    if (version < 1 || version > newest)
        return fail(error, EPROTO,
                    "it is stored in format %lld and this hutch reads up to format %d; upgrade "
                    "hutch or import it again",
                    version, newest);
    return (int)version;
}

int store_record_layers(const json_t *record, Strv *out, Error *error) {
    const json_t *layers = json_object_get(record, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (store_is_id(json_c_string(json_array_get(layers, i))))
            strv_add(out, json_c_string(json_array_get(layers, i)));
    if (!json_is_array(layers) || out->count != json_array_size(layers))
        return fail(error, EBADMSG, "its list of layers is damaged");
    return 0;
}

static char *with_replaced(const char *text, char from, char to) {
    char *copy = xmemdup(text, strlen(text));
    for (char *at = copy; (at = strchr(at, from));)
        *at = to;
    return copy;
}

char *store_link_name(const char *name) {
    return with_replaced(name, '/', '+');
}

int store_names(const Store *store, Strv *out, Error *error) {
    cleanup_dir DIR *links = open_dir_beneath(store->names, ".");
    if (!links)
        return fail_errno(error, "cannot list %s", store->path);
    for (const char *link; (link = next_entry(links));)
        strv_take(out, with_replaced(link, '+', '/'));
    strv_sort(out);
    return 0;
}

int store_remove_name(const Store *store, const char *name, Error *error) {
    TRY(image_check_name(name, error));
    cleanup_free char *link = store_link_name(name);
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    if (unlinkat(store->names, link, 0) == 0)
        return 0;
    if (errno == ENOENT)
        return fail(error, ENOENT, "there is no image called %s; see `hutch image ls`", name);
    return fail_errno(error, "cannot remove the image %s", name);
}

int draft_open(const Store *store, Draft *draft, Error *error) {
    random_hex(draft->id, sizeof draft->id);
    draft->path = xasprintf("%s/data/%s", store->path, draft->id);
    /* The store's lock keeps the collector from a draft that is made but not yet locked. */
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    if (mkdirat(store->data, draft->id, 0700) == 0)
        draft->dir = openat(store->data, draft->id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->dir < 0 || flock(draft->dir, LOCK_SH) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    return 0;
}

void draft_close(Draft *draft) {
    close_fd(&draft->dir);
    free(TAKE(draft->path));
}

int draft_write_record(const Draft *draft, const char *name, const json_t *record, Error *error) {
    cleanup_buf Buf text = {0};
    json_append(&text, record, JSON_INDENT(2));
    if (buf_size(&text) > STORE_RECORD_MAX)
        return fail(error, EFBIG, "its configuration is too large: a record holds at most %d MB",
                    (int)(STORE_RECORD_MAX / MIB));
    TRY(write_new_file(draft->dir, name, 0600, buf_data(&text), buf_size(&text), error));
    cleanup_close int fd = openat(draft->dir, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0 || fsync(draft->dir) < 0)
        return fail_errno(error, "cannot write %s", name);
    return 0;
}

int draft_publish(const Store *store, const Draft *draft, const char *name, int dir, const char *to,
                  Error *error) {
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    if (renameat(draft->dir, name, dir, to) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    return 0;
}
