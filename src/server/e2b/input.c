/* Input for a process. A call's bytes wait with the call, in a queue, and are handed over only
 * while the process takes them; the call is answered afterwards. So a process that does not read
 * holds its clients up, and costs no memory beyond their requests. */
#include "base/alloc.h"
#include "base/base64.h"
#include "server/core/json_field.h"
#include "server/e2b/process.h"
#include "server/e2b/routes.h"

struct Feeder {
    Call *call;
    Process *process; /* while it is in that one's queue */
    Buf pending;
    bool closes; /* the process's input */
    TAILQ_ENTRY(Feeder) link;

    /* For StreamInput. */
    bool streams, body_ended;
    Buf frames;
    json_t *selector; /* its first message */
};

static void leave_queue(Feeder *feeder) {
    if (feeder->process)
        TAILQ_REMOVE(&TAKE(feeder->process)->feeders, feeder, link);
}

void feeders_fail(Process *process, const Error *why) {
    for (Feeder *feeder; (feeder = TAILQ_FIRST(&process->feeders));) {
        leave_queue(feeder);
        e2b_fail(feeder->call, why);
    }
}

static void read_frames(Feeder *feeder);

void feeders_advance(Process *process) {
    Run *run = tenant_run_engine_run(process->run);
    for (Feeder *feeder; (feeder = TAILQ_FIRST(&process->feeders));) {
        size_t size = MIN(buf_size(&feeder->pending), MUX_DATA_MAX);
        if (size > 0 && !process->wants_input)
            return;
        if (size > 0) {
            process->wants_input = run_input(run, buf_data(&feeder->pending), size);
            buf_drain(&feeder->pending, size);
            continue;
        }
        leave_queue(feeder);
        if (feeder->closes) {
            run_input(run, "", 0);
            process->input_open = false;
            feeders_fail(process, &(Error){EINVAL, "the process's standard input is closed"});
        }
        if (feeder->streams)
            read_frames(feeder);
        else
            rpc_reply_empty(feeder->call);
    }
}

static void join_queue(Feeder *feeder, Process *process) {
    feeder->process = process;
    TAILQ_INSERT_TAIL(&process->feeders, feeder, link);
}

/* Queues the member `input` of `message`. */
static int queue_input(Feeder *feeder, Process *process, const json_t *message, Error *error) {
    json_t *input = NULL;
    const char *text = NULL;
    TRY(json_field_object(message, "input", &input, error));
    TRY(json_field_string(input, process->terminal ? "pty" : "stdin", &text, error));
    if (!text)
        return fail(error, EINVAL, "this process takes its input as \"%s\"",
                    process->terminal ? "pty" : "stdin");
    if (!process->input_open)
        return fail(error, EINVAL,
                    "the process's standard input is closed; start it with stdin set to true");
    if (!base64_decode(&feeder->pending, text, strlen(text)))
        return fail(error, EINVAL, "the input is not in base64");
    join_queue(feeder, process);
    return 0;
}

static int take_message(Feeder *feeder, const json_t *message, Error *error) {
    Call *call = feeder->call;
    json_t *start = NULL, *data = NULL;
    E2bSandbox *e2b;
    Process *process;
    TRY(json_field_object(message, "start", &start, error));
    TRY(json_field_object(message, "data", &data, error));
    if (!start == !feeder->selector)
        return fail(error, EINVAL, "the first message, and only that, must be \"start\"");
    if (start)
        feeder->selector = json_incref(start);
    TRY(e2b_sandbox_find(call->service, call->tenant, call->id, &e2b, error));
    TRY(process_select(e2b, feeder->selector, &process, error));
    return data ? queue_input(feeder, process, data, error) : 0;
}

/* Until one has input to queue, or none is whole. */
static int take_messages(Feeder *feeder, Error *error) {
    while (!feeder->process) {
        cleanup_json json_t *message = NULL;
        TRY(rpc_take_message(&feeder->frames, &message, error));
        if (!message && feeder->body_ended && buf_size(&feeder->frames) > 0)
            return fail(error, EINVAL, "the body ends inside a frame");
        if (!message)
            break;
        TRY(take_message(feeder, message, error));
        /* These may be keys as somebody types them, which is slower than any upload may be. */
        if (feeder->call->client)
            http_forgive_pace(feeder->call->client->conn);
    }
    return 0;
}

static void read_frames(Feeder *feeder) {
    Call *call = feeder->call;
    Error error;
    if (take_messages(feeder, &error) < 0) {
        e2b_fail(call, &error);
    } else if (feeder->process || !feeder->body_ended) {
        call_pause(call, feeder->process != NULL);
    } else {
        rpc_begin(call, NULL);
        rpc_send(call, json_object());
        rpc_end(call);
    }
}

static void resume_stream(Feeder *feeder) {
    read_frames(feeder);
    if (feeder->process)
        feeders_advance(feeder->process);
}

static void on_body(void *arg, const void *data, size_t size) {
    Feeder *feeder = arg;
    Error error;
    buf_add(&feeder->frames, data, size);
    if (call_hold(feeder->call, buf_size(&feeder->frames) + buf_size(&feeder->pending), &error) < 0)
        e2b_fail(feeder->call, &error);
    else
        resume_stream(feeder);
}

static void on_body_end(void *arg) {
    Feeder *feeder = arg;
    feeder->body_ended = true;
    resume_stream(feeder);
}

static void on_over(void *arg) {
    Feeder *feeder = arg;
    Process *process = feeder->process;
    leave_queue(feeder);
    buf_clear(&feeder->pending);
    buf_clear(&feeder->frames);
    json_decref(feeder->selector);
    free(feeder);
    if (process)
        feeders_advance(process);
}

static Feeder *feeder_new(Call *call, bool streams) {
    static const CallHandler unary = {.over = on_over};
    static const CallHandler streamed = {on_body, on_body_end, .over = on_over};
    Feeder *feeder = NEW(Feeder);
    *feeder = (Feeder){.call = call, .streams = streams};
    call_attach(call, streams ? &streamed : &unary, feeder);
    return feeder;
}

void e2b_send_input(Call *call) {
    Process *process = process_for(call);
    Error error;
    if (process && queue_input(feeder_new(call, false), process, call->json, &error) < 0)
        e2b_fail(call, &error);
    else if (process)
        feeders_advance(process);
}

void e2b_stream_input(Call *call) {
    feeder_new(call, true);
}

void e2b_close_input(Call *call) {
    Process *process = process_for(call);
    if (process && process->terminal) {
        e2b_fail(call, &(Error){EINVAL, "a terminal's input cannot be closed; send Ctrl-D (0x04)"});
    } else if (process) {
        Feeder *feeder = feeder_new(call, false);
        feeder->closes = true;
        join_queue(feeder, process);
        feeders_advance(process);
    }
}
