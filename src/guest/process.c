/* A stream ends when its process does, even if descendants still hold the pipes. The pipes stay
 * open after that and what comes from them is thrown away, so that a server left in the background
 * does not die of SIGPIPE. */
#include "guest/process.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "guest/adopt.h"
#include "guest/affinity.h"
#include "guest/core/loop.h"
#include "guest/exec.h"
#include "guest/interrupt.h"
#include "guest/setup.h"
#include "guest/tracing.h"
#include "guest/vm.h"
#include "wire/places.h"

/* More than a pipe can hold, so that a descendant which never stops writing cannot keep us. */
#define DRAIN_MAX (MIB + MUX_DATA_MAX)

typedef struct Child Child;

typedef struct Lane {
    Child *process;
    unsigned number;
    Watch watch;
    Buf pending; /* for the process, which has not read it yet */
    bool ending; /* and no more will come */
    int writer;  /* of a renewed lane, so that it does not end before the process has opened it */
} Lane;

struct Child {
    LIST_ENTRY(Child) link;
    Stream *stream; /* NULL once closed */
    pid_t pid;      /* 0 once ended */
    unsigned flags;
    Exit exit;
    Account account;
    LimitCounts at_start;
    Census before_call;
    char *folder; /* of an interpreter's own files */
    Alarm deadline;
    bool frozen; /* by its deadline */
    Lane lanes[MUX_LANES];
};

static LIST_HEAD(, Child) processes;
static Watch child_signals;

static void close_lane(Lane *lane) {
    watch_stop(&lane->watch);
    close_fd(&lane->writer);
    buf_clear(&lane->pending);
}

static void let_go_of_stream(Child *process) {
    process->stream = NULL;
    close_lane(&process->lanes[LANE_STDIN]);
    close_lane(&process->lanes[LANE_CONTROL]);
}

/* Brings everything into line with the state. May free the process. */
static void settle(Child *process) {
    /* Room means that no output is still queued, which the note would overtake. */
    bool room = !process->stream || stream_room(process->stream) > 0;
    if (process->stream && !process->pid && room) {
        cleanup_buf Buf note = {0};
        put_exit(&note, &process->exit);
        stream_note(process->stream, NOTE_EXITED, &note);
        stream_close(process->stream, NULL);
        let_go_of_stream(process);
    }
    bool backlog = false, open = false;
    for (Lane *lane = process->lanes; lane < process->lanes + MUX_LANES; lane++) {
        bool pending = buf_size(&lane->pending) > 0;
        lane->watch.events = (pending ? POLLOUT : 0) | (room && lane->number > 0 ? POLLIN : 0);
        backlog |= pending;
        open |= lane->watch.active;
    }
    if (process->stream) {
        stream_pause(process->stream, backlog);
    } else if (!process->pid && !open) {
        LIST_REMOVE(process, link);
        census_clear(&process->before_call);
        account_clear(&process->account);
        free(process->folder);
        free(process);
    }
}

static void write_pending(Lane *lane) {
    size_t size = buf_size(&lane->pending);
    ssize_t wrote = size > 0 ? write(lane->watch.fd, buf_data(&lane->pending), size) : 0;
    /* Input that nobody will read is dropped. */
    if (wrote >= 0 || errno != EAGAIN)
        buf_drain(&lane->pending, wrote < 0 ? size : (size_t)wrote);
    if (buf_size(&lane->pending) > 0 || !lane->ending)
        return;
    if (lane->number == LANE_CONTROL)
        shutdown(lane->watch.fd, SHUT_WR);
    else
        close_lane(lane);
}

/* Returns how much was read into `chunk`, which holds MUX_DATA_MAX bytes. */
static size_t read_lane(Lane *lane, char *chunk) {
    ssize_t got = lane->watch.active ? read(lane->watch.fd, chunk, MUX_DATA_MAX) : 0;
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_lane(lane);
    return (size_t)MAX(got, 0);
}

static size_t forward(Lane *lane) {
    static char chunk[MUX_DATA_MAX];
    size_t got = read_lane(lane, chunk);
    if (lane->process->stream)
        stream_write(lane->process->stream, lane->number, chunk, got);
    return got;
}

static void drain(Lane *lane) {
    for (size_t total = 0, got; total < DRAIN_MAX && (got = forward(lane)) > 0;)
        total += got;
}

static void drain_output(Child *process) {
    drain(&process->lanes[LANE_STDOUT]);
    drain(&process->lanes[LANE_STDERR]);
}

