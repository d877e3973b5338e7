/* Input for a process: one message as a unary call, or a stream of them. A message is decoded, on a
 * worker if it is large, and then waits in the process's queue. Only when the process has taken it
 * is the call answered, or the next message read. */
#include "base/alloc.h"
#include "base/base64.h"
#include "server/core/json_field.h"
#include "server/e2b/process.h"
#include "server/e2b/routes.h"
#include "server/http/offload.h"

typedef struct Feeder {
    Call *call;
    ProcessInput input;

    /* For StreamInput. */
    bool streams, body_ended;
    bool decoding, reading;
    Buf frames;
    json_t *selector; /* its first message */
} Feeder;

typedef struct Message {
    Feeder *feeder; /* not for the worker */
    Buf text;       /* of a frame; empty for a unary call, which has its `json` from the start */
    bool is_frame;
    json_t *json;
    Error unparsed;
    /* The bytes for a process without a terminal and for one with, and whether each is base64. */
    Buf bytes[2];
    bool valid[2];
} Message;

static const char *const INPUT_KEYS[2] = {"stdin", "pty"};

static void decode(void *arg) {
    Message *message = arg;
    if (message->is_frame)
        parse_client_json(buf_data(&message->text), buf_size(&message->text), &message->json,
                          &message->unparsed);
    const json_t *data = message->is_frame ? json_object_get(message->json, "data") : message->json;
    for (size_t i = 0; i < COUNT(INPUT_KEYS); i++) {
        const json_t *text = json_object_get(json_object_get(data, "input"), INPUT_KEYS[i]);
        message->valid[i] =
            json_is_string(text) &&
            base64_decode(&message->bytes[i], json_string_value(text), json_string_length(text));
    }
}

static void message_free(void *arg) {
    cleanup_free Message *message = arg;
    buf_clear(&message->text);
    buf_clear(&message->bytes[0]);
    buf_clear(&message->bytes[1]);
    json_decref(message->json);
}

/* Queues the member `input` of `data`, which is a part of `message`. */
static int queue_input(Message *message, const json_t *data, BoxProcess *process, Error *error) {
    const ProcessInfo *info = box_process_info(process);
    ProcessInput *queued = &message->feeder->input;
    const char *key = INPUT_KEYS[info->terminal], *text = NULL;
    json_t *input = NULL;
    TRY(json_field_object(data, "input", &input, error));
    TRY(json_field_string(input, key, &text, error));
    if (!text)
        return fail(error, EINVAL, "this process takes its input as \"%s\"", key);
    if (!info->input_open)
        return fail(error, EINVAL,
                    "the process's standard input is closed; start it with stdin set to true");
    if (!message->valid[info->terminal])
        return fail(error, EINVAL, "the input is not in base64");
    buf_clear(&queued->data);
    queued->data = message->bytes[info->terminal];
    message->bytes[info->terminal] = (Buf){0};
    box_process_send_input(process, queued);
    return 0;
}

static int take_frame(Message *message, Error *error) {
    Feeder *feeder = message->feeder;
    Call *call = feeder->call;
    json_t *start = NULL, *data = NULL;
    E2bSandbox *e2b;
    BoxProcess *process;
    TRY(json_field_object(message->json, "start", &start, error));
    TRY(json_field_object(message->json, "data", &data, error));
    if (!start == !feeder->selector)
        return fail(error, EINVAL, "the first message, and only that, must be \"start\"");
    if (start)
        feeder->selector = json_pack("{sO*}", "process", json_field_get(start, "process"));
    TRY(e2b_sandbox_find(call->service, call->tenant, call->id, &e2b, error));
    TRY(e2b_select_process(e2b, feeder->selector, &process, error));
    return data ? queue_input(message, data, process, error) : 0;
}

static void read_frames(Feeder *feeder);

