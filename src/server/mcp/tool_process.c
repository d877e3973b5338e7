/* Background commands: run_command with `background`, and the tool `process`. Each answer has the
 * output that the model has not been shown yet. */
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/core/json_field.h"
#include "server/mcp/tool.h"

static void tell_of_process(ToolCall *call, Background *process) {
    Buf out[2] = {0};
    uint64_t dropped = background_read(process, &process->told, SIZE_MAX, out);
    excerpt_add(&call->out, buf_data(&out[0]), buf_size(&out[0]));
    excerpt_add(&call->err, buf_data(&out[1]), buf_size(&out[1]));
    buf_clear(&out[0]);
    buf_clear(&out[1]);
    const json_t *result = process->result;
    const char *status = result ? json_text_at(result, "status") : "running",
               *hint = json_text_at(result, "hint");
    json_t *shown =
        json_pack("{so ss sO? so so}", "process", json_sprintf("%u", process->id), "status", status,
                  "exit_code", json_object_get(result, "exit_code"), "stdout",
                  excerpt_to_json(&call->out, NULL), "stderr", excerpt_to_json(&call->err, NULL));
    cleanup_buf Buf text = {0};
    if (dropped > 0)
        buf_printf(&text, "[%ju bytes are no longer kept]\n", (uintmax_t)dropped);
    buf_printf(&text, "%s%s%s", json_text_at(shown, "stdout"),
               call->err.total ? "\n[stderr]\n" : "", json_text_at(shown, "stderr"));
    buf_printf(&text, "\n[process %u: %s", process->id, status);
    if (result)
        buf_printf(&text, ", exit code %lld",
                   json_integer_value(json_object_get(result, "exit_code")));
    buf_printf(&text, "]%s%s", hint[0] ? "\nHint: " : "", hint);
    tool_add_text(call, json_from_text(buf_data(&text) + (buf_data(&text)[0] == '\n')));
    tool_finish(call, shown, result && !streq(status, "success") && !streq(status, "cancelled"));
}

static void on_patience_spent(evutil_socket_t fd, short what, void *arg) {
    ToolCall *call = arg;
    Background *process = call->background.process;
    background_unwatch(&call->background);
    event_del(call->patience);
    if (process)
        tell_of_process(call, process);
    else
        tool_fail(call, &(Error){ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE});
}

static void on_changed(void *arg) {
    ToolCall *call = arg;
    Background *process = call->background.process;
    if (!process || process->result)
        on_patience_spent(-1, 0, call);
}

static int await_end(ToolCall *call, Background *process, double wait_s, Error *error) {
    call->background = (BackgroundWatcher){on_changed, call};
    call->patience = timer_new(call->service->base, on_patience_spent, call);
    timer_set(call->patience, process->result ? 0 : wait_s * 1000);
    return background_watch(process, &call->background, error);
}

int tool_start_background(ToolCall *call, bool timed, Error *error) {
    Background *process;
    TRY(background_start(call->box, &call->request, timed, &process, error));
    return await_end(call, process, (double)catalog_cap("first_output_s"), error);
}

static int begin_process(ToolCall *call, Error *error) {
    const char *id = "";
    double wait_s = 0;
    bool stops = false;
    Background *process;
    BoxProcess *running;
    TRY(json_field_string(call->arguments, "process", &id, error));
    TRY(json_field_number(call->arguments, "wait_s", 0, (double)catalog_cap("wait_s"), &wait_s,
                          error));
    TRY(json_field_bool(call->arguments, "stop", &stops, error));
    TRY(background_find(call->box, id, &process, error));
    if (stops && background_running(process, &running, NULL) == 0)
        box_process_kill(running);
    return await_end(call, process, stops ? (double)catalog_cap("wait_s") : wait_s, error);
}

const Tool PROCESS_TOOL = {"process", NULL, begin_process};
