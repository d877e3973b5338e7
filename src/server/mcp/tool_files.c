/* write_file, read_file, edit_file and list_files. Any path will do: it is opened inside the
 * sandbox, with the code's own rights. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "server/core/json_field.h"
#include "server/http/transfer.h"
#include "server/mcp/tool.h"
#include "wire/places.h"

#define PATIENCE_S 60

static int prepare_path(ToolCall *call, Error *error) {
    const char *path = ".", *encoding = "text";
    TRY(json_field_string(call->arguments, "path", &path, error));
    TRY(json_field_string(call->arguments, "encoding", &encoding, error));
    call->base64 = streq(encoding, "base64");
    if (!call->base64 && !streq(encoding, "text"))
        return fail(error, EINVAL, "\"encoding\" must be text or base64");
    if (strlen(path) >= PATH_MAX)
        return fail(error, EINVAL, "\"path\" is over %d bytes", PATH_MAX - 1);
    call->path = text_after(path, "~/") ? path_join(SANDBOX_HOME, path + 2) : xstrdup(path);
    call->depth = 1;
    return json_field_count(call->arguments, "depth", 1, LIST_DEPTH_MAX, &call->depth, error);
}

static int start_job(ToolCall *call, StreamKind kind, const FileHandler *handler, Error *error) {
    const Sandbox *sandbox = call->box->sandbox;
    cleanup_free char *given = call->path;
    cleanup_free char *joined = path_join(sandbox_cwd(sandbox, sandbox_policy(sandbox)), given);
    call->path = path_normalize(joined);
    FileRequest request = {.path = call->path, .depth = call->depth};
    call->file = file_job_start(call->box->sandbox, kind, &request, handler, call, error);
    if (!call->file)
        return -error->code;
    /* `finished` with no result is a guest that stalled. */
    event_add(call->finished, &(struct timeval){.tv_sec = PATIENCE_S});
    return 0;
}

static bool has_failed(ToolCall *call, const FileOutcome *outcome) {
    call->file = NULL;
    if (outcome->error)
        tool_fail(call, outcome->error);
    return outcome->error;
}

static json_t *file_facts(const ToolCall *call, uint64_t size) {
    return json_pack("{so sI}", "path", json_from_text(call->path), "size", (json_int_t)size);
}

static void on_written(void *arg, const FileOutcome *outcome) {
    ToolCall *call = arg;
    if (has_failed(call, outcome))
        return;
    tool_add_text(call, json_sprintf("Wrote %zu bytes.", buf_size(&call->contents)));
    tool_finish(call, file_facts(call, buf_size(&call->contents)), false);
}

static int prepare_write(ToolCall *call, Error *error) {
    TRY(prepare_path(call, error));
    return call->base64
               ? json_field_bytes(call->arguments, "", "content", &call->contents, error)
               : json_field_bytes(call->arguments, "content", NULL, &call->contents, error);
}

static int begin_write(ToolCall *call, Error *error) {
    static const FileHandler handler = {.done = on_written};
    TRY(box_promise_memory(call->box, error));
    TRY(start_job(call, STREAM_WRITE, &handler, error));
    Stream *stream = file_job_stream(call->file);
    stream_write(stream, LANE_CONTENTS, buf_data(&call->contents), buf_size(&call->contents));
    stream_eof(stream, LANE_CONTENTS);
    return 0;
}

static int make_room(ToolCall *call, uint64_t size, Error *error) {
    uint64_t limit = call->base64 ? catalog_cap("image_bytes") : catalog_cap("file_bytes");
    if (size > limit)
        return fail(error, EFBIG, "%s is over %" PRIu64 " MiB; read a part of it with run_command",
                    call->path, limit / MIB);
    /* A result holds the contents twice, in base64. */
    return charge_try(&call->charge, 3 * MIN(size, catalog_cap("image_bytes")), error);
}

static void on_opened(void *arg, const Entry *entry) {
    ToolCall *call = arg;
    Error error;
    call->out.limit = catalog_cap("file_text_bytes");
    if (make_room(call, entry->size, &error) == 0)
        return;
    file_job_cancel(TAKE(call->file));
    tool_fail(call, &error);
}

