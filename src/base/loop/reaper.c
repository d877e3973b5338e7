#include "base/loop/reaper.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/child.h"

static const struct timeval POLL_INTERVAL = {.tv_usec = 10000};

static void on_event(evutil_socket_t fd, short what, void *arg) {
    Reaper *reaper = arg;
    siginfo_t info = {0};
    if (fd >= 0 || waitid(P_PID, (id_t)reaper->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
        info.si_pid != 0)
        reaper->ended(reaper->arg);
}

void reaper_start(Reaper *reaper, struct event_base *base, pid_t pid, void (*ended)(void *arg),
                  void *arg) {
    int handle = process_handle(pid);
    *reaper = (Reaper){.pid = pid, .ended = ended, .arg = arg};
    reaper->event =
        event_new(base, MAX(handle, -1), handle < 0 ? EV_PERSIST : EV_READ, on_event, reaper);
    if (!reaper->event || event_add(reaper->event, handle < 0 ? &POLL_INTERVAL : NULL) < 0)
        abort();
}

int reaper_collect(Reaper *reaper) {
    int status = 0, handle = event_get_fd(reaper->event);
    TEMP_FAILURE_RETRY(waitpid(reaper->pid, &status, 0));
    event_free(reaper->event);
    close_fd(&handle);
    *reaper = (Reaper){0};
    return status;
}

void reaper_signal(const Reaper *reaper, int signal) {
    if (reaper->pid <= 0)
        return;
    kill(reaper->pid, signal);
    /* A process that has been stopped handles no signal until it runs again. */
    if (signal != SIGKILL && signal != SIGCONT)
        kill(reaper->pid, SIGCONT);
}
