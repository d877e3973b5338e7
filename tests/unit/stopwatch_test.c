/* The stopwatch, given the readings of a host with two CPUs every 100 ms. */
#include "limits/stopwatch.h"

#include "unit.h"

#define STEP_MS 100.0

typedef struct Load {
    double own, others; /* in CPUs */
    unsigned runnable;
} Load;

static Stopwatch started(double cpus) {
    return (Stopwatch){.cpus = cpus, .waited_max_ms = 1e9, .pace = 1};
}

/* Returns the time that was counted. */
static double pass(Stopwatch *watch, Load load, double wall_ms) {
    double waited_ms = watch->waited_ms;
    for (int i = 0; i < wall_ms / STEP_MS; i++) {
        const StopwatchReading *last = &watch->last;
        double idle_ms = last->host_idle_ms + (2 - load.own - load.others) * STEP_MS;
        stopwatch_advance(watch, &(StopwatchReading){last->now_ms + STEP_MS,
                                                     last->cpu_ms + load.own * STEP_MS, idle_ms, 2,
                                                     load.runnable});
    }
    return wall_ms - (watch->waited_ms - waited_ms);
}

static const Load CROWDED = {0.0625, 1.9375, 32};

static void a_busy_run_among_many_is_charged_its_cpu_time(void **state) {
    Stopwatch watch = started(1);
    assert_float_equal(pass(&watch, CROWDED, 8000), 500, 1);
}

static void alone_it_is_charged_wall_time(void **state) {
    Stopwatch busy = started(1), throttled = started(0.25), one_thread = started(2);
    assert_float_equal(pass(&busy, (Load){1, 0, 1}, 1000), 1000, 1);
    assert_float_equal(pass(&throttled, (Load){0.25, 0.1, 2}, 1000), 1000, 1);
    assert_float_equal(pass(&one_thread, (Load){1, 1, 2}, 1000), 1000, 1);
}

static void sleep_counts_however_busy_the_host_is(void **state) {
    Stopwatch watch = started(1);
    assert_float_equal(pass(&watch, (Load){0, 2, 32}, 3000), 3000, 1);
    pass(&watch, CROWDED, 8000);
    assert_true(pass(&watch, (Load){0, 2, 32}, 3000) > 2650);
}

static void a_step_without_a_turn_is_excused(void **state) {
    Stopwatch watch = started(1);
    double counted_ms = 0;
    for (int i = 0; i < 20; i++) {
        counted_ms += pass(&watch, (Load){0.125, 1.875, 32}, STEP_MS);
        counted_ms += pass(&watch, (Load){0, 2, 32}, STEP_MS);
    }
    assert_float_equal(counted_ms, 250, 1);
}

static void its_own_threads_earn_it_nothing(void **state) {
    Stopwatch bursts = started(1), burns = started(1);
    assert_float_equal(pass(&bursts, (Load){0.02, 0, 100}, 1000), 1000, 1);
    assert_float_equal(pass(&burns, (Load){1, 1, 100}, 1000), 1000, 1);
}

static void waiting_has_a_bound(void **state) {
    Stopwatch watch = started(1);
    watch.waited_max_ms = 300;
    assert_float_equal(pass(&watch, CROWDED, 400), 100, 1);
    assert_float_equal(watch.pace, 1, 0);
    assert_float_equal(pass(&watch, CROWDED, 1000), 1000, 1);
}

static void a_host_that_tells_nothing_gives_wall_time(void **state) {
    Stopwatch watch = started(1);
    watch.first.host_idle_ms = -1;
    assert_float_equal(pass(&watch, CROWDED, 1000), 1000, 1);
}

static void cpu_time_from_before_the_start_is_not_charged(void **state) {
    Stopwatch watch = started(1);
    watch.first.cpu_ms = -1;
    watch.last.cpu_ms = 5000;
    assert_true(pass(&watch, CROWDED, 8000) < 500 + STEP_MS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_run_among_many_is_charged_its_cpu_time),
        cmocka_unit_test(alone_it_is_charged_wall_time),
        cmocka_unit_test(sleep_counts_however_busy_the_host_is),
        cmocka_unit_test(a_step_without_a_turn_is_excused),
        cmocka_unit_test(its_own_threads_earn_it_nothing),
        cmocka_unit_test(waiting_has_a_bound),
        cmocka_unit_test(a_host_that_tells_nothing_gives_wall_time),
        cmocka_unit_test(cpu_time_from_before_the_start_is_not_charged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
