/* Calls to the server block, so each direction has a process: this one shows the output, a child
 * sends the input, and another child cleans up if this one is killed. */
#include "cli/sandbox/attach.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/alloc.h"
#include "cli/sandbox/events.h"

#define DETACH_KEY ('\x1d')
#define INPUT_PIECE MIB

typedef struct Attachment {
    const char *id;
    char *process;
    bool owns, raw;
    struct termios cooked;
    pid_t children[2];
} Attachment;

json_t *terminal_size(void) {
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{si si}", "rows", size.ws_row ?: 24, "columns", size.ws_col ?: 80);
}

static int call_process(const Attachment *attachment, const char *rest, RemoteCall call) {
    cleanup_free char *path = remote_process_path(attachment->id, attachment->process, rest);
    call.path = path;
    return remote_ask(&call, NULL, &(Error){0});
}

static void restore_terminal(const Attachment *attachment) {
    if (attachment->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &attachment->cooked);
}

static void on_resized(int signal) {
}

static void on_detached(int signal) {
    _exit(0);
}

static void send_size(const Attachment *attachment) {
    cleanup_json json_t *size = terminal_size();
    if (attachment->raw)
        call_process(attachment, "/resize", (RemoteCall){"POST", .json = size});
}

/* The end of our input is passed on only to a process of our own. */
static void send_input(const Attachment *attachment) {
    sigset_t resizes, waiting;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigemptyset(&resizes);
    sigaddset(&resizes, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resizes, &waiting);
    signal(SIGWINCH, on_resized);
    send_size(attachment);
    for (ssize_t got = 1; got > 0;) {
        cleanup_buf Buf piece = {0};
        if (ppoll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, NULL, &waiting) < 0) {
            send_size(attachment);
            continue;
        }
        got = read(STDIN_FILENO, buf_reserve(&piece, INPUT_PIECE), INPUT_PIECE);
        buf_commit(&piece, (size_t)MAX(got, 0));
        if (attachment->raw && !attachment->owns && got == 1 && buf_data(&piece)[0] == DETACH_KEY) {
            restore_terminal(attachment);
            kill(getppid(), SIGUSR1);
            return;
        }
        if (call_process(attachment, got <= 0 && attachment->owns ? "/input?close=true" : "/input",
                         (RemoteCall){"POST", .bytes = &piece}) < 0)
            return;
    }
}

static void outlive_parent(const Attachment *attachment, pid_t parent) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGUSR2);
    while (getppid() == parent)
        sigwaitinfo(&all, NULL);
    if (attachment->owns)
        call_process(attachment, "", (RemoteCall){"DELETE"});
}

static void on_began(void *arg, const json_t *process) {
    Attachment *attachment = arg;
    if (attachment->process || !json_is_true(json_object_get(process, "running")))
        return;
    attachment->process = xstrdup(json_text_at(process, "id"));
    if (json_is_true(json_object_get(process, "terminal")) &&
        tcgetattr(STDIN_FILENO, &attachment->cooked) == 0) {
        struct termios raw = attachment->cooked;
        cfmakeraw(&raw);
        attachment->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    signal(SIGUSR1, on_detached);
    pid_t parent = getpid();
    for (size_t i = 0; i < COUNT(attachment->children); i++) {
        if ((attachment->children[i] = fork()) != 0)
            continue;
        close_range(STDOUT_FILENO, ~0U, 0);
        if (i == 0)
            outlive_parent(attachment, parent);
        else
            send_input(attachment);
        _exit(0);
    }
}

static int follow(Attachment *attachment, RemoteCall call, Error *error) {
    cleanup(events_clear) Events events = {on_began, attachment};
    call.accept = "text/event-stream";
    call.data = events_take;
    call.arg = &events;
    int result = remote_ask(&call, NULL, error);
    if (result < 0 && attachment->owns && attachment->process)
        call_process(attachment, "", (RemoteCall){"DELETE"});
    for (size_t i = 0; i < COUNT(attachment->children); i++)
        if (attachment->children[i] > 0 && kill(attachment->children[i], SIGKILL) == 0)
            waitpid(attachment->children[i], NULL, 0);
    restore_terminal(attachment);
    free(attachment->process);
    return result < 0 ? result : events_conclude(&events, false, error);
}

int attach_to_new(const char *id, const json_t *body, Error *error) {
    cleanup_free char *path = remote_sandbox_path(id, "/processes", "");
    return follow(&(Attachment){id, .owns = true}, (RemoteCall){"POST", path, body}, error);
}

int attach_to_running(const char *id, const char *process, Error *error) {
    cleanup_free char *path = remote_process_path(id, process, "/output");
    return follow(&(Attachment){id}, (RemoteCall){"GET", path}, error);
}
