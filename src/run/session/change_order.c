#include "run/session/change_order.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"

#define TIMEOUT_MS (60 * 60 * 1000)
#define ERRNO_MAX 124

struct ChangeOrder {
    Buf text, answer;
    Error failure;
    Task *task;
    ChangeAnswer *done;
    void *arg;
};

static int carry_out(ChangeOrder *order, Error *error) {
    cleanup_free char *program = NULL;
    cleanup_buf Buf said = {0};
    TRY(helper_path("hutch-changes", &program, error));
    int status = spawn_and_wait((const char *[]){program, CHANGE_ORDER_OPTION, NULL},
                                (const char *const *)environ, &order->text, &order->answer, &said,
                                TIMEOUT_MS, error);
    if (status == -EFBIG)
        return fail(error, EMSGSIZE,
                    "the patch is over 16 MiB; ask for fewer paths, or use `hutch changes diff`");
    if (status > ERRNO_MAX)
        return fail(error, EIO, "hutch-changes ended early, with status %d", status);
    return status > 0 ? fail(error, status, "%s", buf_data(&said)) : status;
}

static void work(void *arg) {
    ChangeOrder *order = arg;
    Error error;
    if (carry_out(order, &error) < 0)
        order->failure = error;
}

static void on_done(void *arg, bool cancelled) {
    cleanup_free ChangeOrder *order = arg;
    bool failed = order->failure.code;
    if (!cancelled)
        order->done(order->arg, failed ? NULL : &order->answer, failed ? &order->failure : NULL);
    buf_clear(&order->text);
    buf_clear(&order->answer);
}

ChangeOrder *change_order_start(Engine *engine, const char *who, json_t *wanted, ChangeAnswer *done,
                                void *arg) {
    ChangeOrder *order = NEW(ChangeOrder);
    *order = (ChangeOrder){.done = done, .arg = arg};
    json_object_set_new(wanted, "who", json_from_text(who));
    json_object_set(wanted, "audit", engine->audit_settings ?: json_null());
    json_append(&order->text, wanted, 0);
    json_decref(wanted);
    /* Not `who` itself, whose other work would wait behind a large apply. */
    cleanup_free char *owner = xasprintf("changes of %s", who);
    order->task = task_submit(engine->workers, owner, work, on_done, order);
    return order;
}

void change_order_abandon(ChangeOrder *order) {
    if (order)
        task_cancel(order->task);
}