static void on_frame_decoded(Call *call, void *arg) {
    Message *message = arg;
    Error error = message->unparsed;
    message->feeder->decoding = false;
    if (!message->json || take_frame(message, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    /* These may be keys as somebody types them, which is slower than any upload may be. */
    http_forgive_pace(call->client->conn);
    read_frames(message->feeder);
}

static bool is_busy(const Feeder *feeder) {
    return feeder->decoding || feeder->input.process;
}

/* Until one is with a worker or in the queue, or none is whole. */
static int take_frames(Feeder *feeder, Error *error) {
    static const Offload steps = {decode, on_frame_decoded, message_free};
    while (!is_busy(feeder) && feeder->call->client && !feeder->call->ending) {
        Buf text = {0};
        int taken = frame_take(&feeder->frames, &text, error);
        if (taken == 0 && feeder->body_ended && buf_size(&feeder->frames) > 0)
            return fail(error, EINVAL, "the body ends inside a frame");
        if (taken <= 0)
            return taken;
        Message *message = NEW(Message);
        *message = (Message){feeder, text, .is_frame = true};
        feeder->decoding = true;
        call_offload(feeder->call, buf_size(&text) > LOOP_BYTES_MAX, &steps, message);
    }
    return 0;
}

static void read_frames(Feeder *feeder) {
    Call *call = feeder->call;
    Error error;
    /* A small message is decoded at once, and so comes back here from inside take_frames(). */
    if (feeder->reading)
        return;
    feeder->reading = true;
    int result = take_frames(feeder, &error);
    feeder->reading = false;
    if (result < 0) {
        e2b_fail(call, &error);
    } else if (is_busy(feeder) || !feeder->body_ended) {
        call_pause(call, is_busy(feeder));
    } else if (!call->ending) {
        rpc_begin(call, NULL);
        rpc_send(call, json_object());
        rpc_end(call);
    }
}

static void on_input_done(void *arg, const Error *why) {
    Feeder *feeder = arg;
    if (why)
        e2b_fail(feeder->call, why);
    else if (feeder->streams)
        read_frames(feeder);
    else
        rpc_reply_empty(feeder->call);
}

static void on_body(void *arg, const void *data, size_t size) {
    Feeder *feeder = arg;
    Error error;
    buf_add(&feeder->frames, data, size);
    uint64_t held = buf_size(&feeder->frames) + buf_size(&feeder->input.data);
    if (call_hold(feeder->call, held, &error) < 0)
        e2b_fail(feeder->call, &error);
    else
        read_frames(feeder);
}

static void on_body_end(void *arg) {
    Feeder *feeder = arg;
    feeder->body_ended = true;
    read_frames(feeder);
}

static void on_over(void *arg) {
    cleanup_free Feeder *feeder = arg;
    box_process_withdraw_input(&feeder->input);
    buf_clear(&feeder->input.data);
    buf_clear(&feeder->frames);
    json_decref(feeder->selector);
}

static Feeder *feeder_new(Call *call, bool streams) {
    static const CallHandler unary = {.over = on_over};
    static const CallHandler streamed = {on_body, on_body_end, .over = on_over};
    Feeder *feeder = NEW(Feeder);
    *feeder = (Feeder){call, {on_input_done, feeder}, streams};
    call_attach(call, streams ? &streamed : &unary, feeder);
    return feeder;
}

static void on_request_decoded(Call *call, void *arg) {
    BoxProcess *process = e2b_process_for(call);
    Error error;
    if (process && queue_input(arg, call->json, process, &error) < 0)
        e2b_fail(call, &error);
}

void e2b_send_input(Call *call) {
    static const Offload steps = {decode, on_request_decoded, message_free};
    Message *message = NEW(Message);
    *message = (Message){feeder_new(call, false), .json = json_incref(call->json)};
    call_offload(call, json_is_heavy(call->json), &steps, message);
}

void e2b_stream_input(Call *call) {
    feeder_new(call, true);
}

void e2b_close_input(Call *call) {
    BoxProcess *process = e2b_process_for(call);
    if (process && box_process_info(process)->terminal) {
        e2b_fail(call, &(Error){EINVAL, "a terminal's input cannot be closed; send Ctrl-D (0x04)"});
    } else if (process) {
        Feeder *feeder = feeder_new(call, false);
        feeder->input.closes = true;
        box_process_send_input(process, &feeder->input);
    }
}
