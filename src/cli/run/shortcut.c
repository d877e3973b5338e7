#include "cli/run/shortcut.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/loop/timer.h"

#define PIPE_SIZE (512 * KIB)

typedef struct Flow {
    Shortcut *shortcut;
    int ours; /* our end of the code's pipe */
    int from, to;
    struct event *readable, *writable;
} Flow;

struct Shortcut {
    int theirs[2];
    Flow flows[2];
    void (*broken)(void *arg, int code);
    void *arg;
};

static void flow_stop(Flow *flow) {
    event_drop(&flow->readable);
    event_drop(&flow->writable);
    close_fd(&flow->ours);
}

/* Returns how much moved, or -EAGAIN. Anything else has stopped the flow. */
static ssize_t flow_move(Flow *flow) {
    ssize_t moved = splice(flow->from, NULL, flow->to, NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    int code = moved < 0 ? errno : 0;
    if (moved > 0 || code == EAGAIN || code == EINTR)
        return moved > 0 ? moved : -EAGAIN;
    flow_stop(flow);
    if (code && flow->to == STDOUT_FILENO)
        flow->shortcut->broken(flow->shortcut->arg, code);
    return 0;
}

/* EAGAIN does not say which side held it up, but it was not the one that woke us. */
static void on_ready(evutil_socket_t fd, short what, void *arg) {
    Flow *flow = arg;
    ssize_t moved = flow_move(flow);
    if (moved != 0)
        event_add(moved < 0 && what == EV_READ ? flow->writable : flow->readable, NULL);
}

static void flow_open(Shortcut *shortcut, struct event_base *base, int fd) {
    Flow *flow = &shortcut->flows[fd];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    /* The code, under another uid, may reopen its end as /dev/stdout. */
    fchmod(ends[0], 0666);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    shortcut->theirs[fd] = ends[fd];
    *flow = fd == STDIN_FILENO ? (Flow){shortcut, ends[1], fd, ends[1]}
                               : (Flow){shortcut, ends[0], ends[0], fd};
    flow->readable = xevent_new(base, flow->from, EV_READ, on_ready, flow);
    flow->writable = xevent_new(base, flow->to, EV_WRITE, on_ready, flow);
}

static bool is_pipe(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* If stdout and stderr go to the same place, only the channel keeps them in order. */
static bool output_stands_alone(void) {
    struct stat out, err;
    if (fstat(STDOUT_FILENO, &out) < 0 || fstat(STDERR_FILENO, &err) < 0)
        return false;
    if (S_ISCHR(out.st_mode) && out.st_rdev == makedev(1, 3))
        return !(fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND); /* /dev/null */
    return S_ISFIFO(out.st_mode) && (out.st_dev != err.st_dev || out.st_ino != err.st_ino);
}

Shortcut *shortcut_new(struct event_base *base, bool input, bool output,
                       void (*broken)(void *arg, int code), void *arg) {
    input = input && is_pipe(STDIN_FILENO);
    output = output && output_stands_alone();
    if (!input && !output)
        return NULL;
    Shortcut *shortcut = NEW(Shortcut);
    *shortcut = (Shortcut){{-1, -1}, {{.ours = -1}, {.ours = -1}}, broken, arg};
    if (input)
        flow_open(shortcut, base, STDIN_FILENO);
    if (output)
        flow_open(shortcut, base, STDOUT_FILENO);
    if (shortcut->flows[STDOUT_FILENO].readable)
        event_add(shortcut->flows[STDOUT_FILENO].readable, NULL);
    return shortcut;
}

const int *shortcut_pipes(const Shortcut *shortcut) {
    return shortcut->theirs;
}

bool shortcut_start_input(Shortcut *shortcut) {
    if (!shortcut || shortcut->theirs[STDIN_FILENO] < 0)
        return false;
    if (shortcut->flows[STDIN_FILENO].readable)
        event_add(shortcut->flows[STDIN_FILENO].readable, NULL);
    return true;
}

static void flow_drain(Flow *flow, bool finish) {
    int left = 0;
    if (flow->ours < 0 || ioctl(flow->ours, FIONREAD, &left) < 0)
        return;
    for (ssize_t moved; left > 0 && (moved = flow_move(flow)) != 0 && (moved > 0 || finish);) {
        struct pollfd sides[] = {{.fd = flow->from, .events = POLLIN}, {flow->to, POLLOUT}};
        if (moved > 0)
            left -= (int)moved;
        else if (poll(&sides[0], 1, 0) == 1)
            poll(&sides[1], 1, -1);
        else
            break; /* The dying code has read its own output. */
    }
}

void shortcut_free(Shortcut *shortcut, bool finish) {
    if (!shortcut)
        return;
    flow_stop(&shortcut->flows[STDIN_FILENO]);
    flow_drain(&shortcut->flows[STDOUT_FILENO], finish);
    flow_stop(&shortcut->flows[STDOUT_FILENO]);
    close_fd(&shortcut->theirs[STDIN_FILENO]);
    close_fd(&shortcut->theirs[STDOUT_FILENO]);
    free(shortcut);
}
