/* Watches come in two kinds: one streams its events to the call that began it and ends with that
 * call; the other keeps them until they are asked for. A watch that has missed any fails. */
#include "base/alloc.h"
#include "sandbox/changes.h"
#include "server/core/json_field.h"
#include "server/e2b/account.h"
#include "server/e2b/entry.h"
#include "server/e2b/routes.h"

#define WATCHERS_MAX 32 /* in one sandbox */
/* With this much kept, the sandbox is asked to hold the rest. */
#define KEPT_MAX (256 * KIB)

static const char *const EVENT_TYPES[CHANGE_KINDS] = {
    [CHANGE_CREATED] = "EVENT_TYPE_CREATE",   [CHANGE_WRITTEN] = "EVENT_TYPE_WRITE",
    [CHANGE_REMOVED] = "EVENT_TYPE_REMOVE",   [CHANGE_MOVED_AWAY] = "EVENT_TYPE_RENAME",
    [CHANGE_ATTRIBUTES] = "EVENT_TYPE_CHMOD",
};

struct Watcher {
    E2bSandbox *e2b;
    Call *call; /* which streams it, or waits for its id; else NULL */
    bool streams, with_entries;
    char id[ID_SIZE];
    char *path;
    Changes *changes; /* NULL once it has failed */
    Error failure;
    Buf kept; /* JSON objects, with commas between */
    LIST_ENTRY(Watcher) link;
};

static Call *let_go_of_call(Watcher *watcher) {
    if (watcher->call)
        call_attach(watcher->call, NULL, NULL);
    return TAKE(watcher->call);
}

static void watcher_free(Watcher *watcher) {
    if (watcher->call)
        e2b_fail(let_go_of_call(watcher), &watcher->failure);
    changes_stop(watcher->changes);
    LIST_REMOVE(watcher, link);
    watcher->e2b->watcher_count--;
    buf_clear(&watcher->kept);
    free(watcher->path);
    free(watcher);
}

void watchers_free(E2bSandbox *e2b) {
    while (!LIST_EMPTY(&e2b->watchers))
        watcher_free(LIST_FIRST(&e2b->watchers));
}

static void on_watching(void *arg) {
    Watcher *watcher = arg;
    if (watcher->streams) {
        rpc_begin(watcher->call, json_pack("{s{}}", "keepalive"));
        rpc_send(watcher->call, json_pack("{s{}}", "start"));
    } else if (watcher->call->client) {
        call_reply_json(let_go_of_call(watcher), 200, json_pack("{ss}", "watcherId", watcher->id));
    }
}

static void on_changed(void *arg, ChangeKind kind, const Entry *entry) {
    Watcher *watcher = arg;
    bool shown = watcher->with_entries && entry->mode;
    cleanup_json json_t *event =
        json_pack("{so ss so*}", "name", json_from_text(entry->path), "type", EVENT_TYPES[kind],
                  "entry", shown ? e2b_entry_to_json(entry, watcher->path) : NULL);
    if (watcher->streams) {
        rpc_send(watcher->call, json_pack("{sO}", "filesystem", event));
        changes_pause(watcher->changes, !call_has_room(watcher->call));
        return;
    }
    buf_add_text(&watcher->kept, buf_size(&watcher->kept) ? "," : "");
    json_append(&watcher->kept, event, 0);
    changes_pause(watcher->changes, buf_size(&watcher->kept) > KEPT_MAX);
}

static void on_failed(void *arg, const Error *why) {
    Watcher *watcher = arg;
    watcher->changes = NULL;
    watcher->failure = *why;
    if (watcher->call)
        watcher_free(watcher);
}

static void on_client_writable(void *arg) {
    changes_pause(((Watcher *)arg)->changes, false);
}

static void on_over(void *arg) {
    let_go_of_call(arg);
    watcher_free(arg);
}

static int start(Call *call, E2bSandbox *e2b, bool streams, Error *error) {
    static const ChangesHandler changes_handler = {on_watching, on_changed, on_failed};
    static const CallHandler call_handler = {.writable = on_client_writable, .over = on_over};
    cleanup_free char *path = NULL;
    bool recursive = false, with_entries = false;
    E2bAccount account;
    TRY(e2b_account_of(call, e2b, &account, error));
    TRY(e2b_read_path_from(account.home, call->json, "path", &path, error));
    TRY(json_field_bool(call->json, "recursive", &recursive, error));
    TRY(json_field_bool(call->json, "includeEntry", &with_entries, error));
    if (e2b->watcher_count == WATCHERS_MAX)
        return fail_as(error, ERROR_OVERLOADED, "a sandbox has at most %d watches; stop one",
                       WATCHERS_MAX);
    TRY(box_promise_memory(e2b->box, error));

    Watcher *watcher = NEW(Watcher);
    *watcher = (Watcher){
        .e2b = e2b,
        .call = call,
        .streams = streams,
        .with_entries = with_entries,
        .path = TAKE(path),
        .failure = {ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE},
    };
    engine_new_id(call->service->engine, watcher->id);
    LIST_INSERT_HEAD(&e2b->watchers, watcher, link);
    e2b->watcher_count++;
    call_attach(call, &call_handler, watcher);
    watcher->changes = changes_start(e2b->box->sandbox, watcher->path, recursive, &changes_handler,
                                     watcher, &watcher->failure);
    if (!watcher->changes)
        watcher_free(watcher);
    return 0;
}

static void start_or_refuse(Call *call, bool streams) {
    E2bSandbox *e2b = e2b_sandbox_for(call);
    Error error;
    if (e2b && start(call, e2b, streams, &error) < 0)
        e2b_fail(call, &error);
}

static void start_streaming(Call *call) {
    start_or_refuse(call, true);
}

void e2b_watch(Call *call) {
    rpc_read_request(call, start_streaming);
}

void e2b_create_watcher(Call *call) {
    start_or_refuse(call, false);
}

/* NULL once the call has been refused. */
static Watcher *watcher_for(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    const char *id = json_c_string(json_field_get(call->json, "watcherId"));
    Watcher *watcher;
    if (!e2b)
        return NULL;
    LIST_FOREACH (watcher, &e2b->watchers, link)
        if (id && !watcher->call && streq(watcher->id, id))
            return watcher;
    e2b_fail(call, &(Error){ENOENT, "there is no such watcher"});
    return NULL;
}

void e2b_poll_watcher(Call *call) {
    Watcher *watcher = watcher_for(call);
    if (!watcher)
        return;
    if (!watcher->changes && buf_size(&watcher->kept) == 0) {
        e2b_fail(call, &watcher->failure);
        return;
    }
    cleanup_free char *answer = xasprintf("{\"events\":[%s]}", buf_data(&watcher->kept));
    call_reply(call, 200, "application/json", answer, strlen(answer));
    buf_clear(&watcher->kept);
    if (watcher->changes)
        changes_pause(watcher->changes, false);
}

void e2b_remove_watcher(Call *call) {
    Watcher *watcher = watcher_for(call);
    if (!watcher)
        return;
    watcher_free(watcher);
    rpc_reply_empty(call);
}
