/* A loaded machine has no idle CPU to move to, so the host's times are made up here. Everything
 * runs in a PID namespace, as the module moves all the threads that it can name. */
#include "unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/buf.h"
#include "base/clock.h"
#include "guest/affinity.h"
#include "guest/core/loop.h"
#include "limits/cpus.h"

enum { STAYED = 10, MOVED, BROKEN };

static pid_t start_worker(useconds_t rest) {
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        if (rest)
            usleep(rest);
}

/* The CPUs of `busy` are never idle. The others are idle for this share of the time. */
static void write_stat(int fd, const Cpus *busy, double idle) {
    cleanup_buf Buf text = {0};
    Cpus all;
    cpus_of(0, &all);
    buf_add_text(&text, "cpu  0 0 0 0 0\n");
    for (unsigned id = 0; id < CPU_IDS; id++)
        if (cpus_has(&all, id))
            buf_printf(&text, "cpu%u 0 0 0 %.0f 0\n", id,
                       cpus_has(busy, id) ? 0 : idle * clock_ms() / 10);
    if (pwrite(fd, buf_data(&text), buf_size(&text), 0) < 0)
        _exit(BROKEN);
}

static int be_init(double idle, double patience_ms) {
    int stat = memfd_create("stat", MFD_CLOEXEC);
    Cpus first, now;
    affinity_keep_host_stat(stat);
    affinity_renew(1);
    pid_t code = start_worker(1000);
    affinity_apply(code);
    affinity_watch();
    if (cpus_of(code, &first) != 1)
        return BROKEN;
    for (double end = clock_ms() + patience_ms; clock_ms() < end;) {
        write_stat(stat, &first, idle);
        if (loop_turn(&(Error){0}) < 0 || cpus_of(code, &now) != 1)
            return BROKEN;
        if (!CPU_EQUAL_S(sizeof now, now.bits, first.bits))
            return MOVED;
    }
    return STAYED;
}

static int outcome_of(pid_t pid) {
    int status;
    return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : BROKEN;
}

static int run_beside_neighbours(double idle, double patience_ms) {
    pid_t launcher = fork();
    if (launcher != 0)
        return outcome_of(launcher);
    start_worker(0);
    start_worker(0);
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
        _exit(BROKEN);
    pid_t init = fork();
    _exit(init == 0 ? be_init(idle, patience_ms) : outcome_of(init));
}

static void the_code_leaves_a_busy_cpu_for_an_idle_one(void **state) {
    assert_int_equal(run_beside_neighbours(1, 30000), MOVED);
}

static void the_code_stays_where_all_are_busy(void **state) {
    assert_int_equal(run_beside_neighbours(0, 1500), STAYED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_code_leaves_a_busy_cpu_for_an_idle_one),
        cmocka_unit_test(the_code_stays_where_all_are_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
