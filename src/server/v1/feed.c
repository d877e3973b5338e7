#include "server/v1/feed.h"

static const Error ENDED = {EBUSY, "the process has ended"};

static void finish(Feed *feed, const Error *why) {
    buf_clear(&feed->input.data);
    call_pause(feed->call, false);
    if (feed->done)
        TAKE(feed->done)(feed->arg, why);
}

static void send_more(Feed *feed) {
    if (!feed->done || feed->input.process)
        return;
    feed->input.closes = feed->closes && feed->body_ended;
    if (!feed->follower.process)
        finish(feed, &ENDED);
    else
        box_process_send_input(feed->follower.process, &feed->input);
}

static void on_sent(void *arg, const Error *why) {
    Feed *feed = arg;
    if (why)
        finish(feed, why->code == ENOENT ? &ENDED : why);
    else if (!feed->body_ended)
        call_pause(feed->call, false);
    else if (feed->closes && !feed->input.closes)
        send_more(feed);
    else
        finish(feed, NULL);
}

static void on_process_ended(void *arg, const ProcessInfo *info, const Result *result,
                             const Error *why) {
}

void feed_start(Feed *feed, BoxProcess *process) {
    static const FollowerHandler handler = {.ended = on_process_ended};
    feed->follower = (ProcessFollower){&handler, feed};
    feed->input = (ProcessInput){on_sent, feed};
    box_process_follow(process, &feed->follower, NULL);
}

void feed_add(Feed *feed, const void *data, size_t size) {
    if (!feed->done || !feed->call->client)
        return;
    /* Somebody may be typing it. */
    http_forgive_pace(feed->call->client->conn);
    buf_add(&feed->input.data, data, size);
    call_pause(feed->call, true);
    send_more(feed);
}

void feed_end(Feed *feed) {
    feed->body_ended = true;
    send_more(feed);
}

void feed_clear(Feed *feed) {
    box_process_withdraw_input(&feed->input);
    box_process_unfollow(&feed->follower);
    buf_clear(&feed->input.data);
}
