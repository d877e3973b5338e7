#include "run/steps.h"

#include <signal.h>

#include "base/alloc.h"
#include "policy/fields/isolation.h"
#include "sandbox/files.h"
#include "wire/places.h"

#define COMPILED_PATH SANDBOX_WORKSPACE "/" COMPILED_FOLDER

typedef struct Steps {
    Recipe recipe;
    size_t step, end;
    Process *process;
    bool stopped;
} Steps;

static int start_step(Run *run, Error *error);

static void on_started(void *arg, uint32_t pid) {
    run_spawned(arg, pid);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    if (lane != LANE_CONTROL)
        run_output(arg, lane, data, size);
}

static void on_writable(void *arg) {
    run_process_writable(arg);
}

static void on_ended(void *arg, const Exit *exit, const Error *why) {
    Run *run = arg;
    Steps *steps = run->executor_state;
    Error error;
    steps->process = NULL;
    run_use_process(run, NULL, false);
    if (!exit || exit->code != 0 || steps->stopped || ++steps->step == steps->end)
        run_finished(run, exit, why);
    else if (start_step(run, &error) < 0)
        run_finished(run, NULL, &error);
}

static int start_step(Run *run, Error *error) {
    static const ProcessHandler handler = {on_started, on_output, on_writable, on_ended};
    Steps *steps = run->executor_state;
    const RunRequest *request = &run->request;
    bool last = steps->step + 1 == steps->recipe.count;
    run->result.compiling = !last;
    Command command = {
        .argv = steps->recipe.steps[steps->step],
        .env = run->env,
        .cwd = (char *)sandbox_cwd(run->sandbox, request->policy),
        .user = request->policy->user,
        .flags = (last && !run->engine->tools ? 0 : COMMAND_BUILD_STEP) |
                 (last && run->fresh ? COMMAND_LAST : 0) |
                 (last && request->terminal.wanted ? COMMAND_TERMINAL : 0),
        .rows = request->terminal.rows,
        .columns = request->terminal.columns,
    };
    for (int i = 0; last && request->pipes && i < 2; i++)
        command.flags |= request->pipes[i] >= 0 ? COMMAND_OWN_INPUT << i : 0;
    TRY(process_start(run->sandbox, &command, &handler, run, &steps->process, error));
    process_set_deadline(steps->process, run_backstop_ms(run), false);
    if (!last)
        process_close_input(steps->process);
    run_use_process(run, steps->process, last);
    return 0;
}

static int steps_start(Run *run, Error *error) {
    const RunRequest *request = &run->request;
    Steps *steps = run->executor_state = NEW(Steps);
    if (request->language && request->language->is_module &&
        !backend_runs_modules(sandbox_backend(run->sandbox)->name))
        return fail_as(error, ERROR_DENIED, "a WebAssembly module needs the wasm backend");
    const char *build_dir = request->part == RECIPE_WHOLE ? run->own_dir : COMPILED_PATH;
    if (request->language) {
        TRY(runtime_recipe(&run->runtime, sandbox_policy(run->sandbox), run->source, &request->code,
                           build_dir, &request->args, &steps->recipe, error));
    } else {
        strv_extend(&steps->recipe.steps[steps->recipe.count++], &request->args);
    }
    size_t last = steps->recipe.count - 1;
    steps->step = request->part == RECIPE_RUN ? last : 0;
    steps->end = request->part == RECIPE_COMPILE ? last : last + 1;
    if (steps->step < last)
        file_send_mkdir(run->sandbox, build_dir, run->request.policy->user);
    if (steps->step < steps->end)
        return start_step(run, error);
    run->result.compiling = true;
    run_finished(run, &(Exit){0}, NULL);
    return 0;
}

static void steps_stop(Run *run) {
    Steps *steps = run->executor_state;
    steps->stopped = true;
    if (steps->process)
        process_signal(steps->process, SIGKILL, true);
}

static void steps_free(Run *run) {
    Steps *steps = run->executor_state;
    process_free(steps->process);
    recipe_clear(&steps->recipe);
    free(steps);
}

const Executor STEPS_EXECUTOR = {
    .grace_ms = 3000,
    .start = steps_start,
    .stop = steps_stop,
    .free = steps_free,
};
