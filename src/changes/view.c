#include "changes/view.h"

#include "base/alloc.h"
#include "base/io.h"
#include "limits/disk/reserve.h"
#include "packages/packages.h"
#include "run/run.h"

#define INPUT_BYTES_MAX (256 * MIB)
#define MEMORY_MB 2048

typedef struct Viewing {
    Run *run; /* NULL once it is done */
    const int *fds;
    uint64_t room; /* on the host's disk */
    Error failure;
    bool failed;
} Viewing;

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Viewing *viewing = arg;
    if (size <= viewing->room && write_all(viewing->fds[lane], data, size) == 0) {
        viewing->room -= size;
        return;
    }
    error_set(&viewing->failure, ENOSPC, "the host's disk has no room for the code's commits");
    run_cancel(viewing->run);
}

static void on_done(void *arg, const Result *result) {
    Viewing *viewing = arg;
    viewing->run = NULL;
    viewing->failed = result->status != STATUS_SUCCESS;
    if (result->status > STATUS_ERROR && !viewing->failure.code)
        error_set(&viewing->failure,
                  result->status == STATUS_TIMEOUT || result->limit ? ECHILD : EIO,
                  "cannot look at the code's repository: %s",
                  result->hint ?: status_name(result->status));
}

static int make_policy(const ChangeSet *set, int timeout_s, Policy *policy, Error *error) {
    cleanup_json json_t *keys =
        json_pack("{ss ss so si si}", "project", set->project, "backend", set->backend, "hide",
                  json_from_strv(&set->hide), "memory_mb", MEMORY_MB, "timeout_s", timeout_s);
    TRY(policy_apply_json(policy, keys, "/", error));
    return policy_finish(policy, error);
}

static int open_engine(Review *review, Error *error) {
    struct event_base *base = event_base_new();
    if (!base)
        return fail(error, ENOMEM, "cannot make an event loop");
    int result =
        engine_new(base, review->audit_settings, &PACKAGE_SUPPLIER, &review->engine, error);
    if (result < 0)
        event_base_free(base);
    else
        review->engine->reviewed = review->set.path;
    return result;
}

int view_run(Review *review, const Strv *argv, const int fds[static 3], int timeout_s,
             Error *error) {
    static const RunHandler handler = {.output = on_output, .done = on_done};
    cleanup(run_request_clear) RunRequest request = {policy_new(), xstrdup("hutch:changes"),
                                                     .discard_output = true, .uncapped = true};
    struct statfs host;
    strv_extend(&request.args, argv);
    TRY(make_policy(&review->set, timeout_s, request.policy, error));
    if (read_all(fds[0], INPUT_BYTES_MAX, &request.input) < 0 || fstatfs(review->dir, &host) < 0)
        return fail(error, EFBIG, "the code's commits have too many objects");
    if (!review->engine)
        TRY(open_engine(review, error));
    Viewing viewing = {.fds = fds, .room = reserve_headroom(&host)};
    viewing.run = run_start(review->engine, NULL, &request, &handler, &viewing);
    while (viewing.run)
        event_base_loop(review->engine->base, EVLOOP_ONCE);
    return viewing.failure.code ? fail(error, viewing.failure.code, "%s", viewing.failure.message)
                                : viewing.failed;
}
