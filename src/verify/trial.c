#include "verify/trial.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "verify/probe.h"

#define PROBE_SIZE_MAX (16 * MIB)

typedef struct RunningTrial {
    Trial *trial;
    Run *run;
} RunningTrial;

int prober_load(Prober *prober, Error *error) {
    cleanup_free char *path = NULL;
    cleanup_buf Buf program = {0};
    TRY(helper_path("hutch-probe", &path, error));
    TRY(read_file(AT_FDCWD, path, PROBE_SIZE_MAX, &program, error));
    layout_add_file(&prober->tools, PROBE_PATH, S_IFREG | 0755, buf_data(&program),
                    buf_size(&program));
    layout_add_text(&prober->tools, UNGRANTED_PATH, "canary\n");
    return 0;
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    RunningTrial *waiting = arg;
    if (waiting->trial->cancel)
        run_cancel(waiting->run);
}

static void on_done(void *arg, const Result *result) {
    RunningTrial *waiting = arg;
    waiting->trial->status = result->status;
    waiting->trial->limit = result->limit;
    waiting->trial->result = result_to_json(result);
}

void trial_run(const Prober *prober, Trial *trial) {
    static const RunHandler handler = {.output = on_output, .done = on_done};
    RunRequest request = {.policy = policy_ref(trial->policy), .who = xstrdup("verify")};
    strv_add(&request.args, PROBE_PATH);
    strv_extend(&request.args, &trial->args);
    RunningTrial waiting = {.trial = trial};
    prober->engine->tools = &prober->tools;
    waiting.run = run_start(prober->engine, NULL, &request, &handler, &waiting);
    while (!trial->result || prober->engine->supervisor.sandbox_count > 0)
        event_base_loop(prober->engine->base, EVLOOP_ONCE);
}

void trial_clear(Trial *trial) {
    strv_clear(&trial->args);
    json_decref(TAKE(trial->result));
}

const char *trial_text(const Trial *trial, const char *key) {
    return json_text_at(trial->result, key);
}

double trial_number(const Trial *trial, const char *key) {
    return json_number_value(json_object_get(trial->result, key));
}
