/* The tool `changes`. It only shows them: applying is the user's to do. */
#include "server/core/json_field.h"

#include "server/mcp/tool.h"
#include <limits.h>

static void order(ToolCall *call, const char *verb, HelperAnswer *done) {
    json_t *wanted = json_pack("{ss ss s[O*]}", "do", verb, "id", sandbox_id(call->box->sandbox),
                               "paths", json_field_get(call->arguments, "path"));
    call->order = helper_order_start(CHANGES_HELPER, call->peer->service->engine,
                                     call->peer->tenant->name, wanted, done, call);
}

static void on_patch(void *arg, const Buf *patch, const Error *why) {
    ToolCall *call = arg;
    call->order = NULL;
    call->out.limit = catalog_cap("file_text_bytes");
    if (why) {
        tool_fail(call, why);
        return;
    }
    excerpt_add(&call->out, buf_data(patch), buf_size(patch));
    json_t *text = excerpt_to_json(&call->out, NULL);
    json_object_set(call->structured, "diff", text);
    if (buf_size(patch) > 0)
        tool_add_text(call, json_incref(text));
    json_decref(text);
    tool_conclude(call);
}

static void on_summary(void *arg, const Buf *answer, const Error *why) {
    ToolCall *call = arg;
    const char *key;
    json_t *list;
    Error error;
    call->order = NULL;
    if (why || json_parse(buf_data(answer), buf_size(answer), &call->structured, &error) < 0) {
        tool_fail(call, why ?: &error);
        return;
    }
    json_object_foreach (call->structured, key, list)
        while (json_array_size(list) > catalog_cap("changed_files")) {
            json_array_remove(list, json_array_size(list) - 1);
            json_object_set_new(call->structured, "truncated", json_true());
        }
    cleanup_buf Buf text = {0};
    json_append(&text, call->structured, 0);
    tool_add_text(call, json_from_text(buf_data(&text)));
    order(call, "read", on_patch);
}

static int begin_changes(ToolCall *call, Error *error) {
    const char *path = "";
    TRY(json_field_string(call->arguments, "path", &path, error));
    if (strlen(path) >= PATH_MAX)
        return fail(error, EINVAL, "\"path\" is over %d bytes", PATH_MAX - 1);
    if (!sandbox_policy(call->box->sandbox)->project)
        return fail(error, EINVAL, "the sandbox has no project");
    order(call, "show", on_summary);
    return 0;
}

const Tool CHANGES_TOOL = {"changes", NULL, begin_changes};
