#include "server/http/offload.h"

#include "base/alloc.h"
#include "server/core/json_field.h"

struct Offloaded {
    Call *call; /* NULL once it has been freed */
    const Offload *steps;
    void *arg;
    Task *task;
    LIST_ENTRY(Offloaded) link;
};

static void on_work(void *arg) {
    Offloaded *offloaded = arg;
    offloaded->steps->work(offloaded->arg);
}

static void on_done(void *arg, bool cancelled) {
    cleanup_free Offloaded *offloaded = arg;
    Call *call = offloaded->call;
    if (call)
        LIST_REMOVE(offloaded, link);
    if (call && call->client)
        offloaded->steps->then(call, offloaded->arg);
    offloaded->steps->release(offloaded->arg);
}

void call_cancel_offloads(Call *call) {
    Offloaded *offloaded;
    LIST_FOREACH (offloaded, &call->offloads, link) {
        offloaded->call = NULL;
        task_cancel(offloaded->task);
    }
}

void call_offload(Call *call, bool heavy, const Offload *steps, void *arg) {
    if (heavy && call->client) {
        Offloaded *offloaded = NEW(Offloaded);
        *offloaded = (Offloaded){call, steps, arg};
        offloaded->task =
            task_submit(call->service->engine->workers, call->tenant ? call->tenant->name : "",
                        on_work, on_done, offloaded);
        LIST_INSERT_HEAD(&call->offloads, offloaded, link);
        return;
    }
    if (call->client) {
        steps->work(arg);
        steps->then(call, arg);
    }
    steps->release(arg);
}

typedef struct Parsing {
    Buf text;
    BodyParsed *then;
    CallStep *next;
    json_t *json;
    uint64_t growth; /* what the values take beyond their text */
    Error error;
} Parsing;

static void parse(void *arg) {
    Parsing *parsing = arg;
    parse_client_json(buf_data(&parsing->text), buf_size(&parsing->text), &parsing->json,
                      &parsing->error);
    uint64_t cost = cost_of_json(parsing->json);
    parsing->growth = cost - MIN(cost, buf_size(&parsing->text));
    buf_clear(&parsing->text);
}

static void on_parsed(Call *call, void *arg) {
    Parsing *parsing = arg;
    if (parsing->json && call_check_budget(call, parsing->growth, &parsing->error) < 0) {
        call_fail(call, &parsing->error);
        return;
    }
    call_charge(call, parsing->growth);
    call->json = TAKE(parsing->json);
    parsing->then(call, call->json ? NULL : &parsing->error, parsing->next);
}

static void parsing_free(void *arg) {
    Parsing *parsing = arg;
    buf_clear(&parsing->text);
    json_decref(parsing->json);
    free(parsing);
}

void call_parse_body(Call *call, BodyParsed *then, CallStep *next) {
    static const Offload steps = {parse, on_parsed, parsing_free};
    Parsing *parsing = NEW(Parsing);
    *parsing = (Parsing){call->body, then, next};
    call->body = (Buf){0};
    call_offload(call, buf_size(&parsing->text) > LOOP_BYTES_MAX, &steps, parsing);
}
