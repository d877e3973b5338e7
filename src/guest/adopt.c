#include "guest/adopt.h"

#include "base/io.h"
#include "guest/setup.h"
#include "wire/fork.h"

static int fork_socket = -1;

void adopt_expect(int socket) {
    fork_socket = socket;
    setup_expect_fork();
}

/* No code has run yet, so the sender is ours and the wait is short; the engine times it. */
static pid_t receive_report(int socket, int *listener, Error *error) {
    ForkReport report;
    size_t count = 1;
    ssize_t got = receive_with_fds(socket, &report, sizeof report, listener, &count);
    /* If the peer closed with data unread, the kernel reports ECONNRESET once, before the packets
     * that the peer had sent. */
    if (got == -ECONNRESET)
        got = receive_with_fds(socket, &report, sizeof report, listener, &count);
    if (got != sizeof report)
        return fail(error, EPIPE, "the template has gone");
    *error = report.error;
    return report.error.code ? -report.error.code : report.pid;
}

pid_t adopt_fork(const Command *command, const int fds[static MUX_LANES], Error *error) {
    cleanup_close int socket = take_fd(&fork_socket), listener = -1;
    if (socket < 0 || !(command->flags & COMMAND_ADOPT) || fds[LANE_CONTROL] < 0)
        return fail(error, EPERM, "this sandbox runs one fork of its template and nothing else");

    cleanup_buf Buf settings = {0};
    put_setup(&settings, setup_applied());
    put_string(&settings, command->cwd);
    cleanup_close int file =
        memory_file("settings", buf_data(&settings), buf_size(&settings), error);
    TRY(file);
    /* If this fails because there is no fork, the report read next says why. */
    send_with_fds(socket, "", 1, (int[]){file, fds[0], fds[1], fds[2], fds[3]}, 1 + MUX_LANES);
    pid_t pid = receive_report(socket, &listener, error);
    setup_listen(take_fd(&listener));
    return pid;
}
