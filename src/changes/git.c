#include "changes/git.h"

#include <grp.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/view.h"
#include "wire/places.h"

#define TALK_BYTES_MAX (1024 * MIB)
#define SAID_BYTES_MAX 500
#define TIMEOUT_S 1800
#define VIEW_TIMEOUT_S 30
#define LONG_VIEW_TIMEOUT_S 600

bool git_has_repository(const Review *review) {
    cleanup_close int project = open(review->set.project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return review->set.repository || S_ISDIR(stamp_at(project, ".git").mode);
}

static int make_scratch(const Review *review, Error *error) {
    static const char *const folders[] = {SCRATCH_GIT "/objects", SCRATCH_GIT "/refs",
                                          SCRATCH_GIT "/info", SCRATCH_TREE, SCRATCH_HOST_TREE};
    static const char head[] = "ref: refs/heads/none\n";
    for (size_t i = 0; i < COUNT(folders); i++) {
        cleanup_close int made = make_dirs_beneath(review->dir, folders[i], 0700);
        if (made < 0)
            return fail(error, -made, "cannot write in %s: %s", review->set.path, strerror(-made));
    }
    int result = write_new_file(review->dir, SCRATCH_GIT "/HEAD", 0600, head, strlen(head), error);
    return result == -EEXIST ? 0 : result;
}

/* hutch may itself be run by a hook, with variables that name another repository. */
static void choose_env(const Review *review, GitPlace place, bool as_caller, Strv *env) {
    cleanup_free char *above = path_dirname(review->set.project);
    for (char **at = environ; as_caller && *at; at++)
        if (!text_after(*at, "GIT_") || text_after(*at, "GIT_CONFIG_GLOBAL="))
            strv_add(env, *at);
    env_put(env, "LC_ALL=C");
    env_put(env, "GIT_OPTIONAL_LOCKS=0");
    if (place != IN_SURROUNDINGS)
        env_putf(env, "GIT_CEILING_DIRECTORIES=%s", above);
    if (place == IN_SCRATCH) {
        env_putf(env, "GIT_DIR=%s/" SCRATCH_GIT, review->set.path);
        env_put(env, "GIT_WORK_TREE=.");
    }
}

/* In a session of its own, so that git outlives whatever ends us, and leaves no lock behind. */
static _Noreturn void become_git(const Strv *argv, const Strv *env, const char *dir,
                                 const struct stat *owner, const int fds[static 3]) {
    for (int i = 0; i < 3; i++)
        if (dup2(fds[i], i) < 0)
            _exit(127);
    alarm(TIMEOUT_S);
    if (setsid() >= 0 && chdir(dir) == 0 &&
        (!owner ||
         (setgroups(0, NULL) == 0 && setgid(owner->st_gid) == 0 && setuid(owner->st_uid) == 0)))
        execve(argv->items[0], argv->items, env->items);
    _exit(127);
}

static int run_on_host(const Review *review, GitPlace place, Strv *argv, const int fds[static 3],
                       Error *error) {
    cleanup_strv Strv env = {0};
    cleanup_free char *tree = path_join(review->set.path, SCRATCH_TREE);
    char *program = find_program("git", SANDBOX_PATH);
    if (!program)
        return fail(error, ENOTSUP, "this needs git, which is not installed");
    free(argv->items[0]);
    argv->items[0] = program;
    struct stat owner;
    /* A repository's settings name programs, which root must not run for another user. */
    bool as_owner = place != IN_SCRATCH && geteuid() == 0 &&
                    stat(review->set.project, &owner) == 0 && owner.st_uid != 0;
    if (place == IN_SCRATCH)
        TRY(make_scratch(review, error));
    choose_env(review, place, !as_owner, &env);
    int status;
    pid_t pid = fork();
    if (pid == 0)
        become_git(argv, &env, place == IN_SCRATCH ? tree : review->set.project,
                   as_owner ? &owner : NULL, fds);
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot run git");
    return status != 0;
}

static int temporary_file(const Review *review, Error *error) {
    int fd = openat(review->dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 ? fail_errno(error, "cannot write in %s", review->set.path) : fd;
}

int git_run(Review *review, GitPlace place, const char *const *args, int input, Error *error) {
    cleanup_strv Strv argv = {0};
    strv_split(&argv, "git -c core.hooksPath=/dev/null -c core.fsmonitor=", " ");
    for (const char *const *arg = args; *arg; arg++)
        strv_add(&argv, *arg);
    cleanup_close int nothing = memory_file("input", "", 0, error);
    cleanup_close int out = temporary_file(review, error), err = temporary_file(review, error);
    TRY(MIN(nothing, MIN(out, err)));
    const int fds[] = {input < 0 ? nothing : input, out, err};
    int failed = place >= IN_VIEW
                     ? view_run(review, &argv, fds,
                                place == IN_VIEW ? VIEW_TIMEOUT_S : LONG_VIEW_TIMEOUT_S, error)
                     : run_on_host(review, place, &argv, fds, error);
    TRY(failed);
    char said[SAID_BYTES_MAX] = "";
    if (failed && pread(err, said, sizeof said - 1, 0) >= 0)
        return fail(error, ECHILD, "git %s failed: %.*s", args[0], (int)strcspn(said, "\n"), said);
    return lseek(out, 0, SEEK_SET) < 0 ? fail_errno(error, "cannot read git's output")
                                       : take_fd(&out);
}

int git_talk(Review *review, GitPlace place, const char *const *args, const Buf *input, Buf *out,
             Error *error) {
    input = input ?: &(const Buf){0};
    cleanup_close int given = memory_file("input", buf_data(input), buf_size(input), error);
    TRY(given);
    cleanup_close int output = git_run(review, place, args, given, error);
    TRY(output);
    if (out && read_all(output, TALK_BYTES_MAX, out) < 0)
        return fail(error, EFBIG, "git %s printed more than 1 GiB", args[0]);
    return 0;
}

int git_list(Review *review, GitPlace place, const char *const *args, const Buf *input, char end,
             Strv *out, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(git_talk(review, place, args, input, &text, error));
    const char *limit = buf_data(&text) + buf_size(&text);
    for (const char *at = buf_data(&text), *stop; (stop = memchr(at, end, (size_t)(limit - at)));
         at = stop + 1) {
        if (out->count == 2 * CHANGED_FILES_MAX)
            return fail(error, EFBIG, "git %s listed more than %d things", args[0],
                        2 * CHANGED_FILES_MAX);
        strv_take(out, xmemdup(at, (size_t)(stop - at)));
    }
    return 0;
}