static void on_contents(void *arg, const void *data, size_t size) {
    ToolCall *call = arg;
    if (!call->first_line)
        excerpt_add(&call->out, data, size);
    for (const char *at = data, *end = at + size, *stop;
         call->first_line && at < end && call->line <= call->last_line; at = stop) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        stop = newline ? newline + 1 : end;
        if (call->line >= call->first_line)
            excerpt_add(&call->out, at, (size_t)(stop - at));
        call->line += newline != NULL;
    }
    call->file_size += size;
    if (buf_size(&call->contents) <= catalog_cap("image_bytes"))
        buf_add(&call->contents, data, size);
}

static void describe_contents(ToolCall *call) {
    const Buf *bytes = &call->contents;
    json_t *facts = file_facts(call, call->file_size), *text = NULL;
    if (call->base64)
        text = json_base64(buf_data(bytes), buf_size(bytes));
    else if (!memchr(buf_data(bytes), 0, buf_size(bytes)))
        text = excerpt_to_json(&call->out, NULL);
    else if ((call->is_error = !tool_add_image(call, bytes)))
        tool_add_text(call, json_sprintf("The file is binary, and no picture of up to %zu MiB. "
                                         "Inspect it with code, or ask for base64.",
                                         (size_t)(catalog_cap("image_bytes") / MIB)));
    if (text && call->first_line && call->out.total == 0) {
        json_decref(TAKE(text));
        call->is_error = true;
        tool_add_text(call,
                      json_sprintf("The file ends before line %" PRIu64 ".", call->first_line));
    }
    if (text) {
        json_object_set(facts, "content", text);
        tool_add_text(call, text);
    }
    call->structured = facts;
}

static void on_read(void *arg, const FileOutcome *outcome) {
    ToolCall *call = arg;
    if (!has_failed(call, outcome))
        tool_offload(call, buf_size(&call->contents), describe_contents, tool_conclude);
}

static int prepare_read(ToolCall *call, Error *error) {
    TRY(prepare_path(call, error));
    if (!json_field_get(call->arguments, "start_line") &&
        !json_field_get(call->arguments, "end_line"))
        return 0;
    call->line = call->first_line = 1;
    call->last_line = UINT32_MAX;
    TRY(json_field_count(call->arguments, "start_line", 1, UINT32_MAX, &call->first_line, error));
    TRY(json_field_count(call->arguments, "end_line", call->first_line, UINT32_MAX,
                         &call->last_line, error));
    return call->base64 ? fail(error, EINVAL, "lines are for text, not for base64") : 0;
}

static int begin_read(ToolCall *call, Error *error) {
    static const FileHandler handler = {on_opened, on_contents, .done = on_read};
    return start_job(call, STREAM_READ, &handler, error);
}

/* Leaves the new contents in place of the old, or else says why not. */
static void replace_text(ToolCall *call) {
    const json_t *old = json_object_get(call->arguments, "old_text"),
                 *new = json_object_get(call->arguments, "new_text");
    const char *at = buf_data(&call->contents), *end = at + buf_size(&call->contents);
    size_t count = 0, most = catalog_cap("edit_bytes");
    Buf edited = {0};
    for (const char *found;
         buf_size(&edited) <= most &&
         (found = memmem(at, (size_t)(end - at), json_string_value(old), json_string_length(old)));
         count++) {
        buf_add(&edited, at, (size_t)(found - at));
        buf_add(&edited, json_string_value(new), json_string_length(new));
        at = found + json_string_length(old);
    }
    buf_add(&edited, at, (size_t)(end - at));
    buf_clear(&call->contents);
    call->contents = edited;
    if (count == 0)
        error_set(
            &call->unprepared, EINVAL,
            "old_text is not in the file. It must match exactly, spaces and line ends included.");
    else if (count > 1 && !json_is_true(json_object_get(call->arguments, "replace_all")))
        error_set(&call->unprepared, EINVAL,
                  "old_text is in the file %zu times. Give more of what is around it, or set "
                  "replace_all.",
                  count);
    else if (buf_size(&edited) > most)
        error_set(&call->unprepared, EFBIG, "The file would be over %zu MiB.",
                  (size_t)(most / MIB));
}

