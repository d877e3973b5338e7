#include "server/v1/follow.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "server/v1/events.h"

typedef struct Following {
    Call *call;
    Box *box; /* held, or NULL */
    Awaited what;
    bool time_is_up;
    BackgroundWatcher watcher;
    struct event *timer;
} Following;

static void set_stream(json_t *reply, const char *key, const char *exact_key, Buf *bytes) {
    json_object_set_new(reply, key, json_from_bytes(buf_data(bytes), buf_size(bytes)));
    if (!utf8_valid(buf_data(bytes), buf_size(bytes)))
        json_object_set_new(reply, exact_key, json_base64(buf_data(bytes), buf_size(bytes)));
    buf_clear(bytes);
}

/* NULL while there is reason to wait. */
static json_t *describe_output(Following *following, Background *process) {
    Buf out[2] = {0};
    uint64_t from = following->watcher.position, next = from;
    uint64_t dropped = background_read(process, &next, SIZE_MAX, out);
    if (next == from && !process->result && !following->time_is_up)
        return NULL;
    json_t *reply = json_pack("{sI sI sb}", "next", (json_int_t)next, "dropped",
                              (json_int_t)dropped, "running", !process->result);
    set_stream(reply, "stdout", "stdout_base64", &out[0]);
    set_stream(reply, "stderr", "stderr_base64", &out[1]);
    return reply;
}

/* Its result is stored with no output, and here gets what is kept of it. */
static json_t *describe_whole(Background *process) {
    json_t *reply = background_to_json(process), *result = json_copy(process->result);
    Buf out[2] = {0};
    if (!result)
        return reply;
    background_read(process, &(uint64_t){0}, SIZE_MAX, out);
    json_object_set_new(result, "stdout_dropped",
                        json_integer((json_int_t)(process->printed[0] - buf_size(&out[0]))));
    json_object_set_new(result, "stderr_dropped",
                        json_integer((json_int_t)(process->printed[1] - buf_size(&out[1]))));
    set_stream(result, "stdout", "stdout_base64", &out[0]);
    set_stream(result, "stderr", "stderr_base64", &out[1]);
    json_object_set_new(reply, "result", result);
    return reply;
}

/* Returns whether all that there is has been sent. */
static bool send_output(Following *following, Background *process) {
    uint64_t *position = &following->watcher.position;
    for (uint64_t before = UINT64_MAX; *position != before && call_has_room(following->call);) {
        cleanup_buf Buf events = {0};
        Buf out[2] = {0};
        before = *position;
        uint64_t dropped = background_read(process, position, MUX_DATA_MAX, out);
        if (dropped > 0)
            events_add(&events, "dropped", json_pack("{sI}", "bytes", (json_int_t)dropped));
        for (int i = 0; i < 2; i++) {
            events_add_output(&events, i, buf_data(&out[i]), buf_size(&out[i]));
            buf_clear(&out[i]);
        }
        if (buf_size(&events) > 0)
            buf_printf(&events, "id: %ju\n\n", (uintmax_t)*position);
        call_send(following->call, buf_data(&events), buf_size(&events));
    }
    return *position == background_end(process);
}

static void send_event(Call *call, const char *name, json_t *data) {
    cleanup_buf Buf event = {0};
    events_add(&event, name, data);
    call_send(call, buf_data(&event), buf_size(&event));
}

static void stream(Following *following, Background *process) {
    Call *call = following->call;
    if (!call->reply.status) {
        events_begin(call, following->what == AWAIT_START ? 201 : 200);
        send_event(call, "process", background_to_json(process));
    }
    if (!send_output(following, process) || !(process->result || following->time_is_up))
        return;
    if (process->result)
        send_event(call, "result", json_incref(process->result));
    background_unwatch(&following->watcher);
    call_end(call);
}

static void on_changed(void *arg) {
    Following *following = arg;
    Call *call = following->call;
    Background *process = following->watcher.process;
    if (call->ending || !call->client ||
        (process && !process->pid && !process->result && following->what == AWAIT_START))
        return;
    json_t *reply = NULL;
    if (!process)
        call_fail(call, &(Error){ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE});
    else if (process->refusal.code && following->what == AWAIT_START)
        call_fail(call, &process->refusal);
    else if (following->watcher.reads)
        stream(following, process);
    else if (following->what == AWAIT_OUTPUT)
        reply = describe_output(following, process);
    else if (following->what == AWAIT_START || process->result || following->time_is_up)
        reply = describe_whole(process);
    if (reply) {
        background_unwatch(&following->watcher);
        call_reply_json(call, following->what == AWAIT_START ? 201 : 200, reply);
    }
}

static void on_time_up(evutil_socket_t fd, short what, void *arg) {
    Following *following = arg;
    following->time_is_up = true;
    if (following->watcher.process)
        on_changed(following);
}

static void on_over(void *arg) {
    cleanup_free Following *following = arg;
    background_unwatch(&following->watcher);
    event_free(following->timer);
    box_release(following->box);
}

void follow_process(Call *call, Background *process, Awaited what, uint64_t from, double wait_s) {
    static const CallHandler handler = {.writable = on_changed, .over = on_over};
    Error error;
    Following *following = NEW(Following);
    *following = (Following){call,
                             call->is_passive ? NULL : box_hold(process->box),
                             what,
                             wait_s == 0,
                             {on_changed, following,
                              what != AWAIT_END && events_are_wanted(call) && !call->sees_all, from,
                              call->sees_all},
                             timer_new(call->service->base, on_time_up, following)};
    call_attach(call, &handler, following);
    if (wait_s > 0)
        timer_set(following->timer, wait_s * 1000);
    if (background_watch(process, &following->watcher, &error) < 0)
        call_fail(call, &error);
    else
        on_changed(following);
}