static void on_old_pipe_ready(void *arg, short events) {
    static char chunk[MUX_DATA_MAX];
    Watch *watch = arg;
    ssize_t got = read(watch->fd, chunk, sizeof chunk);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        watch_stop(watch);
        free(watch);
    }
}

/* On failure there is no FIFO at `path`, and the interpreter keeps the pipe that it has. */
static void renew_lane(Lane *lane, const char *path) {
    const int flags = O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC;
    unlink(path);
    if (!lane->watch.active || mkfifo(path, 0600) < 0)
        return;
    cleanup_close int reader = open(path, O_RDONLY | flags);
    cleanup_close int writer = open(path, O_WRONLY | flags);
    cleanup_close int old = fcntl(lane->watch.fd, F_DUPFD_CLOEXEC, 0);
    struct stat status;
    if (reader < 0 || writer < 0 || old < 0 || fstat(reader, &status) < 0 ||
        !S_ISFIFO(status.st_mode)) {
        unlink(path);
        return;
    }
    account_take(&lane->process->account, reader, "");
    Watch *discarding = NEW(Watch);
    watch_start(discarding, take_fd(&old), POLLIN, on_old_pipe_ready, discarding);
    close_fd(&lane->watch.fd);
    close_fd(&lane->writer);
    lane->watch.fd = take_fd(&reader);
    lane->writer = take_fd(&writer);
}

/* An interpreter that leaves the file `renew` in its folder before its last answer gets the FIFOs
 * `1` and `2` there for its next call's output. Background processes keep the old pipes. */
static void renew_output(Child *process) {
    cleanup_free char *asked = path_join(process->folder, "renew");
    if (unlink(asked) < 0)
        return;
    drain_output(process);
    for (unsigned number = LANE_STDOUT; number <= LANE_STDERR; number++) {
        cleanup_free char *path = xasprintf("%s/%u", process->folder, number);
        renew_lane(&process->lanes[number], path);
    }
}

static void forward_control(Lane *lane) {
    static char chunk[MUX_DATA_MAX];
    size_t got = read_lane(lane, chunk);
    drain_output(lane->process);
    if (lane->process->folder && lane->process->pid)
        renew_output(lane->process);
    stream_write(lane->process->stream, LANE_CONTROL, chunk, got);
}

static void on_lane_ready(void *arg, short events) {
    Lane *lane = arg;
    bool wants_output = (lane->watch.events & POLLIN) && (events & ~POLLOUT);
    if (buf_size(&lane->pending) > 0)
        write_pending(lane);
    /* Two pipes keep no order, but an error usually follows what was printed. */
    if (wants_output && lane->number == LANE_STDERR)
        forward(&lane->process->lanes[LANE_STDOUT]);
    if (wants_output && lane->number == LANE_CONTROL)
        forward_control(lane);
    else if (wants_output)
        forward(lane);
    settle(lane->process);
}

static void take_input(Child *process, unsigned number, const void *data, size_t size) {
    Lane *lane = &process->lanes[number];
    if (!lane->watch.active || (number != LANE_STDIN && number != LANE_CONTROL))
        return;
    buf_add(&lane->pending, data, size);
    lane->ending |= size == 0;
    write_pending(lane);
    settle(process);
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    affinity_watch();
    take_input(arg, lane, data, size);
}

static void on_eof(void *arg, unsigned lane) {
    take_input(arg, lane, NULL, 0);
}

static void kill_at_deadline(void *arg) {
    kill(-((Child *)arg)->pid, SIGKILL);
}

static void set_frozen(Child *process, bool frozen) {
    process->frozen = frozen;
    kill(process->pid, frozen ? SIGSTOP : SIGCONT);
    signal_newcomers(&process->before_call, process->pid, frozen ? SIGSTOP : SIGCONT);
}

static void freeze_at_deadline(void *arg) {
    set_frozen(arg, true);
}

