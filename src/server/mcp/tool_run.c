/* run_code and run_command. A result is told twice, as text and as structured content, since some
 * clients show a model only one. Every part of it is cut to a size that a model can take. */
#include "base/base64.h"
#include "server/core/json_field.h"
#include "server/core/request.h"
#include "server/mcp/tool.h"

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    ToolCall *call = arg;
    excerpt_add(lane == LANE_STDERR ? &call->err : &call->out, data, size);
}

static void set_stream(json_t *shown, const char *key, const char *dropped_key,
                       const Excerpt *excerpt) {
    uint64_t dropped;
    json_object_set_new(shown, key, excerpt_to_json(excerpt, &dropped));
    json_object_set_new(shown, dropped_key, json_integer(dropped));
}

/* One that cannot be shown is owned up to, since its stand-in is only a text such as <Figure>. */
static bool add_picture(ToolCall *call, const json_t *bundle) {
    const json_t *data =
        json_object_get(bundle, "image/png") ?: json_object_get(bundle, "image/jpeg");
    cleanup_buf Buf bytes = {0};
    if (!json_is_string(data) ||
        !base64_decode(&bytes, json_string_value(data), json_string_length(data)))
        return false;
    if (buf_size(&bytes) > catalog_cap("image_bytes"))
        tool_add_text(call, json_sprintf("[a picture of over %zu MiB was left out]",
                                         (size_t)(catalog_cap("image_bytes") / MIB)));
    return tool_add_image(call, &bytes);
}

/* Pictures go to the content, and of each other value one form is kept. */
static json_t *shorten_results(ToolCall *call, const json_t *results) {
    static const char *const types[] = {"text/markdown", "text/plain", "text/latex", "text/html"};
    size_t count = MIN(json_array_size(results), catalog_cap("displays"));
    json_t *kept = json_array();
    for (size_t i = json_array_size(results) - count; i < json_array_size(results); i++) {
        const json_t *bundle = json_array_get(results, i);
        if (add_picture(call, bundle))
            continue;
        size_t t = 0;
        while (t < COUNT(types) && !json_is_string(json_object_get(bundle, types[t])))
            t++;
        json_t *text =
            t < COUNT(types)
                ? excerpt_of(json_object_get(bundle, types[t]), catalog_cap("text_bytes") / count)
                : json_string("[a value that is too large or of a kind not shown here]");
        json_array_append_new(kept, json_pack("{so}", types[t < COUNT(types) ? t : 1], text));
    }
    return kept;
}

static json_t *shorten_error(const json_t *error) {
    if (!json_is_object(error))
        return json_null();
    return json_pack(
        "{so so so}", "name",
        excerpt_of(json_object_get(error, "name"), catalog_cap("error_name_bytes")), "message",
        excerpt_of(json_object_get(error, "message"), catalog_cap("error_message_bytes")),
        "traceback",
        excerpt_of(json_object_get(error, "traceback"), catalog_cap("traceback_bytes")));
}

static json_t *first_files(const json_t *all) {
    json_t *files = json_array();
    for (size_t i = 0; i < MIN(json_array_size(all), catalog_cap("changed_files")); i++)
        json_array_append(files, json_array_get(all, i));
    return files;
}

static json_t *shorten(ToolCall *call, const Result *result) {
    json_t *shown = result_to_json(result);
    json_object_set_new(shown, "files", first_files(result->files));
    json_object_set_new(shown, "deleted", first_files(result->deleted));
    /* The excerpts end as the output does. */
    json_object_del(shown, "stdout_tail");
    json_object_del(shown, "stderr_tail");
    set_stream(shown, "stdout", "stdout_dropped", &call->out);
    set_stream(shown, "stderr", "stderr_dropped", &call->err);
    json_object_set_new(shown, "results", shorten_results(call, result->results));
    json_object_set_new(shown, "error", shorten_error(result->error));
    /* A model would take this id for the sandbox's, and has no use for the others. */
    json_object_del(shown, "id");
    json_object_del(shown, "isolation");
    json_object_del(shown, "main_result");
    json_object_del(shown, "changes");
    return shown;
}

static void add_part(Buf *text, const char *label, const json_t *part) {
    size_t size = json_string_length(part);
    if (size == 0)
        return;
    buf_add_text(text, label);
    buf_add(text, json_string_value(part), size);
    if (json_string_value(part)[size - 1] != '\n')
        put_u8(text, '\n');
}

