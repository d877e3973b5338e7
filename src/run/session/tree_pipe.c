#include "run/session/tree_pipe.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/loop/timer.h"
#include "run/session/helper_order.h"

#define UNSENT_MAX MIB

struct TreePipe {
    const TreePipeHandler *handler;
    void *arg;
    int socket, order, complaint;
    struct event *readable, *writable;
    Reaper helper;
    int status;
    Buf unsent;
    json_t *last_order; /* once the records have ended */
    bool was_full, read_ended;
};

void tree_pipe_free(TreePipe *pipe) {
    if (!pipe)
        return;
    reaper_signal(&pipe->helper, SIGKILL);
    if (pipe->helper.pid)
        reaper_collect(&pipe->helper);
    event_drop(&pipe->readable);
    event_drop(&pipe->writable);
    close_fd(&pipe->socket);
    close_fd(&pipe->order);
    close_fd(&pipe->complaint);
    buf_clear(&pipe->unsent);
    json_decref(pipe->last_order);
    free(pipe);
}
DEFINE_CLEANUP(TreePipe, tree_pipe_free)

static void end_if_over(TreePipe *pipe) {
    Error why = {WIFEXITED(pipe->status) ? WEXITSTATUS(pipe->status) : EIO};
    if (pipe->helper.pid || !pipe->read_ended)
        return;
    if (pread(pipe->complaint, why.message, sizeof why.message - 1, 0) <= 0 && why.code)
        error_set(&why, EIO, SNAPSHOT_HELPER " ended early");
    why.kind = why.code == EDQUOT ? ERROR_DENIED : ERROR_PLAIN;
    pipe->handler->ended(pipe->arg, why.code ? &why : NULL);
}

static void on_exited(void *arg) {
    TreePipe *pipe = arg;
    pipe->status = reaper_collect(&pipe->helper);
    end_if_over(pipe);
}

static void on_readable(evutil_socket_t fd, short what, void *arg) {
    static char chunk[64 * KIB];
    TreePipe *pipe = arg;
    ssize_t got = recv(fd, chunk, sizeof chunk, MSG_DONTWAIT);
    if (got > 0 && pipe->handler->data)
        pipe->handler->data(pipe->arg, chunk, (size_t)got);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    pipe->read_ended = true;
    event_del(pipe->readable);
    end_if_over(pipe);
}

static int write_order(const TreePipe *pipe, const json_t *order, Error *error) {
    cleanup_buf Buf text = {0};
    json_append(&text, order, 0);
    /* The program may be reading the first, so the second goes on a line after it. */
    buf_add_text(&text, "\n");
    struct stat status;
    return fstat(pipe->order, &status) == 0 && pwrite(pipe->order, buf_data(&text), buf_size(&text),
                                                      status.st_size) == (ssize_t)buf_size(&text)
               ? 0
               : fail_errno(error, "cannot write an order");
}

/* A program that reads no more says why as it exits. */
static void on_writable(evutil_socket_t fd, short what, void *arg) {
    TreePipe *pipe = arg;
    ssize_t sent =
        send(fd, buf_data(&pipe->unsent), buf_size(&pipe->unsent), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        return;
    buf_drain(&pipe->unsent, (size_t)MAX(sent, 0));
    if (buf_size(&pipe->unsent) > 0) {
        event_add(pipe->writable, NULL);
    } else if (pipe->last_order) {
        /* Only now: by this line the program tells the end of the records from our death. If it
         * cannot be written, the program keeps nothing and says so. */
        write_order(pipe, pipe->last_order, &(Error){0});
        shutdown(fd, SHUT_WR);
    } else if (pipe->was_full) {
        pipe->was_full = false;
        pipe->handler->drained(pipe->arg);
    }
}

int tree_pipe_start(struct event_base *base, const json_t *order, const TreePipeHandler *handler,
                    void *arg, TreePipe **out, Error *error) {
    cleanup_free char *program = NULL;
    int ends[2];
    TRY(helper_path(SNAPSHOT_HELPER, &program, error));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket");
    cleanup_close int theirs = ends[1];
    cleanup(tree_pipe_free_p) TreePipe *pipe = NEW(TreePipe);
    *pipe = (TreePipe){handler, arg, ends[0], memory_file("order", "", 0, error),
                       memory_file("complaint", "", 0, error)};
    TRY(MIN(pipe->order, pipe->complaint));
    TRY(write_order(pipe, order, error));
    pid_t pid = spawn(
        &(Spawn){(const char *[]){program, PIPED_ORDER_OPTION, NULL}, (const char *const *)environ,
                 (const int[]){theirs, -1, pipe->complaint, [PIPED_ORDER_FD] = pipe->order},
                 PIPED_ORDER_FD + 1, .new_session = true},
        error);
    TRY(pid);
    reaper_start(&pipe->helper, base, pid, on_exited, pipe);
    pipe->readable = xevent_new(base, pipe->socket, EV_READ | EV_PERSIST, on_readable, pipe);
    pipe->writable = xevent_new(base, pipe->socket, EV_WRITE, on_writable, pipe);
    event_add(pipe->readable, NULL);
    *out = TAKE(pipe);
    return 0;
}

bool tree_pipe_write(TreePipe *pipe, const void *data, size_t size) {
    buf_add(&pipe->unsent, data, size);
    event_add(pipe->writable, NULL);
    pipe->was_full |= buf_size(&pipe->unsent) > UNSENT_MAX;
    return !pipe->was_full;
}

void tree_pipe_finish(TreePipe *pipe, json_t *order) {
    pipe->last_order = json_incref(order);
    event_add(pipe->writable, NULL);
}

void tree_pipe_pause(TreePipe *pipe, bool paused) {
    if (paused)
        event_del(pipe->readable);
    else if (!pipe->read_ended)
        event_add(pipe->readable, NULL);
}
