#include "run/session/helper_order.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"

#define TIMEOUT_MS (60 * 60 * 1000)
#define ERRNO_MAX 124

struct HelperOrder {
    const char *helper;
    Buf text, answer;
    Error failure;
    Task *task;
    HelperAnswer *done;
    void *arg;
};

static int carry_out(HelperOrder *order, Error *error) {
    cleanup_free char *program = NULL;
    cleanup_buf Buf said = {0};
    TRY(helper_path(order->helper, &program, error));
    int status =
        spawn_and_wait((const char *[]){program, ORDER_OPTION, NULL}, (const char *const *)environ,
                       &order->text, &order->answer, &said, TIMEOUT_MS, error);
    if (status == -EFBIG)
        return fail(error, EMSGSIZE,
                    "the patch is over 16 MiB; ask for fewer paths, or use `hutch changes diff`");
    if (status > ERRNO_MAX)
        return fail(error, EIO, "%s ended early, with status %d", order->helper, status);
    return status > 0 ? fail(error, status, "%s", buf_data(&said)) : status;
}

static void work(void *arg) {
    HelperOrder *order = arg;
    Error error;
    if (carry_out(order, &error) < 0)
        order->failure = error;
}

static void on_done(void *arg, bool cancelled) {
    cleanup_free HelperOrder *order = arg;
    bool failed = order->failure.code;
    if (!cancelled && order->done)
        order->done(order->arg, failed ? NULL : &order->answer, failed ? &order->failure : NULL);
    buf_clear(&order->text);
    buf_clear(&order->answer);
}

HelperOrder *helper_order_start(const char *helper, Engine *engine, const char *who, json_t *wanted,
                                HelperAnswer *done, void *arg) {
    HelperOrder *order = NEW(HelperOrder);
    *order = (HelperOrder){helper, .done = done, .arg = arg};
    json_object_set_new(wanted, "who", json_from_text(who));
    json_object_set(wanted, "audit", engine->audit_settings ?: json_null());
    json_append(&order->text, wanted, 0);
    json_decref(wanted);
    /* Not `who` itself, whose other work would wait behind a large apply. */
    cleanup_free char *owner = xasprintf("%s of %s", helper, who);
    order->task = task_submit(engine->workers, owner, work, on_done, order);
    return order;
}

void helper_order_abandon(HelperOrder *order) {
    if (order)
        task_cancel(order->task);
}