static json_t *tell(const json_t *shown, const Result *result) {
    const json_t *results = json_object_get(shown, "results");
    const json_t *error = json_object_get(shown, "error");
    const json_t *traceback = json_object_get(error, "traceback");
    cleanup_buf Buf text = {0};
    add_part(&text, "", json_object_get(shown, "stdout"));
    add_part(&text, "[stderr]\n", json_object_get(shown, "stderr"));
    for (size_t i = 0; i < json_array_size(results); i++)
        add_part(&text, "", json_object_iter_value(json_object_iter(json_array_get(results, i))));
    add_part(&text, "",
             json_string_length(traceback) ? traceback : json_object_get(error, "message"));
    if (json_array_size(result->results) > catalog_cap("displays"))
        buf_printf(&text, "[only the last %zu displayed values are shown]\n",
                   catalog_cap("displays"));
    if (json_array_size(result->files) > catalog_cap("changed_files"))
        buf_printf(&text, "[only the first %zu new and changed files are listed]\n",
                   catalog_cap("changed_files"));
    if (json_array_size(result->deleted) > catalog_cap("changed_files"))
        buf_printf(&text, "[only the first %zu deleted files are listed]\n",
                   catalog_cap("changed_files"));
    if (result->status != STATUS_SUCCESS)
        buf_printf(&text, "[%s, exit code %d]\n", status_name(result->status), result->exit_code);
    if (result->state_lost)
        buf_add_text(&text, "[the interpreter's variables were lost]\n");
    add_part(&text, "Hint: ", json_object_get(shown, "hint"));
    return buf_size(&text) ? json_from_bytes(buf_data(&text), buf_size(&text))
                           : json_string("[success, with no text output]");
}

static void describe_outcome(ToolCall *call) {
    json_t *shown = call->structured = shorten(call, call->outcome);
    json_array_insert_new(call->content, 0,
                          json_pack("{ss so}", "type", "text", "text", tell(shown, call->outcome)));
    call->is_error = call->outcome->status != STATUS_SUCCESS;
    result_free(TAKE(call->outcome));
}

static void on_described(ToolCall *call) {
    charge_clear(&call->charge);
    tool_conclude(call);
}

static void on_done(void *arg, Result *result) {
    ToolCall *call = arg;
    uint64_t weight = result_weight(result);
    call->outcome = result_take(result);
    charge_make_reply(&call->charge);
    charge_add(&call->charge, weight);
    tool_offload(call, weight, describe_outcome, on_described);
}

static void on_refused(void *arg, const Error *why) {
    tool_fail(arg, why);
}

static int begin_run(ToolCall *call, Error *error) {
    static const TenantRunHandler handler = {NULL, on_output, on_done, on_refused};
    RunRequest *request = &call->request;
    json_t *timeout = json_field_get(call->arguments, "timeout_s");
    cleanup_json json_t *asked = json_pack("{sO*}", "timeout_s", timeout);
    TRY(request_policy(call->service, call->box, asked, &request->policy, error));
    request->audience.kind = AUDIENCE_MCP;
    if (json_is_true(json_object_get(call->arguments, "background")))
        return tool_start_background(call, timeout, error);
    request->file_return = FILES_LISTED;
    /* The engine's cap would keep the start alone. */
    request->discard_output = request->uncapped = true;
    call->run = tenant_run_start(call->peer->service, call->peer->tenant, call->box, request,
                                 &handler, call);
    return 0;
}

static int prepare_code(ToolCall *call, Error *error) {
    const Service *service = call->service;
    const char *language = NULL;
    TRY(json_field_bytes(call->arguments, "code", NULL, &call->request.code, error));
    TRY(json_field_string(call->arguments, "language", &language, error));
    TRY(request_packages(service, call->arguments, &call->request.packages, error));
    return request_language(service, language, &call->request.language, error);
}

static int prepare_command(ToolCall *call, Error *error) {
    TRY(json_field_bool(call->arguments, "background", &(bool){false}, error));
    TRY(json_field_bytes(call->arguments, "command", NULL, &call->request.code, error));
    return request_language(call->service, "bash", &call->request.language, error);
}

const Tool RUN_CODE_TOOL = {"run_code", prepare_code, begin_run};
const Tool RUN_COMMAND_TOOL = {"run_command", prepare_command, begin_run};
