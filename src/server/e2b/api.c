/* The routes into a sandbox, and the answer to all of E2B's that hutch lacks. */
#include "server/e2b/api.h"
#include "base/text.h"
#include "server/e2b/access.h"
#include "server/e2b/routes.h"

/* By a word of the path. The first that matches counts. */
static const struct {
    const char *word, *feature, *instead;
} MISSING[] = {
    {"/volumes", "volumes", "the server's policy can mount folders"},
    {"/secrets", "stored secrets", "give a header's value, or use the server's credentials"},
    {"/logs", "logs of one sandbox", "the audit log has each run"},
};

void e2b_route_missing(Call *call) {
    Error error;
    size_t i = 0;
    while (i < COUNT(MISSING) && !strstr(call->path, MISSING[i].word))
        i++;
    if (i < COUNT(MISSING))
        e2b_not_offered(MISSING[i].feature, MISSING[i].instead, &error);
    else
        error_set(&error, ENOTSUP, "hutch does not offer %s %.200s", call->head.method, call->path);
    e2b_fail(call, &error);
}

static void route_health(Call *call) {
    call_reply(call, 204, NULL, NULL, 0);
}

static const Route SANDBOX_ROUTES[] = {
    {"GET", "/health", BODY_NONE, route_health},
    {"POST", "/process.Process/Start", BODY_BYTES, e2b_start},
    {"POST", "/process.Process/Connect", BODY_BYTES, e2b_follow},
    {"POST", "/process.Process/List", BODY_JSON, e2b_processes, .reads = true},
    {"POST", "/process.Process/SendSignal", BODY_JSON, e2b_signal},
    {"POST", "/process.Process/Update", BODY_JSON, e2b_resize},
    {"POST", "/process.Process/SendInput", BODY_JSON, e2b_send_input},
    {"POST", "/process.Process/StreamInput", BODY_STREAM, e2b_stream_input},
    {"POST", "/process.Process/CloseStdin", BODY_JSON, e2b_close_input},
    {"POST", "/filesystem.Filesystem/Stat", BODY_JSON, e2b_stat},
    {"POST", "/filesystem.Filesystem/ListDir", BODY_JSON, e2b_list_dir, .reads = true},
    {"POST", "/filesystem.Filesystem/MakeDir", BODY_JSON, e2b_make_dir},
    {"POST", "/filesystem.Filesystem/Move", BODY_JSON, e2b_move},
    {"POST", "/filesystem.Filesystem/Remove", BODY_JSON, e2b_remove},
    {"POST", "/filesystem.Filesystem/WatchDir", BODY_BYTES, e2b_watch},
    {"POST", "/filesystem.Filesystem/CreateWatcher", BODY_JSON, e2b_create_watcher},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", BODY_JSON, e2b_poll_watcher},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", BODY_JSON, e2b_remove_watcher},
    {"GET", "/files", BODY_NONE, e2b_download},
    {"POST", "/files", BODY_STREAM, e2b_upload},
    {"POST", "/execute", BODY_JSON, e2b_execute},
    {"POST", "/contexts", BODY_JSON, e2b_create_context},
    {"GET", "/contexts", BODY_NONE, e2b_contexts},
    {"POST", "/contexts/{id}/restart", BODY_NONE, e2b_restart_context},
    {"DELETE", "/contexts/{id}", BODY_NONE, e2b_remove_context},
    E2B_OTHER_ROUTES,
    {0},
};

bool e2b_is_control_path(const char *path) {
    return text_after(path, "/v2/sandboxes") || text_after(path, "/sandboxes");
}

/* A signed URL comes with no fields at all. Older clients send a sandbox's with control calls. */
static bool is_for_sandbox(const Call *call) {
    bool has_fields =
        http_get(&call->head, SANDBOX_ID_FIELD) || http_get(&call->head, ACCESS_TOKEN_FIELD);
    return (has_fields && !e2b_is_control_path(call->path)) || streq(call->path, "/files");
}

const Api E2B_SANDBOX_API = {SANDBOX_ROUTES, is_for_sandbox, e2b_authenticate_sandbox,
                             e2b_error_body, .serves_one_sandbox = true};