static void set_deadline(Child *process, Reader *payload) {
    uint64_t delay_ms = get_u64(payload);
    bool freezes = get_u8(payload);
    alarm_stop(&process->deadline);
    if (process->pid && process->frozen)
        set_frozen(process, false);
    if (process->pid && delay_ms > 0)
        alarm_set(&process->deadline, (double)delay_ms,
                  freezes ? freeze_at_deadline : kill_at_deadline, process);
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Child *process = arg;
    if (kind == NOTE_SIGNAL) {
        int signal = get_u8(payload);
        bool group = get_u8(payload);
        if (process->pid)
            kill(group ? -process->pid : process->pid, signal);
        /* A shell on a terminal puts each job in a group of its own. */
        if (process->pid && group && signal == SIGKILL)
            signal_newcomers(&(Census){0}, process->pid, signal);
    } else if (kind == NOTE_CALL) {
        free(process->folder);
        process->folder = get_string(payload, PATH_MAX);
        census_take(&process->before_call);
        setup_report_anew();
    } else if (kind == NOTE_INTERRUPT) {
        int signal = get_u8(payload);
        if (process->pid)
            signal_newcomers(&process->before_call, process->pid, signal);
    } else if (kind == NOTE_DEADLINE) {
        set_deadline(process, payload);
    } else if (kind == NOTE_RESIZE) {
        struct winsize size = {.ws_row = get_u16(payload)};
        size.ws_col = get_u16(payload);
        ioctl(process->lanes[LANE_STDOUT].watch.fd, TIOCSWINSZ, &size);
    }
    return reader_done(payload);
}

static void on_writable(void *arg) {
    settle(arg);
}

static void on_closed(void *arg, const Error *why) {
    Child *process = arg;
    if (process->pid)
        kill(-process->pid, SIGKILL);
    let_go_of_stream(process);
    settle(process);
}

/* A disk's filesystem refuses a write whose pages do not all fit, and so keeps a little space. */
static bool has_no_room(const struct statfs *space) {
    uint64_t slack = space->f_type == TMPFS_MAGIC
                         ? 0
                         : MIN(2 * MIB / (uint64_t)MAX(space->f_bsize, 1), space->f_blocks / 8);
    return space->f_bavail <= slack || (space->f_files > 0 && space->f_ffree == 0);
}

/* In a container each folder is a filesystem of its own. One that a mount hides does not count. */
static bool scratch_is_full(void) {
    static const char *const folders[] = {SANDBOX_SCRATCH_DIRS};
    struct statfs ours, space;
    for (size_t i = 0; i < COUNT(folders) && statfs(SANDBOX_RUN, &ours) == 0; i++)
        if (statfs(folders[i], &space) == 0 && space.f_blocks == ours.f_blocks &&
            has_no_room(&space))
            return true;
    return false;
}

/* Even an empty file costs the kernel an inode and a name. */
#define MEMORY_PER_FILE KIB

static uint32_t memory_in_files_mb(void) {
    struct statfs space;
    if (statfs(SANDBOX_RUN, &space) < 0 || space.f_type != TMPFS_MAGIC)
        return 0;
    uint64_t bytes = (space.f_blocks - space.f_bfree) * (uint64_t)space.f_bsize;
    return (uint32_t)((bytes + (space.f_files - space.f_ffree) * MEMORY_PER_FILE) / MIB);
}

static void reap(int options);

static void on_ended(Child *process, int status) {
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    process->pid = 0;
    close_fd(&process->lanes[LANE_STDOUT].writer);
    close_fd(&process->lanes[LANE_STDERR].writer);
    alarm_stop(&process->deadline);
    process->exit = (Exit){.code = signal ? 128 + signal : WEXITSTATUS(status), .signal = signal};
    process->exit.disk_full = status != 0 && scratch_is_full();
    process->exit.files_mb = status != 0 ? memory_in_files_mb() : 0;
    LimitCounts now = vm_limit_counts();
    process->exit.memory_killed = now.memory_kills > process->at_start.memory_kills;
    process->exit.fork_refused = now.refused_forks > process->at_start.refused_forks;
    if ((process->flags & COMMAND_LAST) && kill(-1, SIGKILL) == 0)
        reap(0);
    drain_output(process);
    drain(&process->lanes[LANE_CONTROL]);
    settle(process);
}

static void reap(int options) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, options | __WALL)) > 0;) {
        if (tracing_release(pid, status))
            continue;
        Child *process;
        LIST_FOREACH (process, &processes, link)
            if (process->pid == pid) {
                on_ended(process, status);
                break;
            }
    }
}

static void on_child_signal(void *arg, short events) {
    struct signalfd_siginfo info;
    if (read(child_signals.fd, &info, sizeof info) > 0)
        reap(WNOHANG);
}

int process_start_reaping(Error *error) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    cleanup_close int fd = signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0 || sigprocmask(SIG_SETMASK, &child, NULL) < 0)
        return fail_errno(error, "cannot watch for ended processes");
    watch_start(&child_signals, take_fd(&fd), POLLIN, on_child_signal, NULL);
    return 0;
}

