/* A sandbox's files. A path is checked only so that a mistake gets a clear answer: it is opened
 * inside the sandbox, with the code's own rights. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/request.h"
#include "server/http/listing.h"
#include "server/http/transfer.h"
#include "server/v1/archive.h"
#include "server/v1/routes.h"
#include "wire/places.h"

/* As the client gave it: in the query, or else after /files/. */
static char *given_path(const Call *call) {
    return url_query_get(call->query, "path")
               ?: xstrdup(call->params[1] && *call->params[1] ? call->params[1] : ".");
}

/* The path inside the sandbox, or NULL once the call has been refused. */
static char *path_of(Call *call, const Box *box, bool may_be_top) {
    cleanup_free char *given = given_path(call), *anywhere = url_query_get(call->query, "path");
    const char *top = sandbox_policy(box->sandbox)->project ?: SANDBOX_WORKSPACE;
    Error error = {0};
    cleanup_free char *joined = path_join(top, given), *path = path_normalize(joined);
    if (anywhere && (call->params[1] || !given[0] || strlen(joined) >= PATH_MAX))
        error_set(&error, EINVAL, "give one path, of 1 to %d bytes", PATH_MAX - 1);
    else if ((anywhere || path_check_relative(given, &error) == 0) && !may_be_top &&
             (streq(path, top) || streq(path, "/")))
        error_set(&error, EINVAL, "the path must name something in the workspace");
    if (!error.code)
        return TAKE(path);
    call_refuse(call, 400, "invalid_request", "%s", error.message);
    return NULL;
}

/* The policy of this call, which has its `user`; or NULL once the call has been refused. */
static Policy *policy_of(Call *call, const Box *box) {
    cleanup_free char *user = url_query_get(call->query, "user");
    cleanup_json json_t *asked = user ? json_pack("{so}", "user", json_from_text(user)) : NULL;
    Policy *policy = NULL;
    Error error;
    if (request_policy(call->service, box, asked, &policy, &error) < 0)
        call_fail(call, &error);
    return policy;
}

/* Returns whether the call has been dealt with. */
static bool moves_archive(Call *call, Box *box) {
    cleanup_free char *format = url_query_get(call->query, "archive");
    if (!format)
        return false;
    cleanup_free char *path = path_of(call, box, true);
    cleanup(policy_unref_p) Policy *policy = path ? policy_of(call, box) : NULL;
    if (policy && !streq(format, "tar"))
        call_refuse(call, 400, "invalid_request", "archive must be tar");
    else if (policy)
        archive_transfer(call, box, path, policy);
    return true;
}

static json_t *show_listing(const Listing *listing) {
    json_t *entries = json_array();
    for (const Entry *entry = listing->entries; entry < listing->entries + listing->count; entry++)
        json_array_append_new(entries, entry_to_json(entry, entry->path));
    return json_pack("{so sb so}", "entries", entries, "truncated", listing->truncated != NULL,
                     "hint", json_from_text(listing->truncated));
}

static void on_outcome(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error) {
        call_fail(call, outcome->error);
    } else if (streq(call->head.method, "DELETE")) {
        call_reply(call, 204, NULL, NULL, 0);
    } else if (streq(call->head.method, "PUT")) {
        cleanup_free char *given = given_path(call), *path = path_normalize(given);
        call_reply_json(call, 200, entry_to_json(outcome->entry, path));
    } else {
        if (outcome->entry)
            transfer_tell_mode(call, outcome->entry);
        call_reply_listing(call, outcome, NULL, show_listing);
    }
}

static void list_if_folder(Call *call, Box *box, const FileOutcome *outcome) {
    if (outcome->error->code != EISDIR) {
        call_fail(call, outcome->error);
        return;
    }
    cleanup_free char *path = path_of(call, box, true);
    cleanup_free char *asked = url_query_get(call->query, "depth");
    uint64_t depth = 1;
    if (asked && (!text_to_u64(asked, LIST_DEPTH_MAX, &depth) || depth == 0))
        call_refuse(call, 400, "invalid_request", "depth must be from 1 to %d", LIST_DEPTH_MAX);
    else
        transfer_start(call, box, STREAM_LIST, &(FileRequest){.path = path, .depth = depth},
                       on_outcome);
}