static void on_replaced(ToolCall *call) {
    if (call->unprepared.code || begin_write(call, &call->unprepared) < 0)
        tool_fail(call, &call->unprepared);
}

static void on_opened_to_edit(void *arg, const Entry *entry) {
    ToolCall *call = arg;
    Error error;
    size_t most = catalog_cap("edit_bytes");
    if (entry->size > most)
        error_set(&error, EFBIG, "%s is over %zu MiB; edit it with run_command", call->path,
                  (size_t)(most / MIB));
    else if (charge_try(&call->charge, 2 * entry->size, &error) == 0)
        return;
    file_job_cancel(TAKE(call->file));
    tool_fail(call, &error);
}

static void on_text(void *arg, const void *data, size_t size) {
    buf_add(&((ToolCall *)arg)->contents, data, size);
}

static void on_read_to_edit(void *arg, const FileOutcome *outcome) {
    ToolCall *call = arg;
    if (!has_failed(call, outcome))
        tool_offload(call, buf_size(&call->contents) + json_weight(call->arguments, LOOP_BYTES_MAX),
                     replace_text, on_replaced);
}

static int prepare_edit(ToolCall *call, Error *error) {
    TRY(json_field_bool(call->arguments, "replace_all", &(bool){false}, error));
    if (json_string_length(json_object_get(call->arguments, "old_text")) == 0 ||
        !json_is_string(json_object_get(call->arguments, "new_text")))
        return fail(error, EINVAL,
                    "\"old_text\" and \"new_text\" must be strings, and the first cannot be empty");
    return prepare_path(call, error);
}

static int begin_edit(ToolCall *call, Error *error) {
    static const FileHandler handler = {on_opened_to_edit, on_text, .done = on_read_to_edit};
    return start_job(call, STREAM_READ, &handler, error);
}

static void on_listed(void *arg, const FileOutcome *outcome) {
    ToolCall *call = arg;
    if (has_failed(call, outcome))
        return;
    cleanup_buf Buf text = {0};
    json_t *entries = json_array();
    size_t count = 0;
    for (; count < MIN(outcome->entry_count, catalog_cap("entries")) &&
           buf_size(&text) < catalog_cap("text_bytes");
         count++) {
        const Entry *entry = &outcome->entries[count];
        cleanup_free char *name = text_escape(entry->path);
        if (S_ISREG(entry->mode))
            buf_printf(&text, "%s (%" PRIu64 " bytes)\n", name, entry->size);
        else
            buf_printf(&text, "%s (%s)\n", name, entry_type_name(entry));
        json_array_append_new(entries, json_pack("{so ss sI}", "path", json_from_text(entry->path),
                                                 "type", entry_type_name(entry), "size",
                                                 (json_int_t)MIN(entry->size, INT64_MAX)));
    }
    bool truncated = outcome->truncated || count < outcome->entry_count;
    if (truncated || count == 0)
        buf_add_text(&text, truncated ? "[there are more]" : "[the folder is empty]");
    tool_add_text(call, json_from_text(buf_data(&text)));
    tool_finish(call, json_pack("{so sb}", "entries", entries, "truncated", truncated), false);
}

static int begin_list(ToolCall *call, Error *error) {
    static const FileHandler handler = {.done = on_listed};
    return start_job(call, STREAM_LIST, &handler, error);
}

const Tool WRITE_FILE_TOOL = {"write_file", prepare_write, begin_write};
const Tool READ_FILE_TOOL = {"read_file", prepare_read, begin_read};
const Tool EDIT_FILE_TOOL = {"edit_file", prepare_edit, begin_edit};
const Tool LIST_FILES_TOOL = {"list_files", prepare_path, begin_list};
