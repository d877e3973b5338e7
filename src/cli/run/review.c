#include "cli/run/review.h"

#include <sys/wait.h>

#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "cli/common/cli.h"

int review_changes(const json_t *summary, bool applies, bool quiet, Error *error) {
    cleanup_free char *program = NULL;
    cleanup_buf Buf text = {0};
    TRY(helper_path("hutch-changes", &program, error));
    json_append(&text, summary, 0);
    cleanup_close int file = memory_file("summary", buf_data(&text), buf_size(&text), error);
    TRY(file);
    const int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, [OFFER_FD] = file};
    const char *argv[] = {program, OFFER_OPTION, applies ? "apply" : "", quiet ? "quiet" : "",
                          NULL};
    int status;
    pid_t pid = spawn(&(Spawn){argv, (const char *const *)environ, fds, COUNT(fds)}, error);
    TRY(pid);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for hutch-changes");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
