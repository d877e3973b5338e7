/* A sandbox's background processes. */
#include <signal.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/json_field.h"
#include "server/http/reading.h"
#include "server/v1/events.h"
#include "server/v1/feed.h"
#include "server/v1/follow.h"
#include "server/v1/routes.h"

#define WAIT_MAX_S 86400

static int read_size(const json_t *object, Terminal *terminal, Error *error) {
    uint64_t rows = 24, columns = 80;
    TRY(json_fields_check(object, "the size", KEYS("rows", "columns"), error));
    TRY(json_field_count(object, "rows", 1, UINT16_MAX, &rows, error));
    TRY(json_field_count(object, "columns", 1, UINT16_MAX, &columns, error));
    *terminal = (Terminal){true, (uint16_t)rows, (uint16_t)columns};
    return 0;
}

static int read_process(Reading *reading, Error *error) {
    cleanup_json json_t *rest = json_copy(reading->body);
    const json_t *terminal = json_field_get(rest, "terminal");
    if (terminal)
        TRY(read_size(terminal, &reading->request.terminal, error));
    json_object_del(rest, "terminal");
    reading->asked = json_incref(json_field_get(rest, "policy"));
    TRY(request_run(reading->service, rest, &reading->request, error));
    if (reading->request.file_return == FILES_INLINE)
        return fail(error, EINVAL, "a process returns no files; download them");
    return 0;
}

static void start(Call *call, Box *box, RunRequest *request) {
    Background *process;
    Error error;
    const json_t *asked = json_field_get(call->json, "policy");
    bool timed = json_field_get(asked, "timeout_s") || json_field_get(asked, "cpu_s");
    request->audience.kind = audience_named(http_get(&call->head, AUDIENCE_HEADER));
    if (background_start(box, request, timed, &process, &error) < 0)
        call_fail(call, &error);
    else
        follow_process(call, process, AWAIT_START, 0, -1);
}

void route_start_process(Call *call) {
    static const RequestReader reader = {read_process, start, call_fail};
    Box *box = route_box(call);
    if (box)
        call_read_request(call, box, &reader);
}

static int note_call(Call *call, Box *box, Error *error) {
    TRY(call_query_flag(call, "passive", &call->is_passive, error));
    call->is_passive |= call->sees_all;
    if (!call->is_passive)
        box_touch(box);
    return 0;
}

void route_list_processes(Call *call) {
    Box *box = route_box(call);
    const Background *process;
    Error error;
    if (!box)
        return;
    if (note_call(call, box, &error) < 0) {
        call_fail(call, &error);
        return;
    }
    json_t *list = json_array();
    TAILQ_FOREACH (process, &box->background, link)
        if (!process->refusal.code)
            json_array_append_new(list, background_to_json(process));
    call_reply_json(call, 200, json_pack("{so}", "processes", list));
}

/* Does `act` to the process that the path names. It responds, unless it fails. */
static void with_process(Call *call, int (*act)(Call *call, Background *process, Error *error)) {
    Box *box = route_box(call);
    Background *process;
    Error error;
    if (box && (note_call(call, box, &error) < 0 ||
                background_look_up(box, call->params[1], &process, &error) < 0 ||
                act(call, process, &error) < 0))
        call_fail(call, &error);
}

static int read_wait(const Call *call, double *wait_s, Error *error) {
    cleanup_free char *text = url_query_get(call->query, "wait");
    char *end = NULL;
    if (text &&
        (!((*wait_s = strtod(text, &end)) >= 0 && *wait_s <= WAIT_MAX_S) || *end || end == text))
        return fail(error, EINVAL, "wait must be from 0 to %d seconds", WAIT_MAX_S);
    return 0;
}

static int show(Call *call, Background *process, Error *error) {
    double wait_s = 0;
    TRY(read_wait(call, &wait_s, error));
    follow_process(call, process, AWAIT_END, 0, wait_s);
    return 0;
}

static int kill_process(Call *call, Background *process, Error *error) {
    BoxProcess *running;
    if (!process->result) {
        TRY(background_running(process, &running, error));
        box_process_kill(running);
    }
    follow_process(call, process, AWAIT_END, 0, -1);
    return 0;
}

static int read_output(Call *call, Background *process, Error *error) {
    cleanup_free char *text = url_query_get(call->query, "from");
    uint64_t from = 0;
    double wait_s = events_are_wanted(call) ? -1 : 0;
    if (text && !text_to_u64(text, background_end(process), &from))
        return fail(error, EINVAL, "from must be 0, or the `next` of an earlier reply");
    TRY(read_wait(call, &wait_s, error));
    follow_process(call, process, AWAIT_OUTPUT, from, wait_s);
    return 0;
}

static int signal_named(const char *name) {
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) &&
            strcasecmp(sigabbrev_np(number), text_after(name, "SIG") ?: name) == 0)
            return number;
    return 0;
}

static int send_signal(Call *call, Background *process, Error *error) {
    BoxProcess *running;
    TRY(json_fields_check(call->json, "the body", KEYS("signal"), error));
    const json_t *given = json_object_get(call->json, "signal");
    json_int_t number =
        json_c_string(given) ? signal_named(json_c_string(given)) : json_integer_value(given);
    if (number < 1 || number >= NSIG)
        return fail(error, EINVAL,
                    "\"signal\" must be a name such as TERM, or a number from 1 to %d", NSIG - 1);
    TRY(background_running(process, &running, error));
    box_process_signal(running, (int)number);
    call_reply(call, 204, NULL, NULL, 0);
    return 0;
}

static int resize(Call *call, Background *process, Error *error) {
    BoxProcess *running;
    Terminal size;
    TRY(read_size(call->json, &size, error));
    TRY(background_running(process, &running, error));
    TRY(box_process_resize(running, size.rows, size.columns, error));
    call_reply(call, 204, NULL, NULL, 0);
    return 0;
}

typedef struct InputCall {
    Feed feed;
    Box *box;
} InputCall;

static void on_fed(void *arg, const Error *why) {
    Call *call = ((InputCall *)arg)->feed.call;
    if (why)
        call_fail(call, why);
    else
        call_reply(call, 204, NULL, NULL, 0);
}

static void on_input(void *arg, const void *data, size_t size) {
    feed_add(&((InputCall *)arg)->feed, data, size);
}

static void on_input_end(void *arg) {
    feed_end(&((InputCall *)arg)->feed);
}

static void on_input_over(void *arg) {
    cleanup_free InputCall *input = arg;
    feed_clear(&input->feed);
    box_release(input->box);
}

static int take_input(Call *call, Background *process, Error *error) {
    static const CallHandler handler = {on_input, on_input_end, .over = on_input_over};
    bool closes;
    BoxProcess *running;
    TRY(call_query_flag(call, "close", &closes, error));
    TRY(background_running(process, &running, error));
    if (!box_process_info(running)->input_open)
        return fail(error, EBUSY, "the process's standard input is closed");
    InputCall *input = NEW(InputCall);
    *input = (InputCall){{call, closes, on_fed, input}, box_hold(process->box)};
    feed_start(&input->feed, running);
    call_attach(call, &handler, input);
    return 0;
}

void route_get_process(Call *call) {
    with_process(call, show);
}

void route_kill_process(Call *call) {
    with_process(call, kill_process);
}

void route_process_output(Call *call) {
    with_process(call, read_output);
}

void route_process_input(Call *call) {
    with_process(call, take_input);
}

void route_signal_process(Call *call) {
    with_process(call, send_signal);
}

void route_resize_process(Call *call) {
    with_process(call, resize);
}