void route_get_file(Call *call) {
    Box *box = route_box(call);
    cleanup_free char *path = box && !moves_archive(call, box) ? path_of(call, box, true) : NULL;
    if (path)
        transfer_start(call, box, STREAM_READ, &(FileRequest){.path = path}, list_if_folder);
}

void route_delete_file(Call *call) {
    Box *box = route_box(call);
    cleanup_free char *path = box ? path_of(call, box, false) : NULL;
    if (path)
        transfer_start(call, box, STREAM_REMOVE, &(FileRequest){.path = path}, on_outcome);
}

static int check_contents(const Call *call, const Policy *policy, Error *error) {
    const char *encoding = http_get(&call->head, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return fail(error, EINVAL,
                    "a file is stored as it is sent, so it takes no Content-Encoding");
    cleanup_free char *given = given_path(call);
    if (text_ends_with(given, "/"))
        return fail(error, EINVAL, "the path must name a file; its folders are made as needed");
    /* A mount has room of its own. */
    if (policy->mount_count == 0 && call->head.length > (int64_t)(policy->disk_mb * MIB))
        return fail(error, EMSGSIZE, "the file is larger than the sandbox's disk_mb of %" PRIu64,
                    policy->disk_mb);
    return 0;
}

static int read_options(const char *query, FileRequest *request, Error *error) {
    cleanup_free char *octal = url_query_get(query, "mode"), *force = url_query_get(query, "force");
    if (octal && (strlen(octal) != 3 || strspn(octal, "01234567") != 3 || streq(octal, "000")))
        return fail(error, EINVAL, "mode must be three octal digits, such as 755");
    if (force && !streq(force, "true") && !streq(force, "false"))
        return fail(error, EINVAL, "force must be true or false");
    request->mode = octal ? strtoul(octal, NULL, 8) : 0;
    request->flags = FILE_MAY_EXIST | (force && streq(force, "true") ? FILE_FORCE : 0);
    request->destination = url_query_get(query, "link");
    return 0;
}

/* Returns the StreamKind that makes what was asked for. */
static int read_upload(const Call *call, const Policy *policy, FileRequest *request, Error *error) {
    cleanup_free char *type = url_query_get(call->query, "type");
    TRY(read_options(call->query, request, error));
    const char *link = request->destination;
    bool is_link = type && streq(type, "symlink");
    if (is_link ? !link || !*link : link != NULL)
        return fail(error, EINVAL, "type=symlink and link=TARGET go together");
    if (link && strlen(link) >= PATH_MAX)
        return fail(error, EINVAL, "link is longer than %d bytes", PATH_MAX - 1);
    if (!type || streq(type, "file")) {
        TRY(check_contents(call, policy, error));
        return STREAM_WRITE;
    }
    if (!is_link && !streq(type, "directory"))
        return fail(error, EINVAL, "type must be file, directory or symlink");
    if (call->head.length > 0 || call->head.length == HTTP_STREAMED)
        return fail(error, EINVAL, "a %s takes no body", type);
    return is_link ? STREAM_LINK : STREAM_MKDIR;
}

void route_put_file(Call *call) {
    Box *box = route_box(call);
    cleanup_free char *type = url_query_get(call->query, "type");
    bool is_folder = streq(type ?: "", "directory");
    cleanup(file_request_clear) FileRequest request = {
        .path = box && !moves_archive(call, box) ? path_of(call, box, is_folder) : NULL};
    cleanup(policy_unref_p) Policy *policy = request.path ? policy_of(call, box) : NULL;
    Error error;
    if (!policy)
        return;
    request.user = xstrdup(policy->user);
    int kind = read_upload(call, sandbox_policy(box->sandbox), &request, &error);
    if (kind < 0)
        call_fail(call, &error);
    else
        transfer_start(call, box, kind, &request, on_outcome);
}
