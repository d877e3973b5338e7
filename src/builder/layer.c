#include "builder/layer.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/path.h"
#include "confine/ids/id_range.h"
#include "confine/overlay.h"
#include "store/build_cache.h"

/* It changes whenever the same facts would give another result. */
#define KEY_VERSION 1
#define COPIER_TIMEOUT_MS (60 * 60 * 1000)

void layer_key(const Build *build, const LayerStack *beneath, const Buf *facts,
               char key[static SHA256_HEX_SIZE]) {
    cleanup_buf Buf all = {0};
    put_u8(&all, KEY_VERSION);
    put_string(&all, build->request->tenant);
    put_strv(&all, &beneath->ids);
    buf_add(&all, buf_data(facts), buf_size(facts));
    sha256_hex(buf_data(&all), buf_size(&all), key);
}

int layer_reuse(const Build *build, const char *key, LayerStack *layers, json_t **value,
                Error *error) {
    cleanup(stack_clear) LayerStack cached = {0};
    int found = build->request->no_cache ? 0 : build_cache_get(key, &cached, value, error);
    if (found > 0) {
        stack_clear(layers);
        *layers = cached;
        cached = (LayerStack){0};
    }
    return found;
}

int layer_open_draft(Build *build, Draft *draft, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    IdRange ids;
    TRY(id_range_find(&ids, error));
    TRY(store_open(&store, error));
    TRY(draft_open(&store, draft, error));
    build->left_garbage = true;
    if (mkdirat(draft->dir, JOB_STORAGE, 0700) < 0 ||
        fchownat(draft->dir, JOB_STORAGE, ids.root_uid, ids.root_gid, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot make a folder in %s", store.path);
    return 0;
}

int layer_run_copier(const Draft *draft, CopyJob *job, json_t **answer, Error *error) {
    cleanup_free char *program = NULL;
    cleanup_buf Buf input = {0}, output = {0};
    TRY(helper_path("hutch-copy", &program, error));
    job->folder = xstrdup(draft->path);
    put_copy_job(&input, job);
    int status = spawn_and_wait((const char *[]){program, NULL}, (const char *const *)environ,
                                &input, &output, NULL, COPIER_TIMEOUT_MS, error);
    TRY(status);
    if (status != 0 || json_parse(buf_data(&output), buf_size(&output), answer, error) < 0)
        return fail(error, EIO, "hutch-copy ended early, with status %d", status);
    const char *why = json_text_at(*answer, "error");
    return why[0] ? fail(error, EIO, "%s", why) : 0;
}

int layer_keep(const Draft *draft, const char *key, LayerStack *layers, const json_t *value,
               Error *error) {
    cleanup_free char *upper = path_join(draft->path, JOB_STORAGE "/" OVERLAY_UPPER);
    if (rmdir(upper) < 0)
        TRY(stack_add_upper(layers, upper, error));
    return build_cache_put(key, layers, value, error);
}
