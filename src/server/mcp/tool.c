/* On stdio the sandbox is the connection's; over HTTP the argument sandbox_id names it. Whatever
 * goes wrong here is a result with isError, which a model can read, and not a protocol error. */
#include "server/mcp/tool.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/core/json_field.h"

static void finish_reset(ToolCall *call) {
    tool_add_text(call, json_string(sandbox_policy(call->box->sandbox)->project
                                        ? "The sandbox is new, and has the project as the user has "
                                          "it. Any earlier changes are kept apart for the user."
                                        : "The sandbox is new and empty."));
    tool_finish(call, json_object(), false);
}

/* Takes a hold on `box`. */
static void adopt_new_box(ToolCall *call, Box *box) {
    box_release(call->box);
    call->box = box;
    call->is_new_box = true;
    if (call->peer->http)
        return;
    box_release(call->peer->box);
    call->peer->box = box_hold(box);
}

static void on_reset(void *arg, Box *fresh, const Error *why) {
    ToolCall *call = arg;
    if (why) {
        tool_fail(call, why);
        return;
    }
    adopt_new_box(call, box_hold(fresh));
    finish_reset(call);
}

static int begin_reset(ToolCall *call, Error *error) {
    if (!call->is_new_box)
        return reset_start(call->box, on_reset, call, &call->reset, error);
    finish_reset(call);
    return 0;
}

const Tool *tool_find(const char *name) {
    static const Tool reset = {"reset", NULL, begin_reset, .replaces_sandbox = true};
    static const Tool *const tools[] = {&RUN_CODE_TOOL,  &RUN_COMMAND_TOOL, &WRITE_FILE_TOOL,
                                        &READ_FILE_TOOL, &EDIT_FILE_TOOL,   &LIST_FILES_TOOL,
                                        &PROCESS_TOOL,   &CHANGES_TOOL,     &reset};
    for (size_t i = 0; i < COUNT(tools); i++)
        if (streq(tools[i]->name, name))
            return tools[i];
    return NULL;
}

void tool_add_text(ToolCall *call, json_t *text) {
    json_array_append_new(call->content, json_pack("{ss so}", "type", "text", "text", text));
}

bool tool_add_image(ToolCall *call, const Buf *bytes) {
    static const struct {
        const char *type, *magic;
        size_t offset;
    } kinds[] = {{"image/png", "\x89PNG\r\n\x1a\n"},
                 {"image/jpeg", "\xff\xd8\xff"},
                 {"image/gif", "GIF89a"},
                 {"image/gif", "GIF87a"},
                 {"image/webp", "WEBPVP8", 8}};
    if (buf_size(bytes) < 16 || buf_size(bytes) > catalog_cap("image_bytes"))
        return false;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (memcmp(buf_data(bytes) + kinds[i].offset, kinds[i].magic, strlen(kinds[i].magic)) != 0)
            continue;
        json_array_append_new(call->content,
                              json_pack("{ss so ss}", "type", "image", "data",
                                        json_base64(buf_data(bytes), buf_size(bytes)), "mimeType",
                                        kinds[i].type));
        return true;
    }
    return false;
}

void tool_finish(ToolCall *call, json_t *structured, bool is_error) {
    if (call->lost_box) {
        tool_add_text(call, json_string("The earlier sandbox had ended, so this call used a new "
                                        "one, without its files and variables."));
        json_object_set_new(structured, "state_lost", json_true());
    }
    if (call->peer->http && call->box && box_is_open(call->box)) {
        const char *id = sandbox_id(call->box->sandbox);
        json_object_set_new(structured, "sandbox_id", json_string(id));
        if (call->is_new_box)
            tool_add_text(call, json_sprintf("sandbox_id: %s (pass it to later calls)", id));
    }
    call->result = json_pack("{sO so* sb}", "content", call->content, "structuredContent",
                             structured, "isError", is_error);
    event_soon(call->finished);
}

void tool_fail(ToolCall *call, const Error *why) {
    tool_add_text(call, json_from_text(why->message));
    tool_finish(call, NULL, true);
}

static void stop_watching(ToolCall *call) {
    if (call->watcher.arg)
        sandbox_unwatch(call->box->sandbox, &call->watcher);
    call->watcher.arg = NULL;
}

static void on_ready(void *arg) {
    ToolCall *call = arg;
    Error error;
    stop_watching(call);
    call->peer->box_was_used = true;
    if (call->tool->begin(call, &error) < 0)
        tool_fail(call, &error);
}

static void on_failed(void *arg, const Error *why) {
    Error error;
    stop_watching(arg);
    box_start_failure(why, &error);
    tool_fail(arg, &error);
}

static int find_box(ToolCall *call, Box **box, Error *error) {
    McpPeer *peer = call->peer;
    const char *id = "";
    TRY(json_field_string(call->arguments, "sandbox_id", &id, error));
    if (*id && box_find(peer->service, peer->tenant, id, box, error) < 0)
        return fail_as(error, ERROR_SANDBOX_GONE, "%s. Leave sandbox_id out to start a new one.",
                       error->message);
    if (peer->box && peer->box->end_reason) {
        call->lost_box = peer->box_was_used && !call->tool->replaces_sandbox;
        peer->box_was_used = false;
        box_release(TAKE(peer->box));
    }
    *box = *box ?: peer->box;
    return 0;
}

