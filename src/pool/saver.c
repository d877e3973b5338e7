/* The interpreter sends runs of its memory, each after its address and size. They go into chunks
 * as guest/memory/image.h says, unread. */
#include "pool/saver.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "pool/interpreter.h"
#include "run/driver.h"

#define TIMEOUT_MS 60000
#define CHUNKS_MAX 256
/* A run's script takes the place of this one's in the interpreter's memory, and must fit. */
#define SCRIPT_NAME_SIZE 250

struct Saver {
    const SaverSpec *spec;
    Runtime runtime;
    Session *session;
    SandboxWatcher watcher;
    Process *process;
    struct event *timer;
    void (*done)(void *arg, const Error *why);
    void *arg;
    bool has_saved;
    Buf last_words;

    int folder, chunk;
    unsigned chunk_count;
    uint64_t chunk_number, size;
    struct {
        uint64_t address, size;
    } run;
    size_t head_size; /* how much of `run` has come */
};

void saver_free(Saver *saver) {
    if (!saver)
        return;
    process_free(saver->process);
    if (saver->session)
        sandbox_unwatch(saver->session->sandbox, &saver->watcher);
    session_unref(saver->session);
    runtime_clear(&saver->runtime);
    event_free(saver->timer);
    buf_clear(&saver->last_words);
    close_fd(&saver->folder);
    close_fd(&saver->chunk);
    free(saver);
}
DEFINE_CLEANUP(Saver, saver_free)

static int store(Saver *saver, const char *data, size_t size, Error *error) {
    if ((saver->size += size) > saver->spec->policy->memory_mb * MIB)
        return fail(error, EFBIG, "it has more memory than memory_mb");
    if (saver->chunk < 0 || saver->chunk_number != saver->run.address / MEMORY_CHUNK) {
        char name[24];
        saver->chunk_number = saver->run.address / MEMORY_CHUNK;
        snprintf(name, sizeof name, "%ju", (uintmax_t)saver->chunk_number);
        close_fd(&saver->chunk);
        if (++saver->chunk_count > CHUNKS_MAX)
            return fail(error, EFBIG, "it has over %lu MiB of memory",
                        CHUNKS_MAX * MEMORY_CHUNK / MIB);
        saver->chunk = openat(saver->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        fchmod(saver->chunk, 0644);
    }
    if (pwrite(saver->chunk, data, size, (off_t)(saver->run.address % MEMORY_CHUNK)) !=
        (ssize_t)size)
        return fail(error, EIO, "it cannot be written to the cache folder");
    saver->run.address += size;
    saver->run.size -= size;
    return 0;
}

static int take_memory(Saver *saver, const char *data, size_t size, Error *error) {
    for (size_t used; size > 0; data += used, size -= used) {
        if (saver->head_size < sizeof saver->run) {
            used = MIN(size, sizeof saver->run - saver->head_size);
            memcpy((char *)&saver->run + saver->head_size, data, used);
            saver->head_size += used;
            continue;
        }
        used = MIN(MIN(size, saver->run.size), MEMORY_CHUNK - saver->run.address % MEMORY_CHUNK);
        TRY(store(saver, data, used, error));
        saver->head_size = saver->run.size ? saver->head_size : 0;
    }
    return 0;
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Saver *saver = arg;
    Sandbox *sandbox = saver->session->sandbox;
    Error error;
    if (lane == LANE_STDERR)
        interpreter_note_words(&saver->last_words, data, size);
    else if (lane == LANE_STDOUT && sandbox_state(sandbox) == SANDBOX_READY &&
             take_memory(saver, data, size, &error) < 0)
        sandbox_fail(sandbox, &error);
}

static void on_ended(void *arg, const Exit *exit, const Error *why) {
    Saver *saver = arg;
    Sandbox *sandbox = saver->session->sandbox;
    Error error;
    saver->process = NULL;
    saver->has_saved = exit && exit->code == 0 && saver->chunk_count > 0 &&
                       sandbox_state(sandbox) == SANDBOX_READY;
    interpreter_explain_end(&saver->last_words, exit, &error);
    sandbox_fail(sandbox, why ?: &error);
}

static void on_ready(void *arg) {
    static const ProcessHandler handler = {.output = on_output, .ended = on_ended};
    Saver *saver = arg;
    Sandbox *sandbox = saver->session->sandbox;
    cleanup(command_clear) Command command = {0};
    cleanup_free char *script = xasprintf("%0*d.py", SCRIPT_NAME_SIZE, 0);
    Error error;
    if (interpreter_command(&saver->runtime, saver->spec->policy, script, sandbox_env(sandbox),
                            &command, &error) < 0 ||
        process_start(sandbox, &command, &handler, saver, &saver->process, &error) < 0) {
        sandbox_fail(sandbox, &error);
        return;
    }
    Buf request = {0};
    driver_put(&request, 'v', "");
    driver_put_all(&request, 'p', &saver->spec->modules);
    driver_send(saver->process, &request);
}

static void on_gone(void *arg, const Error *why) {
    Saver *saver = arg;
    saver->done(saver->arg, saver->has_saved ? NULL : why ?: &(Error){ESHUTDOWN, "it was ended"});
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    sandbox_fail(((Saver *)arg)->session->sandbox,
                 &(Error){ETIMEDOUT, "the modules took over a minute to import"});
}

int saver_start(const SaverSpec *spec, const char *folder,
                void (*done)(void *arg, const Error *why), void *arg, Saver **out, Error *error) {
    cleanup(saver_free_p) Saver *saver = NEW(Saver);
    *saver = (Saver){spec,
                     .watcher = {.ready = on_ready, .gone = on_gone, .arg = saver},
                     .timer = timer_new(spec->engine->base, on_timer, saver),
                     .done = done,
                     .arg = arg,
                     .folder = -1,
                     .chunk = -1};
    if (mkdir(folder, 0755) < 0 || chmod(folder, 0755) < 0 ||
        (saver->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "it cannot be written to the cache folder");
    TRY(runtime_for_language(spec->language, spec->program, spec->policy, &saver->runtime, error));
    SessionSpec session = {.plan = {spec->policy, &saver->runtime, .pooled = true},
                           .packages = &spec->packages,
                           .package_policy = spec->package_policy,
                           .saves_python = true};
    TRY(session_new(spec->engine, &session, &saver->session, error));
    sandbox_watch(saver->session->sandbox, &saver->watcher);
    cleanup_json json_t *fields =
        json_pack("{ss so so}", "who", spec->who, "modules", json_from_strv(&spec->modules),
                  "packages", json_from_strv(&spec->packages));
    TRY(audit_append(spec->engine->audit, "preload", sandbox_id(saver->session->sandbox), fields,
                     error));
    session_start(saver->session);
    timer_set(saver->timer, TIMEOUT_MS);
    *out = TAKE(saver);
    return 0;
}
