/* The file calls that take one step. A path may be any in the sandbox: it is opened there, with the
 * code's own rights. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "http/url.h"
#include "server/core/json_field.h"
#include "server/e2b/account.h"
#include "server/e2b/entry.h"
#include "server/e2b/routes.h"
#include "server/http/listing.h"
#include "server/http/transfer.h"

static void reply_with_entry(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error)
        e2b_fail(call, outcome->error);
    else
        call_reply_json(call, 200,
                        json_pack("{so}", "entry", e2b_entry_to_json(outcome->entry, "/")));
}

static int read_request(const Call *call, const E2bSandbox *e2b, StreamKind kind,
                        FileRequest *request, Error *error) {
    const json_t *message = call->json;
    E2bAccount account;
    TRY(e2b_account_of(call, e2b, &account, error));
    request->user = xstrdup(account.user);
    const char *key = kind == STREAM_MOVE ? "source" : "path";
    uint64_t depth = 1;
    /* An empty path is the home folder, which no slip should move or remove. */
    if (kind == STREAM_MOVE || kind == STREAM_REMOVE)
        TRY(json_field_require(message, key, error));
    TRY(e2b_read_path_from(account.home, message, key, (char **)&request->path, error));
    if (kind == STREAM_MOVE) {
        TRY(json_field_require(message, "destination", error));
        TRY(e2b_read_path_from(account.home, message, "destination", (char **)&request->destination,
                               error));
    }
    TRY(json_field_count(message, "depth", 0, UINT32_MAX, &depth, error));
    request->depth = (uint32_t)MAX(depth, 1);
    request->flags = FILE_EXACT_DEPTH;
    return 0;
}

static void start(Call *call, StreamKind kind, TransferDone *done) {
    cleanup(file_request_clear) FileRequest request = {0};
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    Error error;
    if (!e2b)
        return;
    if (read_request(call, e2b, kind, &request, &error) < 0)
        e2b_fail(call, &error);
    else
        transfer_start(call, e2b->box, kind, &request, done);
}

static void on_stat(Call *call, Box *box, const FileOutcome *outcome) {
    if (!outcome->error || outcome->error->code != ENOTDIR) {
        reply_with_entry(call, box, outcome);
        return;
    }
    Error missing = *outcome->error;
    missing.code = ENOENT;
    e2b_fail(call, &missing);
}

void e2b_stat(Call *call) {
    start(call, STREAM_STAT, on_stat);
}

static json_t *show_listing(const Listing *listing) {
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(entries, e2b_entry_to_json(&listing->entries[i], listing->dir));
    return json_pack("{so}", "entries", entries);
}

static void on_listed(Call *call, Box *box, const FileOutcome *outcome) {
    cleanup(file_request_clear) FileRequest request = {0};
    const E2bSandbox *e2b;
    Error error;
    if (outcome->error) {
        e2b_fail(call, outcome->error);
    } else if (outcome->truncated) {
        /* The answer has no way to say that it is not whole. */
        error_set(&error, E2BIG, "the list would not be whole (%s); ask for less depth",
                  outcome->truncated);
        e2b_fail(call, &error);
    } else if ((e2b = e2b_sandbox_for(call)) &&
               read_request(call, e2b, STREAM_LIST, &request, &error) == 0) {
        call_reply_listing(call, outcome, request.path, show_listing);
    }
}

void e2b_list_dir(Call *call) {
    start(call, STREAM_LIST, on_listed);
}

/* To the clients "already exists" means that the folder is there. */
static void on_obstacle(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error)
        e2b_fail(call, outcome->error);
    else if (S_ISDIR(outcome->entry->mode) || S_ISLNK(outcome->entry->mode))
        e2b_fail(call, &(Error){EEXIST, "the folder already exists"});
    else
        e2b_fail(call, &(Error){ENOTDIR, "the path already exists and is not a folder"});
}

static void on_made(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error && outcome->error->code == EEXIST)
        start(call, STREAM_STAT, on_obstacle);
    else
        reply_with_entry(call, box, outcome);
}

void e2b_make_dir(Call *call) {
    start(call, STREAM_MKDIR, on_made);
}

void e2b_move(Call *call) {
    start(call, STREAM_MOVE, reply_with_entry);
}

static void on_removed(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error && outcome->error->code != ENOENT)
        e2b_fail(call, outcome->error);
    else
        rpc_reply_empty(call);
}

void e2b_remove(Call *call) {
    start(call, STREAM_REMOVE, on_removed);
}

void e2b_download(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    cleanup_free char *given = url_query_get(call->query, "path");
    E2bAccount account;
    Error error;
    if (!e2b)
        return;
    if (e2b_account_of(call, e2b, &account, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    cleanup_free char *path = e2b_path_from(account.home, given ?: "");
    transfer_start(call, e2b->box, STREAM_READ, &(FileRequest){.path = path}, on_stat);
}