static int create_box(ToolCall *call, Error *error) {
    McpPeer *peer = call->peer;
    const Config *config = peer->service->config;
    BoxSpec spec = {.policy = config->ceiling->policy, .ttl_s = peer->http ? config->ttl_s : 0};
    Box *box;
    TRY(box_create(peer->service, peer->tenant, &spec, &box, error));
    adopt_new_box(call, box);
    return 0;
}

static int begin(ToolCall *call, Error *error) {
    Box *box = NULL;
    TRY(find_box(call, &box, error));
    if (box)
        call->box = box_hold(box);
    else
        TRY(create_box(call, error));
    if (box_is_open(call->box)) {
        on_ready(call);
        return 0;
    }
    call->watcher = (SandboxWatcher){.ready = on_ready, .gone = on_failed, .arg = call};
    sandbox_watch(call->box->sandbox, &call->watcher);
    return 0;
}

static void prepare(ToolCall *call) {
    Error error;
    if (call->tool->prepare && call->tool->prepare(call, &error) < 0)
        call->unprepared = error;
}

static void on_prepared(ToolCall *call) {
    Error error = call->unprepared;
    if (error.kind == ERROR_DENIED)
        service_audit_refusal(call->service, call->peer->tenant, call->tool->name, &error);
    if (error.code || begin(call, &error) < 0)
        tool_fail(call, &error);
}

static void on_work(void *arg) {
    ToolCall *call = arg;
    call->work(call);
}

static void free_remains(ToolCall *call);

static void on_worked(void *arg, bool cancelled) {
    ToolCall *call = arg;
    call->task = NULL;
    if (cancelled)
        free_remains(call);
    else
        call->then(call);
}

void tool_offload(ToolCall *call, uint64_t weight, void (*work)(ToolCall *call),
                  void (*then)(ToolCall *call)) {
    event_del(call->finished);
    call->work = work;
    call->then = then;
    if (weight > LOOP_BYTES_MAX) {
        call->task = task_submit(call->service->engine->workers, call->peer->tenant->name, on_work,
                                 on_worked, call);
    } else {
        work(call);
        then(call);
    }
}

void tool_conclude(ToolCall *call) {
    tool_finish(call, TAKE(call->structured), call->is_error);
}

static void on_finished(evutil_socket_t fd, short what, void *arg) {
    ToolCall *call = arg;
    if (!call->result) {
        file_job_cancel(TAKE(call->file));
        tool_fail(call, &(Error){ETIMEDOUT, "the sandbox stopped answering"});
        return;
    }
    call->is_new_box = false;
    call->done(call->arg, call->result);
}

ToolCall *tool_call_start(McpPeer *peer, const Tool *tool, json_t *arguments,
                          void (*done)(void *arg, json_t *result), void *arg) {
    size_t limit =
        MIN(peer->service->config->ceiling->policy->output_bytes, catalog_cap("text_bytes"));
    Error error;
    ToolCall *call = NEW(ToolCall);
    *call = (ToolCall){
        .peer = peer,
        .service = peer->service,
        .tool = tool,
        .arguments = arguments ? json_incref(arguments) : json_object(),
        .charge.budget = &peer->tenant->budget,
        .out.limit = limit,
        .err.limit = limit,
        .content = json_array(),
        .finished = timer_new(peer->service->base, on_finished, call),
        .done = done,
        .arg = arg,
    };
    if (catalog_check_arguments(peer, tool->name, call->arguments, &error) < 0)
        tool_fail(call, &error);
    else
        tool_offload(call, json_weight(call->arguments, LOOP_BYTES_MAX), prepare, on_prepared);
    return call;
}

void tool_call_free(ToolCall *call) {
    if (!call)
        return;
    stop_watching(call);
    reset_free(call->reset);
    background_unwatch(&call->background);
    event_drop(&call->patience);
    helper_order_abandon(call->order);
    tenant_run_release(call->run);
    file_job_cancel(call->file);
    /* Nobody has been told its id. */
    if (call->is_new_box && call->peer->http)
        box_end(call->box, "abandoned");
    box_release(call->box);
    event_free(call->finished);
    charge_clear(&call->charge);
    if (call->task)
        task_cancel(call->task);
    else
        free_remains(call);
}

/* Frees the part of a call that a worker may have been using. */
static void free_remains(ToolCall *call) {
    if (call->outcome)
        result_free(call->outcome);
    json_decref(call->structured);
    run_request_clear(&call->request);
    excerpt_clear(&call->out);
    excerpt_clear(&call->err);
    buf_clear(&call->contents);
    free(call->path);
    json_decref(call->arguments);
    json_decref(call->content);
    json_decref(call->result);
    free(call);
}
