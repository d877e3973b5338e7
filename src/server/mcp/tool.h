/* One call of a tool: find or make its sandbox, do the work, and answer in a model's terms. */
#pragma once

#include "base/loop/worker.h"
#include "sandbox/files.h"
#include "server/core/tenant_run.h"
#include "server/core/work/background.h"
#include "server/core/work/reset.h"
#include "server/mcp/excerpt.h"
#include "server/mcp/mcp.h"

typedef struct ToolCall ToolCall;

typedef struct Tool {
    const char *name;
    /* Reads the arguments, before there is a sandbox, as work for tool_offload(). May be NULL. */
    int (*prepare)(ToolCall *call, Error *error);
    /* With `box` ready. Ends, now or later, with tool_finish() or tool_fail(). */
    int (*begin)(ToolCall *call, Error *error);
    bool replaces_sandbox;
} Tool;

struct ToolCall {
    McpPeer *peer;
    const Service *service;
    const Tool *tool;
    json_t *arguments;
    Box *box;
    bool is_new_box, lost_box;
    SandboxWatcher watcher;

    Task *task; /* while a worker has the call */
    void (*work)(ToolCall *call), (*then)(ToolCall *call);
    Error unprepared; /* why `prepare` failed, if it did */

    Reset *reset;
    RunRequest request;
    TenantRun *run;
    Result *outcome; /* of `run` */
    Excerpt out, err;
    FileJob *file;
    char *path;
    Buf contents;
    Charge charge; /* for `contents` that are read, or `outcome` */
    uint64_t depth, file_size;
    uint64_t line, first_line, last_line; /* the one being read, and those that are wanted */
    BackgroundWatcher background;
    struct event *patience; /* for that process; or NULL */
    HelperOrder *order;
    bool base64;

    json_t *content;    /* the blocks of the result so far */
    json_t *structured; /* from `work`, for `then` */
    bool is_error;      /* likewise */
    json_t *result;
    struct event *finished;
    void (*done)(void *arg, json_t *result);
    void *arg;
};

extern const Tool RUN_CODE_TOOL, RUN_COMMAND_TOOL, WRITE_FILE_TOOL, READ_FILE_TOOL, LIST_FILES_TOOL,
    EDIT_FILE_TOOL, PROCESS_TOOL, CHANGES_TOOL;

/* tool_process.c: starts `request` in the background, and answers with its first output. */
int tool_start_background(ToolCall *call, bool timed, Error *error);

/* NULL if there is none. */
const Tool *tool_find(const char *name);
/* `arguments` may be NULL. `done` comes from the loop, and may free the call. */
ToolCall *tool_call_start(McpPeer *peer, const Tool *tool, json_t *arguments,
                          void (*done)(void *arg, json_t *result), void *arg);
/* Cancels it if need be. NULL is accepted. */
void tool_call_free(ToolCall *call);

/* Does `work`, on a worker if `weight` is large, and `then` on the loop unless the call has been
 * freed. The work may not use `peer` or `box`, or finish the call. */
void tool_offload(ToolCall *call, uint64_t weight, void (*work)(ToolCall *call),
                  void (*then)(ToolCall *call));
/* A `then` that finishes with `structured` and `is_error`. */
void tool_conclude(ToolCall *call);

/* Takes the string `text`. */
void tool_add_text(ToolCall *call, json_t *text);
/* False, adding nothing, unless it is a picture of a kind and size that models take. */
bool tool_add_image(ToolCall *call, const Buf *bytes);
/* Takes the object `structured`, which may be NULL. */
void tool_finish(ToolCall *call, json_t *structured, bool is_error);
void tool_fail(ToolCall *call, const Error *why);

/* catalog.c: what the model is told. */
json_t *catalog_tools(const McpPeer *peer);
/* One of the "caps" in tools.json. "text_bytes" is for each stream, and two full streams stay
 * within the 25,000 tokens that some clients allow a result. */
size_t catalog_cap(const char *name);
/* Refuses an argument that the tool's schema does not have, or lacks one that it requires. */
int catalog_check_arguments(const McpPeer *peer, const char *tool, const json_t *arguments,
                            Error *error);
json_t *catalog_instructions(const McpPeer *peer);
