#include "server/e2b/startup.h"

#include "base/alloc.h"
#include "server/core/request.h"
#include "server/e2b/account.h"

#define COMPLAINT_MAX 400

static const unsigned char START[] = {
#include "start.sh.inc"
#include "wire/places.h"
};

struct Startup {
    E2bSandbox *e2b;
    SandboxWatcher watcher;
    TenantRun *run;
    bool adds_user;
    Buf complaint; /* the end of its standard error */
    void (*over)(void *arg, const Error *why);
    void *arg;
};

static void finish(void *arg, const Error *why) {
    cleanup_free Startup *startup = arg;
    E2bSandbox *e2b = startup->e2b;
    if (why)
        *(e2b->start_failure = NEW(Error)) = *why;
    e2b->startup = NULL;
    sandbox_unwatch(e2b->box->sandbox, &startup->watcher);
    tenant_run_release(startup->run);
    buf_clear(&startup->complaint);
    if (startup->over)
        startup->over(startup->arg, e2b->start_failure);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Buf *complaint = &((Startup *)arg)->complaint;
    if (lane == LANE_STDERR)
        buf_add(complaint, data, size);
    if (buf_size(complaint) > COMPLAINT_MAX)
        buf_drain(complaint, buf_size(complaint) - COMPLAINT_MAX);
}

static void on_done(void *arg, Result *result) {
    Startup *startup = arg;
    const char *said = buf_size(&startup->complaint) ? buf_data(&startup->complaint) : result->hint;
    Error error;
    if (startup->adds_user)
        error_set(&error, EINVAL, "cannot add the account \"user\" to the image: %s", said ?: "");
    else if (result->status == STATUS_TIMEOUT)
        error_set(&error, ETIMEDOUT, "the template's ready command did not succeed in time");
    else
        error_set(&error, EINVAL, "the template's start command ended with status %d: %s",
                  result->exit_code, said ?: "");
    if (result->status == STATUS_SUCCESS && startup->adds_user)
        json_object_set_new(startup->e2b->box->notes, "has_user", json_true());
    finish(startup, result->status == STATUS_SUCCESS ? NULL : &error);
}

static int add_start_command(const E2bSandbox *e2b, RunRequest *request, Error *error) {
    E2bAccount account;
    strv_add(&request->args, "/bin/bash");
    strv_add(&request->args, "-c");
    strv_take(&request->args, xmemdup(START, sizeof START));
    strv_add(&request->args, "start");
    strv_add(&request->args, json_text_at(e2b->box->notes, "start"));
    strv_add(&request->args, json_text_at(e2b->box->notes, "ready"));
    TRY(e2b_account_of(NULL, e2b, &account, error));
    return e2b_run_as(e2b, &account, NULL, request, error);
}

static int run_script(Startup *startup, Error *error) {
    static const TenantRunHandler handler = {
        .output = on_output, .done = on_done, .refused = finish};
    Box *box = startup->e2b->box;
    cleanup_run_request RunRequest request = {0};
    cleanup_json json_t *asked = e2b_run_policy(sandbox_id(box->sandbox), NULL, NULL);
    if (startup->adds_user) {
        /* The client's variables are not meant for it. */
        json_object_set_new(json_object_get(asked, "env"), "PATH", json_string(SANDBOX_PATH));
        json_object_set_new(asked, "user", json_string("root"));
        e2b_add_user_command(&request.args);
    }
    TRY(request_policy(box->service, box, asked, &request.policy, error));
    TRY(startup->adds_user ? 0 : add_start_command(startup->e2b, &request, error));
    e2b_set_bounds(box->service, STARTUP_TIMEOUT_S, &request);
    startup->run = tenant_run_start(box->service, box->tenant, box, &request, &handler, startup);
    return 0;
}

static void on_ready(void *arg) {
    Startup *startup = arg;
    const Box *box = startup->e2b->box;
    Error error;
    startup->adds_user =
        e2b_offers_accounts(box->service, sandbox_policy(box->sandbox)->writable_root) &&
        !json_is_true(json_object_get(box->notes, "has_user"));
    if (!startup->adds_user && !json_object_get(box->notes, "start") &&
        !json_object_get(box->notes, "ready"))
        finish(startup, NULL);
    else if (run_script(startup, &error) < 0)
        finish(startup, &error);
}

static void on_gone(void *arg, const Error *why) {
    Error error;
    box_start_failure(why, &error);
    finish(arg, &error);
}

void startup_begin(E2bSandbox *e2b) {
    Startup *startup = e2b->startup = NEW(Startup);
    *startup = (Startup){e2b, {.ready = on_ready, .gone = on_gone, .arg = startup}};
    sandbox_watch(e2b->box->sandbox, &startup->watcher);
}

void startup_listen(Startup *startup, void (*over)(void *arg, const Error *why), void *arg) {
    startup->over = over;
    startup->arg = arg;
}
