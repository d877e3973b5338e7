#include "store/stack.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "confine/ids/id_range.h"
#include "store/step.h"

void stack_clear(LayerStack *stack) {
    for (size_t i = 0; i < stack->ids.count; i++)
        close_fd(&stack->locks[i]);
    free(TAKE(stack->locks));
    strv_clear(&stack->ids);
    strv_clear(&stack->paths);
}

/* The host ids of root and of 1. The second of each pair is 0 where root is the only owner. */
static json_t *describe_owners(const IdRange *range) {
    return json_pack("{s[II] s[II]}", "uids", (json_int_t)range->root_uid,
                     (json_int_t)range->next_uid, "gids", (json_int_t)range->root_gid,
                     (json_int_t)range->next_gid);
}

static bool has_owners(const json_t *pair, unsigned root, unsigned next) {
    json_int_t stored_root, stored_next;
    return json_unpack((json_t *)pair, "[II]", &stored_root, &stored_next) == 0 &&
           stored_root == root && (stored_next == 0 || stored_next == next);
}

static int check_record(int dir, const IdRange *range, Error *error) {
    cleanup_json json_t *record = NULL;
    TRY(store_read_record(dir, LAYER_RECORD, &record, error));
    TRY(store_check_version(record, LAYER_FORMAT, error));
    const json_t *owners = json_object_get(record, "owners");
    if (!has_owners(json_object_get(owners, "uids"), range->root_uid, range->next_uid) ||
        !has_owners(json_object_get(owners, "gids"), range->root_gid, range->next_gid))
        return fail(error, ESTALE,
                    "its files belong to ids that this process does not have; restore the range in "
                    "/etc/subuid and /etc/subgid, run hutch without no-new-privileges, or add the "
                    "image again");
    return 0;
}

static int hold(LayerStack *stack, const char *id, const IdRange *range, Error *error) {
    cleanup_free char *store = NULL;
    if (!store_is_id(id))
        return fail(error, EINVAL, "\"%.40s\" is not the id of a layer", id);
    TRY(store_path(&store, error));
    cleanup_free char *path = xasprintf("%s/layers/%s", store, id);
    cleanup_close int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat locked, named;
    /* The collector renames a layer away under its lock, so the name is checked afterwards. */
    if (dir < 0 || TEMP_FAILURE_RETRY(flock(dir, LOCK_SH)) < 0 || fstat(dir, &locked) < 0 ||
        stat(path, &named) < 0)
        return fail_errno(error, "cannot open the layer %s", id);
    if (locked.st_ino != named.st_ino)
        return fail(error, ENOENT, "the layer %s has been removed", id);
    if (check_record(dir, range, error) < 0)
        return fail_prefix(error, "cannot use the layer %s", id);
    size_t count = stack->ids.count;
    *APPEND(stack->locks, count) = take_fd(&dir);
    strv_add(&stack->ids, id);
    strv_take(&stack->paths, path_join(path, LAYER_FILES));
    return 0;
}

int stack_hold(LayerStack *stack, const char *id, Error *error) {
    IdRange range;
    TRY(id_range_find(&range, error));
    return hold(stack, id, &range, error);
}

int stack_hold_all(LayerStack *stack, const Strv *ids, Error *error) {
    IdRange range;
    TRY(id_range_find(&range, error));
    STRV_FOREACH (id, ids)
        TRY(hold(stack, id, &range, error));
    return 0;
}

int stack_add_draft(LayerStack *stack, const Store *store, const Draft *draft, const char *id,
                    Error *error) {
    IdRange range;
    TRY(id_range_find(&range, error));
    cleanup_json json_t *record =
        json_pack("{si so}", "version", LAYER_FORMAT, "owners", describe_owners(&range));
    TRY(draft_write_record(draft, LAYER_RECORD, record, error));
    cleanup_close int lock = store_lock(store, error);
    TRY(lock);
    if (renameat(store->data, draft->id, store->layers, id) < 0 && errno != ENOTEMPTY &&
        errno != EEXIST)
        return fail_errno(error, "cannot store a layer");
    return hold(stack, id, &range, error);
}

static int add_by_step(LayerStack *stack, const char *step, const Strv *operands, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(store_open(&store, error));
    TRY(draft_open(&store, &draft, error));
    TRY(step_run(step, &draft, operands, NULL, error));
    return stack_add_draft(stack, &store, &draft, draft.id, error);
}

int stack_add_upper(LayerStack *stack, const char *upper, Error *error) {
    cleanup_strv Strv operands = {0};
    strv_add(&operands, upper);
    if (add_by_step(stack, STEP_ADOPT, &operands, error) < 0)
        return fail_prefix(error, "cannot store the changes");
    if (stack->ids.count <= STACK_LAYERS_MAX)
        return 0;
    LayerStack flat = {0};
    if (add_by_step(&flat, STEP_FLATTEN, &stack->ids, error) < 0)
        return fail_prefix(error, "cannot merge the layers");
    stack_clear(stack);
    *stack = flat;
    return 0;
}
