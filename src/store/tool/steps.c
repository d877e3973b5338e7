#include "store/tool/steps.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "store/files/flatten.h"
#include "store/files/upper.h"
#include "store/image.h"
#include "store/stack.h"
#include "store/step.h"
#include "store/tool/collect.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"

typedef struct StoreStep {
    const Store *store;
    char *target; /* the folder to fill, from the store's */
    Strv operands;
} StoreStep;

static int open_folder(const char *path, Error *error) {
    int fd = open_beneath(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? fail(error, -fd, "cannot open %s in the store: %s", path, strerror(-fd)) : fd;
}

int steps_open_layers(const Strv *ids, int **out, Error *error) {
    *out = xcalloc(ids->count + 1, sizeof **out);
    for (size_t i = 0; i < ids->count; i++) {
        cleanup_free char *path = xasprintf("layers/%s/" LAYER_FILES, ids->items[i]);
        TRY((*out)[i] = open_folder(path, error));
    }
    return 0;
}

/* Returns the target's descriptor. */
static int fill(const StoreStep *step, const int *layers, FlattenMode mode, json_t **result,
                Error *error) {
    uint64_t bytes;
    cleanup_close int target = open_folder(step->target, error);
    TRY(target);
    TRY(jail_become_root(error));
    TRY(flatten(layers, step->operands.count, mode, target, &bytes, error));
    *result = json_pack("{sI}", "bytes", (json_int_t)bytes);
    return take_fd(&target);
}

static int merge_layers(const StoreStep *step, FlattenMode mode, json_t **result, Error *error) {
    cleanup_free int *layers = NULL;
    TRY(jail_enter(step->store->path, NULL, error));
    TRY(steps_open_layers(&step->operands, &layers, error));
    return fill(step, layers, mode, result, error);
}

static int flatten_job(const void *step, json_t **result, Error *error) {
    return merge_layers(step, FLATTEN_EXACT, result, error);
}

static int root_job(const void *step, json_t **result, Error *error) {
    return merge_layers(step, FLATTEN_READABLE, result, error);
}

/* Format 1 kept no modes. These are the ones without which no account but root could work. */
static int convert_job(const void *arg, json_t **result, Error *error) {
    static const char *const shared[] = {"tmp", "var/tmp", "run/lock"};
    const StoreStep *step = arg;
    cleanup_free char *path = xasprintf("data/%s/" IMAGE_ROOT, step->operands.items[0]);
    TRY(jail_enter(step->store->path, NULL, error));
    cleanup_close int root = open_folder(path, error);
    TRY(root);
    cleanup_close int target = fill(step, &root, FLATTEN_READABLE, result, error);
    TRY(target);
    for (size_t i = 0; i < COUNT(shared); i++) {
        cleanup_close int dir = open_beneath(target, shared[i], O_PATH | O_DIRECTORY, 0);
        if (dir >= 0 && fchmodat(dir, ".", 01777, 0) < 0)
            return fail_errno(error, "cannot set the mode of /%s", shared[i]);
    }
    return 0;
}

/* The code may have given its / any owner and mode, and a folder cannot move unless it is writable.
 */
static int move_job(const void *arg, json_t **result, Error *error) {
    const StoreStep *step = arg;
    cleanup_free char *target = path_join(step->store->path, step->target);
    TRY(jail_enter_as_owner(error));
    if (rename(step->operands.items[0], target) < 0)
        return fail_errno(error, "cannot move %s into the store", step->operands.items[0]);
    return 0;
}

static int tidy_job(const void *arg, json_t **result, Error *error) {
    const StoreStep *step = arg;
    TRY(jail_enter(step->store->path, NULL, error));
    cleanup_close int upper = open_folder(step->target, error);
    TRY(upper);
    TRY(jail_become_root(error));
    if (fchownat(upper, ".", 0, 0, 0) < 0 || fchmodat(upper, ".", 0755, 0) < 0)
        return fail_errno(error, "cannot set the owner and mode of /");
    return upper_tidy(upper, error);
}

static const struct StepKind {
    const char *name, *folder;
    bool one_operand;
    WorkerJob *jobs[2];
} KINDS[] = {
    {STEP_ADOPT, LAYER_FILES, true, {move_job, tidy_job}},
    {STEP_FLATTEN, LAYER_FILES, false, {flatten_job}},
    {STEP_CONVERT, LAYER_FILES, true, {convert_job}},
    {STEP_ROOT, IMAGE_ROOT, false, {root_job}},
};

static int run(const struct StepKind *kind, const StoreStep *step, Error *error) {
    json_int_t bytes = 0;
    TRY(jail_make_folder(step->store->dir, step->target, error));
    for (size_t i = 0; i < COUNT(kind->jobs) && kind->jobs[i]; i++) {
        cleanup_json json_t *result = NULL;
        TRY(worker_run(kind->jobs[i], step, -1, &result, error));
        bytes = json_integer_value(json_object_get(result, "bytes"));
    }
    if (syncfs(step->store->dir) < 0)
        return fail_errno(error, "cannot write in %s", step->store->path);
    printf("%lld", bytes);
    return 0;
}

int steps_main(const Store *store, int argc, char **argv, Error *error) {
    /* The caller's locks are what keep the draft and the layers. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (argc == 1 && streq(argv[0], STEP_COLLECT))
        return collect_garbage(store, error);
    for (const struct StepKind *kind = KINDS; argc >= 2 && kind < KINDS + COUNT(KINDS); kind++) {
        if (!streq(argv[0], kind->name) || !store_is_id(argv[1]) ||
            (kind->one_operand && argc != 3))
            continue;
        cleanup_free char *target = xasprintf("data/%s/%s", argv[1], kind->folder);
        return run(kind, &(StoreStep){store, target, {argv + 2, (size_t)argc - 2}}, error);
    }
    return fail(error, EINVAL, STEP_OPTION " is for hutch's own use");
}
