#include "builder/ordered.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "builder/build.h"
#include "builder/order.h"
#include "store/store.h"

#define ORDER_BYTES_MAX (512 * MIB)
#define CONTEXT "context"

static int read_order(BuildOrder *order, Error *error) {
    cleanup_buf Buf text = {0};
    int got = read_all(STDIN_FILENO, ORDER_BYTES_MAX, &text);
    Reader reader = reader_of(buf_data(&text), buf_size(&text));
    get_build_order(&reader, order);
    return got < 0 || !reader_done(&reader) ? fail(error, EINVAL, "the order is malformed") : 0;
}

static int write_context_file(int context, const InputFile *file, Error *error) {
    cleanup_free char *above = path_dirname(file->path);
    cleanup_close int dir = make_dirs_beneath(context, above, 0755);
    if (dir < 0)
        return fail(error, -dir, "cannot make the folder %.200s: %s", above, strerror(-dir));
    return write_new_file(dir, path_basename(file->path), file->mode ? 0755 : 0644,
                          buf_data(&file->contents), buf_size(&file->contents), error);
}

static int write_context(const Draft *draft, const BuildOrder *order, Error *error) {
    umask(022);
    cleanup_close int context = make_dirs_beneath(draft->dir, CONTEXT, 0700);
    if (context < 0)
        return fail(error, -context, "cannot store the context: %s", strerror(-context));
    for (size_t i = 0; i < order->file_count; i++)
        TRY(write_context_file(context, &order->files[i], error));
    return 0;
}

static int build_in_draft(const Draft *draft, const BuildOrder *order, BuildResult *result,
                          Error *error) {
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup_strv Strv names = {0};
    cleanup_free char *context = path_join(draft->path, CONTEXT);
    json_object_set_new(order->policy, "image", json_string(SCRATCH_IMAGE));
    TRY(policy_apply_json(policy, order->policy, "/", error));
    TRY(policy_finish(policy, error));
    TRY(write_context(draft, order, error));
    strv_add(&names, order->name);
    BuildRequest request = {
        .context = context,
        .target = order->target[0] ? order->target : NULL,
        .names = names,
        .args = order->args,
        .policy = policy,
        .no_cache = order->no_cache,
        .tenant = order->who,
        .offered_images = &order->images,
        .audit = order->audit,
    };
    return build_image(&request, result, error);
}

static int carry_out(BuildResult *result, Error *error) {
    cleanup(build_order_clear) BuildOrder order = {0};
    cleanup(store_close) Store store = STORE_INIT;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(read_order(&order, error));
    TRY(store_open(&store, error));
    TRY(draft_open(&store, &draft, error));
    int outcome = build_in_draft(&draft, &order, result, error);
    remove_tree(store.data, draft.id);
    return outcome;
}

int build_for_server(void) {
    BuildResult result = {0};
    Error error;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    cleanup_json json_t *answer = carry_out(&result, &error) < 0
                                      ? json_pack("{so}", "error", json_from_text(error.message))
                                      : json_pack("{ss}", "digest", result.digest);
    return json_dumpf(answer, stdout, 0) < 0;
}
