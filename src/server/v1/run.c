/* The routes that run code, and answer with a result or a stream of events. */
#include "base/alloc.h"
#include "base/text.h"
#include "server/core/json_field.h"
#include "server/http/reading.h"
#include "server/v1/events.h"
#include "server/v1/routes.h"

typedef struct RunReply {
    Call *call;
    TenantRun *run;
    json_t *(*show)(const Result *result);
    bool streams;
    Buf held[2]; /* of stdout and stderr: the start of a character whose end has not come */
} RunReply;

static void add_output_event(Buf *out, RunReply *reply, unsigned lane, size_t size) {
    Buf *held = &reply->held[lane == LANE_STDERR];
    events_add_output(out, lane == LANE_STDERR, buf_data(held), size);
    buf_drain(held, size);
}

static void on_started(void *arg) {
    RunReply *reply = arg;
    if (reply->streams)
        events_begin(reply->call, 200);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    RunReply *reply = arg;
    if (!reply->streams)
        return;
    cleanup_buf Buf event = {0};
    Buf *held = &reply->held[lane == LANE_STDERR];
    buf_add(held, data, size);
    add_output_event(&event, reply, lane, utf8_whole(buf_data(held), buf_size(held)));
    call_send(reply->call, buf_data(&event), buf_size(&event));
    if (!call_has_room(reply->call))
        tenant_run_pause_output(reply->run, true);
}

static void format_display(Buf *out, void *bundle) {
    events_add(out, "display", json_incref(bundle));
}

static void release_display(void *bundle) {
    json_decref(bundle);
}

/* The last expression's value is left to the `result` event, which follows at once. */
static void on_displayed(void *arg, json_t *bundle, bool is_main) {
    static const Formatter formatter = {format_display, release_display};
    RunReply *reply = arg;
    if (!reply->streams || is_main)
        return;
    call_send_formatted(reply->call, &formatter, json_incref(bundle),
                        json_weight(bundle, UINT64_MAX));
    if (!call_has_room(reply->call))
        tenant_run_pause_output(reply->run, true);
}

typedef struct Outcome {
    Result *result;
    json_t *(*show)(const Result *result);
    bool is_event;
} Outcome;

static void format_outcome(Buf *out, void *value) {
    const Outcome *outcome = value;
    cleanup_json json_t *shown = outcome->show(outcome->result);
    if (outcome->is_event)
        events_add(out, "result", TAKE(shown));
    else
        json_append(out, shown, 0);
}

static void release_outcome(void *value) {
    cleanup_free Outcome *outcome = value;
    result_free(outcome->result);
}

static void on_done(void *arg, Result *result) {
    static const Formatter formatter = {format_outcome, release_outcome};
    RunReply *reply = arg;
    uint64_t weight = result_weight(result);
    call_set_id(reply->call, result->id);
    Outcome *outcome = NEW(Outcome);
    *outcome = (Outcome){result_take(result), reply->show, reply->streams};
    if (!reply->streams) {
        call_reply_formatted(reply->call, 200, &formatter, outcome, weight);
        return;
    }
    cleanup_buf Buf events = {0};
    add_output_event(&events, reply, LANE_STDOUT, buf_size(&reply->held[0]));
    add_output_event(&events, reply, LANE_STDERR, buf_size(&reply->held[1]));
    call_send(reply->call, buf_data(&events), buf_size(&events));
    call_send_formatted(reply->call, &formatter, outcome, weight);
    call_end(reply->call);
}

static void on_refused(void *arg, const Error *why) {
    call_fail(((RunReply *)arg)->call, why);
}

static void on_writable(void *arg) {
    tenant_run_pause_output(((RunReply *)arg)->run, false);
}

static void on_over(void *arg) {
    RunReply *reply = arg;
    tenant_run_release(reply->run);
    buf_clear(&reply->held[0]);
    buf_clear(&reply->held[1]);
    free(reply);
}

static RunReply *start(Call *call, Box *box, RunRequest *request) {
    static const TenantRunHandler tenant_run_handler = {on_started, on_output, on_done, on_refused,
                                                        .displayed = on_displayed};
    static const CallHandler call_handler = {.writable = on_writable, .over = on_over};
    RunReply *reply = NEW(RunReply);
    reply->call = call;
    request->audience.kind = audience_named(http_get(&call->head, AUDIENCE_HEADER));
    reply->run =
        tenant_run_start(call->service, call->tenant, box, request, &tenant_run_handler, reply);
    call_attach(call, &call_handler, reply);
    json_decref(TAKE(call->json));
    return reply;
}

static void run_in(Call *call, Box *box, RunRequest *request) {
    bool streams = events_are_wanted(call);
    /* The default cap spares memory, of which a stream takes none. One that somebody set holds. */
    request->uncapped = streams && !request->policy->output_bytes_set &&
                        !call->service->config->ceiling->max->output_bytes_set;
    RunReply *reply = start(call, box, request);
    reply->show = result_to_json;
    reply->streams = streams;
}

void route_run_shown(Call *call, RunRequest *request, json_t *(*show)(const Result *result)) {
    start(call, NULL, request)->show = show;
}

static int read_run(Reading *reading, Error *error) {
    reading->asked = json_incref(json_field_get(reading->body, "policy"));
    RunRequest *request = &reading->request;
    TRY(request_run(reading->service, reading->body, request, error));
    TRY(request_snapshot(reading->tenant, reading->body, &request->from, &reading->asked, error));
    return request_snapshot_packages(reading->service, request->from, &request->packages, error);
}

static const RequestReader RUN_READER = {read_run, run_in, call_fail};

void route_run(Call *call) {
    call_read_request(call, NULL, &RUN_READER);
}

void route_run_in_sandbox(Call *call) {
    Box *box = route_box(call);
    if (box)
        call_read_request(call, box, &RUN_READER);
}
