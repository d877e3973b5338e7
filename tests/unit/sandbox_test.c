/* A sandbox's plan and its watchers. No guest is started. */
#include "unit.h"

#include "sandbox/sandbox.h"

static Plan make_plan(void) {
    Error error;
    Plan plan = {policy_new(), BACKENDS[0], .long_lived = true};
    plan.policy->memory_mb = 77;
    assert_int_equal(policy_finish(plan.policy, &error), 0);
    layout_add_text(&plan.layout, "/etc/motd", "hello\n");
    layout_add_mount(&plan.layout, "/srv/data", "/data", MOUNT_WRITABLE);
    strv_add(&plan.setup.writable, "/data");
    env_put(&plan.env, "GREETING=hello");
    return plan;
}

static void a_saved_plan_loads_as_the_same(void **state) {
    cleanup(plan_clear) Plan plan = make_plan(), loaded = {0};
    cleanup_buf Buf saved = {0}, again = {0};
    Error error;
    plan_save(&plan, &saved);
    assert_int_equal(plan_load(buf_data(&saved), buf_size(&saved), &loaded, &error), 0);
    assert_int_equal(loaded.policy->memory_mb, 77);
    assert_ptr_equal(loaded.backend, plan.backend);
    assert_string_equal(buf_data(&loaded.layout.files[0].contents), "hello\n");
    assert_string_equal(loaded.layout.mounts[0].source, "/srv/data");
    assert_string_equal(loaded.setup.writable.items[0], "/data");
    assert_string_equal(env_get(&loaded.env, "GREETING"), "hello");
    assert_true(loaded.long_lived && !loaded.pooled);
    plan_save(&loaded, &again);
    assert_int_equal(buf_size(&again), buf_size(&saved));
    assert_memory_equal(buf_data(&again), buf_data(&saved), buf_size(&saved));
}

static void a_plan_that_is_cut_short_is_refused(void **state) {
    cleanup(plan_clear) Plan plan = make_plan();
    cleanup_buf Buf saved = {0};
    plan_save(&plan, &saved);
    for (size_t size = 0; size < buf_size(&saved); size++) {
        cleanup(plan_clear) Plan loaded = {0};
        assert_int_equal(plan_load(buf_data(&saved), size, &loaded, &(Error){0}), -EPROTO);
    }
}

typedef struct Listener {
    char name;
    Sandbox *sandbox;
    SandboxWatcher watcher;
    SandboxWatcher *removes; /* from inside a nested notification, which it begins */
} Listener;

static Buf heard;

static void on_denied(void *arg, const char *kind, const char *target, const char *hint) {
    Listener *listener = arg;
    buf_printf(&heard, "%c:%s ", listener->name, target);
    if (listener->removes && streq(target, "outer"))
        sandbox_report_denial(listener->sandbox, kind, "inner", NULL);
    else if (listener->removes)
        sandbox_unwatch(listener->sandbox, TAKE(listener->removes));
}

static void on_gone(void *arg, const Error *why) {
    Listener *listener = arg;
    buf_printf(&heard, "%c:gone ", listener->name);
    sandbox_unwatch(listener->sandbox, &listener->watcher);
}

static void watchers_hear_newest_first_and_through_a_nested_notification(void **state) {
    Supervisor supervisor = {event_base_new()};
    Plan plan = make_plan();
    Sandbox *sandbox;
    Error error;
    assert_int_equal(sandbox_new(&supervisor, "id", &plan, &(SandboxOrigin){0}, &sandbox, &error),
                     0);
    Listener listeners[] = {{'a'}, {'b'}, {'c'}, {'d', .removes = &listeners[2].watcher}};
    for (Listener *at = listeners; at < listeners + COUNT(listeners); at++) {
        at->sandbox = sandbox;
        at->watcher = (SandboxWatcher){.denied = on_denied, .gone = on_gone, .arg = at};
        sandbox_watch(sandbox, &at->watcher);
    }
    sandbox_report_denial(sandbox, "network", "outer", NULL);
    assert_string_equal(buf_data(&heard), "d:outer d:inner b:inner a:inner b:outer a:outer ");
    buf_clear(&heard);

    sandbox_unref(sandbox);
    assert_string_equal(buf_data(&heard), "");
    event_base_dispatch(supervisor.base);
    assert_string_equal(buf_data(&heard), "d:gone b:gone a:gone ");
    assert_int_equal(supervisor.sandbox_count, 0);
    buf_clear(&heard);
    event_base_free(supervisor.base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_plan_loads_as_the_same),
        cmocka_unit_test(a_plan_that_is_cut_short_is_refused),
        cmocka_unit_test(watchers_hear_newest_first_and_through_a_nested_notification),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
