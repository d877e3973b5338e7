#include "backend/native/template.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/text.h"
#include "wire/fork.h"

/* Each fork's page tables are charged to the template, and for a moment so is the fork. */
#define EXTRA_MEMORY (256 * MIB)
#define EXTRA_PROCESSES 256
#define LAST_WORDS_MAX 400

static const struct timeval START_TIMEOUT = {.tv_sec = 120};
static const struct timeval RETIRE_TIMEOUT = {.tv_sec = 10};

struct Template {
    Reaper reaper;
    LimitGroup *limit_group;
    int socket, output, user_namespace;
    struct event *on_socket, *on_output, *deadline;
    Buf last_words;
    unsigned holds;
    bool retired, ended;
    void (*ready)(void *arg);
    void (*gone)(void *arg, const Error *why);
    void *arg;
};

/* Files that move a process into the limit group when it writes "0" to them. */
typedef struct OpenCgroups {
    int fds[CGROUP_FDS_MAX];
    size_t count;
    int opened;
} OpenCgroups;

static void cgroups_close(OpenCgroups *cgroup_fds) {
    close_fd(&cgroup_fds->opened);
}

/* On v2 the kernel judges a move by who opened the file, so this works for any uid that holds it.
 */
static int cgroups_open(const LimitGroup *limit_group, OpenCgroups *out, Error *error) {
    const CgroupFds *cgroup_fds = limit_group_fds(limit_group);
    memcpy(out->fds, cgroup_fds->tasks, sizeof out->fds);
    out->count = cgroup_fds->task_count;
    if (cgroup_fds->dir < 0)
        return 0;
    out->fds[out->count++] = out->opened =
        openat(cgroup_fds->dir, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return out->opened < 0 ? fail_errno(error, "cannot open the cgroup") : 0;
}

static int send_with_cgroups(int socket, const int *first, size_t count,
                             const LimitGroup *limit_group, Error *error) {
    cleanup(cgroups_close) OpenCgroups cgroup_fds = {.opened = -1};
    TRY(cgroups_open(limit_group, &cgroup_fds, error));
    int fds[PASSED_FDS_MAX];
    memcpy(fds, first, count * sizeof *fds);
    memcpy(fds + count, cgroup_fds.fds, cgroup_fds.count * sizeof *fds);
    ssize_t sent = send_with_fds(socket, "", 1, fds, count + cgroup_fds.count);
    return sent < 0 ? fail(error, EPIPE, "cannot reach hutch-init: %s", strerror((int)-sent)) : 0;
}

int template_send_to_launcher(const Template *template, const LimitGroup *limit_group, int launcher,
                              Error *error) {
    if (template->ended)
        return fail(error, EPIPE, "the template has gone");
    return send_with_cgroups(launcher, (int[]){template->user_namespace, template->socket}, 2,
                             limit_group, error);
}

static void dismantle(Template *template) {
    struct event *events[] = {template->on_socket, template->on_output, template->deadline};
    for (size_t i = 0; i < COUNT(events); i++)
        if (events[i])
            event_free(events[i]);
    close_fd(&template->socket);
    close_fd(&template->output);
    close_fd(&template->user_namespace);
    limit_group_free(template->limit_group);
    buf_clear(&template->last_words);
}

static void template_free(Template *template) {
    if (template && !template->ended)
        dismantle(template);
    free(template);
}
DEFINE_CLEANUP(Template, template_free)

static ssize_t read_output(Template *template) {
    Buf *words = &template->last_words;
    ssize_t got = recv(template->output, buf_reserve(words, 64 * KIB), 64 * KIB, MSG_DONTWAIT);
    buf_commit(words, (size_t)MAX(got, 0));
    buf_drain(words, buf_size(words) - MIN(buf_size(words), LAST_WORDS_MAX));
    return got;
}

static void on_output(evutil_socket_t fd, short what, void *arg) {
    Template *template = arg;
    if (read_output(template) == 0)
        event_del(template->on_output);
}

/* The first packet brings the user namespace, and the second says that the imports are done. */
static void on_socket(evutil_socket_t fd, short what, void *arg) {
    Template *template = arg;
    size_t count = template->user_namespace < 0;
    if (receive_with_fds(fd, &(char){0}, 1, &template->user_namespace, &count) != 1)
        return;
    if (count > 0) {
        event_add(template->on_socket, NULL);
        return;
    }
    event_del(template->deadline);
    buf_clear(&template->last_words);
    template->ready(template->arg);
}

void template_kill(const Template *template) {
    reaper_signal(&template->reaper, SIGKILL);
}

bool template_is_stopped(const Template *template) {
    siginfo_t info = {0};
    return !template->ended &&
           waitid(P_PID, (id_t)template->reaper.pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != 0;
}

static void on_deadline(evutil_socket_t fd, short what, void *arg) {
    template_kill(arg);
}

static void on_ended(void *arg) {
    Template *template = template_hold(arg);
    /* After a clean exit its last fork may still be on the way out of the limit group. */
    if (reaper_collect(&template->reaper) != 0)
        limit_group_kill(template->limit_group);
    read_output(template);
    cleanup_strv Strv lines = {0};
    strv_split(&lines, buf_data(&template->last_words), "\n");
    cleanup_free char *words = text_escape(lines.count ? lines.items[lines.count - 1] : "it ended");
    Error why;
    error_set(&why, EPIPE, "%s", words);
    dismantle(template);
    template->ended = true;
    template->gone(template->arg, &why);
    template_release(template);
}

static struct event *watch(Template *template, struct event_base *base, int fd, short what,
                           event_callback_fn callback, const struct timeval *timeout) {
    struct event *event = event_new(base, fd, what, callback, template);
    if (!event || event_add(event, timeout) < 0)
        abort();
    return event;
}

static int send_settings(Template *template, const TemplateSpec *spec, Error *error) {
    const Policy *policy = spec->policy;
    Limits limits = {policy->memory_mb * MIB + EXTRA_MEMORY, MAX(policy->cpus, 1),
                     policy->processes + EXTRA_PROCESSES};
    TRY(limit_group_new(spec->limiter, spec->id, &limits, &template->limit_group, error));
    cleanup_buf Buf settings = {0};
    put_layout(&settings, spec->layout);
    put_command(&settings, spec->command);
    cleanup_close int file =
        memory_file("settings", buf_data(&settings), buf_size(&settings), error);
    TRY(file);
    TRY(send_with_cgroups(template->socket, &file, 1, template->limit_group, error));
    if (send(template->socket, buf_data(spec->request), buf_size(spec->request), MSG_DONTWAIT) < 0)
        return fail_errno(error, "cannot send the template its request");
    return 0;
}

int template_start(const TemplateSpec *spec, Template **out, Error *error) {
    cleanup(template_free_p) Template *template = NEW(Template);
    *template = (Template){.socket = -1, .output = -1, .user_namespace = -1};
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-init", &program, error));
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make the template's socket");
    template->socket = pair[0];
    cleanup_close int their_socket = pair[1];
    /* An interpreter notes at its start that 0 to 2 cannot seek, which must hold for its forks. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make the template's output");
    template->output = pair[0];
    cleanup_close int their_output = pair[1];
    shutdown(template->output, SHUT_WR);
    TRY(send_settings(template, spec, error));

    const int fds[] = {their_output, their_output, their_output, [TEMPLATE_FD] = their_socket};
    pid_t pid = spawn(&(Spawn){.argv = (const char *[]){program, "template", NULL},
                               .fds = fds,
                               .fd_count = COUNT(fds),
                               .new_session = true},
                      error);
    TRY(pid);
    /* The watchdog knows a limit group's processes by their descent, and would take forks for the
     * template's instead of their sandboxes'. */
    if (!limiter_info(spec->limiter)->needs_rlimits)
        limit_group_entered(template->limit_group, pid);
    reaper_start(&template->reaper, spec->base, pid, on_ended, template);
    template->on_socket = watch(template, spec->base, template->socket, EV_READ, on_socket, NULL);
    template->on_output =
        watch(template, spec->base, template->output, EV_READ | EV_PERSIST, on_output, NULL);
    template->deadline = watch(template, spec->base, -1, 0, on_deadline, &START_TIMEOUT);
    template->ready = spec->ready;
    template->gone = spec->gone;
    template->arg = spec->arg;
    *out = TAKE(template);
    return 0;
}

Template *template_hold(Template *template) {
    if (template)
        template->holds++;
    return template;
}

void template_release(Template *template) {
    if (!template || --template->holds > 0)
        return;
    if (template->ended) {
        template_free(template);
    } else if (template->retired) {
        close_fd(&template->socket);
        event_add(template->deadline, &RETIRE_TIMEOUT);
    }
}

void template_retire(Template *template) {
    /* A template that is still importing has no forks to finish. */
    if (event_pending(template->deadline, EV_TIMEOUT, NULL))
        template_kill(template);
    event_free(TAKE(template->on_socket));
    template->retired = true;
    template_release(template_hold(template));
}
