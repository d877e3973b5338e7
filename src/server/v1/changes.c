/* The changes to a project: a running sandbox's, or those that an ended one has left. Both go by
 * the sandbox's id. */
#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/json_field.h"
#include "server/v1/routes.h"

typedef struct ChangesCall {
    Call *call;
    Box *box; /* held, or NULL */
    const char *verb;
    HelperOrder *order;
} ChangesCall;

static void on_answer(void *arg, const Buf *answer, const Error *why) {
    ChangesCall *asking = arg;
    Call *call = asking->call;
    cleanup_buf Buf list = {0};
    asking->order = NULL;
    if (why) {
        call_fail(call, why);
    } else if (streq(asking->verb, "discard")) {
        call_reply(call, 204, NULL, NULL, 0);
    } else if (streq(asking->verb, "list")) {
        buf_printf(&list, "{\"changes\":%s}", buf_data(answer));
        call_reply(call, 200, "application/json", buf_data(&list), buf_size(&list));
    } else {
        call_reply(call, 200, streq(asking->verb, "diff") ? "text/x-diff" : "application/json",
                   buf_data(answer), buf_size(answer));
    }
}

static void on_over(void *arg) {
    cleanup_free ChangesCall *asking = arg;
    helper_order_abandon(asking->order);
    box_release(asking->box);
}

/* Takes `order`. */
static void send_order(Call *call, const char *verb, json_t *order) {
    static const CallHandler handler = {.over = on_over};
    cleanup_json json_t *owned = order;
    Box *box = NULL;
    if (text_after(call->route->pattern, "/v1/sandboxes/") && !(box = route_box(call)))
        return;
    if (box && !sandbox_policy(box->sandbox)->project) {
        call_refuse(call, 409, "conflict", "the sandbox has no project");
        return;
    }
    json_object_set_new(order, "do", json_string(verb));
    json_object_set_new(order, "id", json_from_text(call->params[0]));
    json_object_set_new(order, "all", json_boolean(call->sees_all));
    ChangesCall *asking = NEW(ChangesCall);
    *asking = (ChangesCall){call, box ? box_hold(box) : NULL, verb};
    asking->order = helper_order_start(CHANGES_HELPER, call->service->engine, call->tenant->name,
                                       TAKE(owned), on_answer, asking);
    call_attach(call, &handler, asking);
}

void route_list_changes(Call *call) {
    send_order(call, "list", json_object());
}

void route_get_changes(Call *call) {
    cleanup_free char *path = url_query_get(call->query, "path"),
                      *version = url_query_get(call->query, "version");
    bool with_diff;
    Error error;
    if (call_query_flag(call, "diff", &with_diff, &error) < 0) {
        call_fail(call, &error);
        return;
    }
    const char *verb = with_diff ? "review" : "show";
    send_order(call, http_has_token(&call->head, "Accept", "text/x-diff") ? "diff" : verb,
               json_pack("{s[o*] so}", "paths", path ? json_from_text(path) : NULL, "version",
                         json_from_text(version)));
}

static int check_apply(const json_t *body, Error *error) {
    cleanup_strv Strv paths = {0};
    TRY(json_fields_check(body, "the body", KEYS("paths", "force", "version"), error));
    if (json_is_heavy(body))
        return fail(error, EMSGSIZE, "\"paths\" is over 64 KiB; name their folders");
    TRY(json_field_strings(body, "paths", &paths, error));
    TRY(json_field_bool(body, "force", &(bool){false}, error));
    return json_field_string(body, "version", &(const char *){NULL}, error);
}

void route_apply_changes(Call *call) {
    Error error;
    if (check_apply(call->json, &error) < 0)
        call_fail(call, &error);
    else
        send_order(call, "apply", json_copy(call->json));
}

void route_discard_changes(Call *call) {
    send_order(call, "discard", json_object());
}
