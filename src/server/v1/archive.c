#include "server/v1/archive.h"

#include "base/alloc.h"
#include "sandbox/files.h"
#include "server/v1/feed.h"

#define SAID_BYTES_MAX 500

typedef struct Archiving {
    Call *call;
    bool unpacks;
    ProcessFollower follower;
    Feed feed;
    Buf said;
} Archiving;

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Archiving *archiving = arg;
    if (lane == LANE_STDERR) {
        buf_add(&archiving->said, data, MIN(size, SAID_BYTES_MAX - buf_size(&archiving->said)));
    } else if (!archiving->unpacks) {
        call_begin(archiving->call, 200, "application/x-tar", HTTP_STREAMED);
        call_send(archiving->call, data, size);
    }
}

static bool is_behind(void *arg) {
    Archiving *archiving = arg;
    return !archiving->unpacks && archiving->call->client && !call_has_room(archiving->call);
}

/* A failure after the first byte cuts the connection. */
static void on_ended(void *arg, const ProcessInfo *info, const Result *result, const Error *why) {
    Archiving *archiving = arg;
    Call *call = archiving->call;
    if (!result)
        call_fail(call, why);
    else if (result->status != STATUS_SUCCESS)
        call_refuse(call, result->limit ? 507 : 409, result->limit ? "disk_full" : "conflict",
                    "tar failed in the sandbox: %s%s", buf_data(&archiving->said),
                    result->hint ?: "");
    else if (archiving->unpacks)
        call_reply(call, 204, NULL, NULL, 0);
    else
        call_end(call);
}

/* tar need not read an archive's padding, so only its status counts. */
static void on_fed(void *arg, const Error *why) {
}

static void on_body(void *arg, const void *data, size_t size) {
    feed_add(&((Archiving *)arg)->feed, data, size);
}

static void on_body_end(void *arg) {
    feed_end(&((Archiving *)arg)->feed);
}

static void on_writable(void *arg) {
    box_process_follower_caught_up(&((Archiving *)arg)->follower);
}

static void on_over(void *arg) {
    cleanup_free Archiving *archiving = arg;
    BoxProcess *process = archiving->follower.process;
    if (process && box_process_info(process)->pid)
        box_process_kill(process);
    feed_clear(&archiving->feed);
    box_process_unfollow(&archiving->follower);
    buf_clear(&archiving->said);
}

void archive_transfer(Call *call, Box *box, const char *folder, Policy *policy) {
    static const FollowerHandler follower_handler = {NULL, on_output, is_behind, on_ended};
    static const CallHandler call_handler = {on_body, on_body_end, on_writable, on_over};
    Error error;
    bool unpacks = streq(call->head.method, "PUT");
    cleanup(run_request_clear) RunRequest request = {policy_copy(policy), .input_open = unpacks,
                                                     .discard_output = true, .uncapped = true};
    cleanup_json json_t *description = json_pack("{ss}", "cmd", "tar");
    request.policy->timeout_s = request.policy->cpu_s = 0;
    request.audience.kind = AUDIENCE_API;
    cleanup_json json_t *cwd = json_pack("{so}", "cwd", json_string_nocheck(folder));
    policy_apply_json(request.policy, cwd, NULL, &error);
    strv_split(&request.args, unpacks ? "tar -xof -" : "tar -cf - .", " ");
    if (unpacks)
        file_send_mkdir(box->sandbox, folder, policy->user);
    BoxProcess *process;
    if (box_process_start(box, &request, NULL, description, &process, &error) < 0) {
        call_fail(call, &error);
        return;
    }
    Archiving *archiving = NEW(Archiving);
    *archiving = (Archiving){call,
                             unpacks,
                             {&follower_handler, archiving},
                             {call, true, unpacks ? on_fed : NULL, archiving}};
    box_process_follow(process, &archiving->follower, NULL);
    feed_start(&archiving->feed, process);
    call_attach(call, &call_handler, archiving);
}
