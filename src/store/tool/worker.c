/* A job reports on a pipe, a JSON object to a line. */
#include "store/tool/worker.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "store/tool/progress.h"

#define REPORT_EVERY_MS 100
#define REPORT_MAX (4 * MIB)

static pid_t parent;

/* Takes `message`. */
static void report(json_t *message) {
    cleanup_buf Buf line = {0};
    json_append(&line, message, 0);
    json_decref(message);
    buf_add_text(&line, "\n");
    if (write_all(STDOUT_FILENO, buf_data(&line), buf_size(&line)) < 0)
        _exit(1);
}

void worker_progress(const char *step, uint64_t done, uint64_t total) {
    static double reported_ms;
    if (done > 0 && clock_ms() - reported_ms < REPORT_EVERY_MS)
        return;
    reported_ms = clock_ms();
    report(json_pack("{ss sI sI}", "step", step, "done", (json_int_t)done, "total",
                     (json_int_t)total));
}

int worker_follow_parent(Error *error) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return fail(error, ESRCH, "its parent has gone");
    return 0;
}

static _Noreturn void be_worker(WorkerJob *job, const void *arg, int input, int reports) {
    Error error;
    json_t *result = NULL;
    if (dup2(reports, STDOUT_FILENO) < 0 || dup2(input < 0 ? reports : input, STDIN_FILENO) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        _exit(1);
    if (worker_follow_parent(&error) < 0 || job(arg, &result, &error) < 0) {
        report(json_pack("{so}", "error", json_from_text(error.message)));
        _exit(1);
    }
    report(json_pack("{so}", "result", result ? result : json_object()));
    _exit(0);
}

static int handle_report(const char *line, json_t **result, Error *error) {
    cleanup_json json_t *message = NULL;
    if (json_parse(line, strlen(line), &message, error) < 0)
        return fail(error, EFBIG, "its configuration is too large");
    const char *text;
    json_int_t done, total;
    if (json_unpack(message, "{ss}", "error", &text) == 0)
        return fail(error, EINVAL, "%s", text);
    if (json_unpack(message, "{ss sI sI}", "step", &text, "done", &done, "total", &total) == 0)
        progress_show(text, (uint64_t)done, (uint64_t)total);
    else if (!*result)
        *result = json_incref(json_object_get(message, "result"));
    return 0;
}

static int follow_reports(int fd, json_t **result, Error *error) {
    FILE *reports = fdopen(fd, "r");
    if (!reports)
        abort();
    cleanup_free char *line = xcalloc(1, REPORT_MAX);
    int outcome = 0;
    while (outcome == 0 && fgets(line, REPORT_MAX, reports))
        outcome = handle_report(line, result, error);
    fclose(reports);
    progress_end();
    return outcome;
}

int worker_run(WorkerJob *job, const void *arg, int input, json_t **result, Error *error) {
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int reading = ends[0], writing = ends[1];
    parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start a process");
    if (pid == 0)
        be_worker(job, arg, input, writing);
    close_fd(&writing);

    cleanup_json json_t *reported = NULL;
    int outcome = follow_reports(take_fd(&reading), &reported, error);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    TRY(outcome);
    if (!reported)
        return fail(error, EIO, "the process that works on it ended early: %s",
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reason given");
    if (result)
        *result = TAKE(reported);
    return 0;
}

/* By fork, since spawn() cannot make a child die with its parent. */
pid_t worker_start_program(const char *const *argv, int out, int err, int death_signal,
                           Error *error) {
    parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, death_signal) == 0 && getppid() == parent &&
            dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0)
            execv(argv[0], (char **)argv);
        _exit(127);
    }
    return pid < 0 ? fail_errno(error, "cannot start %s", argv[0]) : pid;
}
