#include "unit.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/loop/worker.h"

typedef struct Probe {
    bool held; /* its work goes on until it is cancelled */
    atomic_bool began, signals_blocked;
    int done_count, place;
    bool cancelled;
} Probe;

static struct event_base *base;
static Workers *workers;
static int reports;

static void work(void *arg) {
    Probe *probe = arg;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    probe->signals_blocked = sigismember(&blocked, SIGTERM) && sigismember(&blocked, SIGINT);
    probe->began = true;
    while (probe->held && !task_is_cancelled())
        usleep(1000);
}

static void done(void *arg, bool cancelled) {
    Probe *probe = arg;
    probe->done_count++;
    probe->cancelled = cancelled;
    probe->place = ++reports;
}

static Task *start(const char *owner, Probe *probe) {
    return task_submit(workers, owner, work, done, probe);
}

static void await_done(const Probe *probe) {
    while (probe->done_count == 0)
        assert_int_equal(event_base_loop(base, EVLOOP_ONCE), 0);
}

static int set_up(void **state) {
    Error error;
    reports = 0;
    base = event_base_new();
    return workers_new(base, &workers, &error);
}

static int tear_down(void **state) {
    workers_free(workers);
    event_base_free(base);
    return 0;
}

static void test_one_owner_holds_one_thread(void **state) {
    Probe flood[2 * WORKERS_MAX] = {0}, other = {0};
    Task *tasks[COUNT(flood)];
    for (size_t i = 0; i < COUNT(flood); i++) {
        flood[i].held = true;
        tasks[i] = start("flood", &flood[i]);
    }
    start("other", &other);
    await_done(&other);
    assert_true(other.began && other.signals_blocked && !other.cancelled);

    for (size_t i = 0; i < COUNT(flood); i++)
        task_cancel(tasks[i]);
    assert_int_equal(reports, 1);
    for (size_t i = 0; i < COUNT(flood); i++) {
        await_done(&flood[i]);
        assert_true(flood[i].cancelled && flood[i].done_count == 1);
        assert_int_equal(flood[i].began, i == 0);
    }
}

static void test_an_owners_tasks_keep_their_order(void **state) {
    Probe probes[20] = {0};
    for (size_t i = 0; i < COUNT(probes); i++)
        start("one", &probes[i]);
    await_done(&probes[COUNT(probes) - 1]);
    for (size_t i = 0; i < COUNT(probes); i++)
        assert_int_equal(probes[i].place, i + 1);
    /* Idle workers do not keep a loop alive. */
    assert_int_equal(event_base_dispatch(base), 1);
}

static void test_owners_take_turns_at_the_bound(void **state) {
    Probe held[WORKERS_MAX] = {0}, again = {0}, late = {0};
    Task *tasks[WORKERS_MAX];
    for (size_t i = 0; i < WORKERS_MAX; i++) {
        char name[8];
        snprintf(name, sizeof name, "%zu", i);
        held[i].held = true;
        tasks[i] = start(name, &held[i]);
    }
    start("0", &again);
    start("late", &late);
    usleep(20000);
    assert_false(late.began);
    task_cancel(tasks[0]);
    await_done(&again);
    assert_int_equal(late.place, 2);
    for (size_t i = 1; i < WORKERS_MAX; i++)
        task_cancel(tasks[i]);
    workers_free(TAKE(workers));
    assert_int_equal(reports, WORKERS_MAX + 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_one_owner_holds_one_thread, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_an_owners_tasks_keep_their_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_owners_take_turns_at_the_bound, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