/* The two ends of each lane. */
typedef struct Ends {
    int ours[MUX_LANES], theirs[MUX_LANES];
} Ends;

static void ends_close(Ends *ends) {
    for (size_t i = 0; i < MUX_LANES; i++) {
        close_fd(&ends->ours[i]);
        close_fd(&ends->theirs[i]);
    }
}

static int kept_pipes[2] = {-1, -1};

void process_keep_pipes(const int pipes[static 2]) {
    memcpy(kept_pipes, pipes, sizeof kept_pipes);
}

static int open_pipes(Ends *ends, unsigned flags) {
    for (int i = LANE_STDIN, pair[2]; i <= LANE_STDERR; i++) {
        if (i < LANE_STDERR && (flags & COMMAND_OWN_INPUT << i)) {
            errno = EBADF;
            TRY(ends->theirs[i] = take_fd(&kept_pipes[i]));
            continue;
        }
        TRY(pipe2(pair, O_CLOEXEC));
        ends->ours[i] = pair[i == LANE_STDIN];
        ends->theirs[i] = pair[i != LANE_STDIN];
    }
    return 0;
}

static int open_terminal(Ends *ends, const Command *command) {
    struct winsize size = {.ws_row = command->rows, .ws_col = command->columns};
    int master = ends->ours[LANE_STDOUT] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    char name[32];
    if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0 ||
        ioctl(master, TIOCSWINSZ, &size) < 0)
        return -1;
    TRY(ends->ours[LANE_STDIN] = fcntl(master, F_DUPFD_CLOEXEC, 0));
    for (int i = LANE_STDIN; i <= LANE_STDERR; i++)
        TRY(ends->theirs[i] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC));
    return 0;
}

static int open_ends(Ends *ends, const Command *command) {
    TRY(command->flags & COMMAND_TERMINAL ? open_terminal(ends, command)
                                          : open_pipes(ends, command->flags));
    if (command->flags & COMMAND_CONTROL) {
        int pair[2];
        TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
        ends->ours[LANE_CONTROL] = pair[0];
        ends->theirs[LANE_CONTROL] = pair[1];
    }
    for (size_t i = 0; i < MUX_LANES; i++)
        if (ends->ours[i] >= 0)
            TRY(fcntl(ends->ours[i], F_SETFL, O_NONBLOCK));
    return 0;
}

static pid_t start(const Command *command, const Account *account, const int fds[static MUX_LANES],
                   Error *error) {
    affinity_renew(setup_applied()->cpus);
    affinity_watch();
    if (!setup_expects_fork())
        return exec_command(command, account, fds, error);
    /* A fork runs no code before it has been sent some, which goes through us. */
    pid_t pid = adopt_fork(command, fds, error);
    if (pid > 0)
        affinity_apply(pid);
    return pid;
}

int process_serve(Stream *stream, Reader *request, Error *error) {
    static const StreamHandler handler = {on_data, on_eof, on_note, on_writable, on_closed};
    cleanup(command_clear) Command command = {0};
    get_command(request, &command);
    if (!reader_done(request))
        return fail(error, EPROTO, "the command is malformed");
    setup_report_anew();
    cleanup_account Account account = {0};
    TRY(account_find(command.user, &account, error));
    account_add_to_env(&account, &command.env);
    cleanup(ends_close) Ends ends = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    if (open_ends(&ends, &command) < 0)
        return fail(error, EIO, "cannot make pipes or a terminal: %s", strerror(errno));
    LimitCounts at_start = vm_limit_counts();
    pid_t pid = start(&command, &account, ends.theirs, error);
    TRY(pid);

    Child *process = NEW(Child);
    *process = (Child){.stream = stream, .pid = pid, .flags = command.flags};
    process->at_start = at_start;
    process->account = account;
    account = (Account){0};
    LIST_INSERT_HEAD(&processes, process, link);
    for (unsigned i = 0; i < MUX_LANES; i++) {
        Lane *lane = &process->lanes[i];
        *lane = (Lane){.process = process, .number = i, .watch.fd = -1, .writer = -1};
        if (ends.ours[i] >= 0)
            watch_start(&lane->watch, take_fd(&ends.ours[i]), 0, on_lane_ready, lane);
    }
    stream_attach(stream, &handler, process);
    cleanup_buf Buf note = {0};
    put_u32(&note, (uint32_t)pid);
    stream_note(stream, NOTE_STARTED, &note);
    settle(process);
    return 0;
}
