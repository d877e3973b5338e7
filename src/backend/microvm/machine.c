/* The guest is asked things only before any code has run in it. Even so, its answers are bounded
 * and any text in them is escaped. */
#include "backend/microvm/machine.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"

#define ANSWER_MAX 1024

static volatile pid_t running;

void machine_kill(void) {
    if (running > 0)
        kill(running, SIGKILL);
}

/* The id is forgotten before it is reaped, so that a later process with the same id is never
 * signalled. */
void machine_await_end(void) {
    pid_t pid = running;
    siginfo_t info;
    if (pid <= 0)
        return;
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT | __WALL));
    running = 0;
    waitpid(pid, NULL, __WALL);
}

void machine_stop(Machine *machine) {
    machine_kill();
    machine_await_end();
    close_fd(&machine->boot);
    close_fd(&machine->control);
    close_fd(&machine->log);
    close_fd(&machine->saved[0]);
    close_fd(&machine->saved[1]);
}

static int connect_pair(int *ours, int *theirs, unsigned patience_s, Error *error) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make a socket for the monitor");
    *ours = pair[0];
    *theirs = pair[1];
    if (setsockopt(*ours, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = patience_s},
                   sizeof(struct timeval)) < 0)
        return fail_errno(error, "cannot bound the wait for the monitor");
    return 0;
}

/* Nobody empties the log, so it does not block: when it is full, the rest is lost. */
static int start_jail(Machine *machine, JailSpec *spec, unsigned patience_s, Error *error) {
    cleanup_close int boot = -1, control = -1, log = -1, unused = -1, channel = -1;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot make a pipe");
    machine->log = ends[0];
    spec->log = log = ends[1];
    TRY(connect_pair(&machine->boot, &boot, patience_s, error));
    if (!spec->layout || spec->monitor.snapshot >= 0)
        TRY(connect_pair(&machine->control, &control, patience_s, error));
    if (spec->monitor.channel < 0) {
        TRY(connect_pair(&unused, &channel, patience_s, error));
        spec->monitor.channel = channel;
    }
    spec->monitor.boot = boot;
    spec->monitor.control = control;
    spec->monitor.share = spec->monitor.disk = -1;
    for (size_t i = 0; i < COUNT(machine->saved); i++) {
        if (!spec->layout && spec->monitor.monitor->takes_paths)
            TRY(machine->saved[i] = memory_file("saved", "", 0, error));
        spec->monitor.saved[i] = machine->saved[i];
    }

    sigset_t term, before;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, &before);
    int result = jail_start(spec, &machine->root, error);
    running = machine->root;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

/* For when the monitor has gone or fallen silent. */
static int explain(const Machine *machine, int code, Error *error) {
    char log[400] = {0};
    ssize_t size = read(machine->log, log, sizeof log - 1);
    if (size > 0 && log[size - 1] == '\n')
        log[size - 1] = '\0';
    cleanup_free char *said = text_escape(log);
    if (code == EAGAIN)
        return fail(error, ETIMEDOUT, "the guest did not answer in time");
    return fail(error, EIO, "the machine stopped as it started%s%s", said[0] ? ": " : "", said);
}

static int ask(const Machine *machine, const Buf *packet, Error *error) {
    cleanup_buf Buf answer = {0};
    int result = packet_send(machine->boot, packet);
    if (result == 0)
        result = packet_receive(machine->boot, ANSWER_MAX, &answer);
    if (result < 0)
        return explain(machine, -result, error);
    if (buf_size(&answer) == 0)
        return 0;
    Reader reader = reader_of(buf_data(&answer), buf_size(&answer));
    int code = get_u8(&reader);
    cleanup_free char *message = get_string(&reader, ANSWER_MAX);
    cleanup_free char *escaped = text_escape(message);
    return fail(error, code, "%s", escaped);
}

int machine_start(Machine *machine, JailSpec spec, unsigned patience_s, Error *error) {
    *machine = MACHINE_NONE;
    TRY(start_jail(machine, &spec, patience_s, error));
    if (spec.monitor.snapshot >= 0 &&
        spec.monitor.monitor->restore(machine->control, spec.monitor.snapshot, error) < 0)
        return explain(machine, error->code, error);
    return ask(machine, &(Buf){0}, error);
}

int machine_boot(Machine *machine, Boot *boot, Error *error) {
    random_bytes(boot->entropy, sizeof boot->entropy);
    boot->unix_ns = (uint64_t)(clock_unix() * 1e9);
    cleanup_buf Buf packet = {0};
    put_boot(&packet, boot);
    TRY(ask(machine, &packet, error));
    close_fd(&machine->boot);
    close_fd(&machine->control);
    return 0;
}
