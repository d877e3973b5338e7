#include "server/http/reading.h"

#include <stdio.h>

#include "base/alloc.h"
#include "server/http/offload.h"

typedef struct ReadTask {
    Reading reading;
    const RequestReader *reader;
    Box *box; /* held, or NULL */
    /* For a worker: a copy of the policy to narrow, since only the loop may count references to the
     * original. */
    Policy *start;
    Error error;
} ReadTask;

static void read_body(void *arg) {
    ReadTask *task = arg;
    Reading *reading = &task->reading;
    if (task->reader->read(reading, &task->error) < 0)
        return;
    task->error = (Error){0};
    if (!task->start || !json_is_heavy(reading->asked))
        return;
    Ceiling ceiling = *reading->service->config->ceiling;
    ceiling.policy = task->box ? ceiling.policy : task->start;
    request_narrow(&ceiling, task->box ? task->start : NULL, reading->asked,
                   &reading->request.policy, &task->error);
}

static int finish_reading(ReadTask *task, Error *error) {
    Reading *reading = &task->reading;
    if (task->error.code)
        return -task->error.code;
    if (task->box && json_is_string(json_object_get(reading->body, "snapshot")))
        return fail(error, EINVAL,
                    "\"snapshot\" is for a new sandbox; /restore takes this one back to it");
    if (task->box && !box_is_open(task->box))
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox ended before the run began");
    RunRequest *request = &reading->request;
    if (!request->policy)
        TRY(request_policy(reading->service, task->box, reading->asked, &request->policy, error));
    return request->from ? origin_check(request->from, request->policy, error) : 0;
}

static void on_read(Call *call, void *arg) {
    ReadTask *task = arg;
    if (finish_reading(task, &task->error) < 0)
        task->reader->refuse(call, &task->error);
    else
        task->reader->then(call, task->box, &task->reading.request);
}

static void read_task_free(void *arg) {
    ReadTask *task = arg;
    json_decref(task->reading.body);
    json_decref(task->reading.asked);
    run_request_clear(&task->reading.request);
    box_release(task->box);
    policy_unref(task->start);
    free(task);
}

void call_read_request(Call *call, Box *box, const RequestReader *reader) {
    static const Offload steps = {read_body, on_read, read_task_free};
    bool heavy = json_is_heavy(call->json);
    ReadTask *task = NEW(ReadTask);
    *task = (ReadTask){
        {call->service, json_incref(call->json), call->tenant}, reader, box ? box_hold(box) : NULL};
    if (box)
        snprintf(task->reading.sandbox_id, ID_SIZE, "%s", sandbox_id(box->sandbox));
    if (heavy)
        task->start = policy_copy(box ? sandbox_policy(box->sandbox)
                                      : call->service->config->ceiling->policy);
    call_offload(call, heavy, &steps, task);
}
