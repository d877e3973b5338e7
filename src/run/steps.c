/* The executor for ordinary programs: each step of a recipe is a process, and the last is the code.
 */
#include <signal.h>

#include "base/alloc.h"
#include "run/driver.h"
#include "sandbox/files.h"

typedef struct Program {
    Recipe recipe;
    size_t step;
    Stream *stream;
    Exit exit;
    bool exited, stopped;
} Program;

static int start_step(Job *job, Error *error);

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    if (lane == LANE_STDOUT || lane == LANE_STDERR)
        job_output(arg, lane, data, size);
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Program *program = ((Job *)arg)->state;
    if (kind == NOTE_STARTED)
        job_spawned(arg, get_u32(payload));
    if (kind != NOTE_EXITED)
        return kind == NOTE_STARTED;
    get_exit(payload, &program->exit);
    program->exited = reader_done(payload);
    return program->exited;
}

static void on_writable(void *arg) {
    job_stream_writable(arg);
}

static void on_closed(void *arg, const Error *why) {
    Job *job = arg;
    Program *program = job->state;
    Error error;
    program->stream = NULL;
    job_use_stream(job, NULL, false);
    if (!program->exited)
        job_finished(job, NULL, why->code ? why : &(Error){EPROTO, "the process vanished"});
    else if (program->exit.code != 0 || program->stopped ||
             ++program->step == program->recipe.count)
        job_finished(job, &program->exit, NULL);
    else if (start_step(job, &error) < 0)
        job_finished(job, NULL, &error);
}

static int start_step(Job *job, Error *error) {
    static const StreamHandler handler = {on_data, NULL, on_note, on_writable, on_closed};
    Program *program = job->state;
    const RunRequest *request = job->request;
    bool last = program->step + 1 == program->recipe.count;
    Command command = {
        .argv = program->recipe.steps[program->step],
        .env = job->env,
        .cwd = request->policy->cwd,
        .flags = (last && !request->tools ? 0 : COMMAND_BUILD_STEP) |
                 (last && job->fresh ? COMMAND_LAST : 0) |
                 (last && request->terminal ? COMMAND_TERMINAL : 0),
        .rows = request->rows,
        .columns = request->columns,
    };
    for (int i = 0; last && request->pipes && i < 2; i++)
        command.flags |= request->pipes[i] >= 0 ? COMMAND_OWN_INPUT << i : 0;
    cleanup_buf Buf payload = {0};
    put_command(&payload, &command);
    program->exited = false;
    program->stream = sandbox_open(job->sandbox, STREAM_PROCESS, &payload, &handler, job, error);
    if (!program->stream)
        return error_negative(-error->code);
    driver_set_deadline(program->stream, job_backstop_ms(job), false);
    if (!last)
        stream_eof(program->stream, LANE_STDIN);
    job_use_stream(job, program->stream, last);
    return 0;
}

static int program_start(Job *job, Error *error) {
    const RunRequest *request = job->request;
    Program *program = job->state = NEW(Program);
    if (request->language && request->language->is_module &&
        !streq(sandbox_isolation(job->sandbox)->backend, "wasm"))
        return fail(error, EPERM, "a WebAssembly module needs the wasm backend");
    if (request->language) {
        TRY(runtime_recipe(job->runtime, sandbox_policy(job->sandbox), job->source, &request->code,
                           job->own_dir, &request->args, &program->recipe, error));
    } else {
        strv_extend(&program->recipe.steps[program->recipe.count++], &request->args);
    }
    if (program->recipe.count > 1)
        file_request_send(job->sandbox, STREAM_MKDIR, job->own_dir);
    return start_step(job, error);
}

static void program_stop(Job *job) {
    Program *program = job->state;
    cleanup_buf Buf note = {0};
    put_u8(&note, SIGKILL);
    put_u8(&note, true);
    program->stopped = true;
    if (program->stream)
        stream_note(program->stream, NOTE_SIGNAL, &note);
}

static void program_free(Job *job) {
    Program *program = job->state;
    stream_close(program->stream, &(Error){ECANCELED, "the run has ended"});
    recipe_clear(&program->recipe);
    free(program);
}

const Executor PROGRAM_EXECUTOR = {
    .wants_source = true,
    .grace_ms = 3000,
    .start = program_start,
    .stop = program_stop,
    .free = program_free,
};
