/* What a request may make of a server's policy. */
#include "unit.h"

#include "policy/narrow.h"

/* Single quotes stand for double ones. */
static json_t *json_of(const char *text) {
    cleanup_free char *copy = strdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static int make_ceiling(const char *policy_text, const char *max_text, Ceiling **out,
                        Error *error) {
    cleanup_json json_t *object = json_of(policy_text), *max = json_of(max_text);
    cleanup(policy_unref_p) Policy *policy = policy_new();
    assert_int_equal(policy_apply_json(policy, object, "/", error), 0);
    return ceiling_new(policy, max, "/", out, error);
}

static Ceiling *ceiling_of(const char *policy, const char *max) {
    Ceiling *ceiling = NULL;
    Error error;
    if (make_ceiling(policy, max, &ceiling, &error) < 0)
        fail_msg("%s", error.message);
    return ceiling;
}

static Policy *narrowed(const Ceiling *ceiling, const char *text) {
    cleanup_json json_t *request = json_of(text);
    Policy *policy = NULL;
    Error error;
    if (policy_narrow(ceiling, request, &policy, &error) < 0)
        fail_msg("%s: %s", text, error.message);
    return policy;
}

static void requests_are_judged(void **state) {
    static const struct {
        const char *policy, *max, *request;
        int code;
        const char *message;
    } cases[] = {
        {"{}", "{}", "{'memory_mb': 512, 'timeout_s': 120, 'cpus': 0.5, 'backend': 'native'}"},
        {"{}", "{}", "{'memory_mb': 513}", EPERM, "max.memory_mb"},
        {"{}", "{'memory_mb': 1024}", "{'memory_mb': 1024}"},
        {"{}", "{}", "{'timeout_s': 121}", EPERM, "max.timeout_s"},
        {"{}", "{}", "{'timeout_s': null}", EPERM, "max.timeout_s"},
        {"{}", "{'timeout_s': null}", "{'timeout_s': null}"},
        {"{'timeout_s': 300}", "{}", "{'timeout_s': 300}"},
        {"{}", "{}", "{'cpus': 1.5}", EPERM, "max.cpus"},
        {"{}", "{}", "{'processes': 129}", EPERM, "max.processes"},
        {"{}", "{}", "{'disk_mb': 257}", EPERM, "max.disk_mb"},
        {"{}", "{}", "{'open_files': 1025}", EPERM, "max.open_files"},
        {"{}", "{}", "{'output_bytes': 1000001}", EPERM, "max.output_bytes"},
        {"{}", "{}", "{'mounts': []}", EPERM, "policy.mounts"},
        {"{}", "{}", "{'seccomp': '/no/such/file'}", EPERM, "policy.seccomp"},
        {"{}", "{}", "{'backend': 'gvisor'}", EPERM, "max.backends"},
        {"{}", "{'backends': ['gvisor']}", "{'backend': 'gvisor'}"},
        {"{'backend': 'gvisor'}", "{}", "{'backend': 'native'}", EPERM, "max.backends"},
        {"{}", "{}", "{'workspace_exec': true}"},
        {"{'workspace_exec': false}", "{}", "{'workspace_exec': true}", EPERM,
         "max.workspace_exec"},
        {"{'workspace_exec': false}", "{}", "{'workspace_exec': null}", EPERM,
         "max.workspace_exec"},
        {"{}", "{}", "{'commands': 'safe'}"},
        {"{'commands': 'safe'}", "{}", "{'commands': ['ls']}"},
        {"{'commands': ['ls']}", "{}", "{'commands': ['ls', 'id']}", EPERM, "policy.commands"},
        {"{'commands': ['ls']}", "{}", "{'commands': 'safe'}", EPERM, "policy.commands"},
        {"{'commands': ['ls']}", "{}", "{'commands': null}", EPERM, "policy.commands"},
        {"{}", "{}", "{'memory': 64}", EINVAL, "\"memory_mb\""},
        {"{}", "{}", "{'memory_mb': '64'}", EINVAL, "memory_mb: expected a number"},
        {"{}", "{}", "{'timeout_s': 0}", EINVAL, "timeout_s: must be between"},
        {"{}", "{}", "[]", EINVAL, "not a list"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup(ceiling_free_p) Ceiling *ceiling = ceiling_of(cases[i].policy, cases[i].max);
        cleanup_json json_t *request = json_of(cases[i].request);
        cleanup(policy_unref_p) Policy *policy = NULL;
        Error error = {0};
        if (policy_narrow(ceiling, request, &policy, &error) != -cases[i].code)
            fail_msg("%s gave: %s", cases[i].request, error.message);
        assert_int_equal(error.kind, cases[i].code == EPERM ? ERROR_DENIED : ERROR_PLAIN);
        if (cases[i].code)
            assert_contains(error.message, cases[i].message);
    }
}

static void a_request_sheds_nothing_and_changes_only_its_copy(void **state) {
    cleanup(ceiling_free_p) Ceiling *ceiling =
        ceiling_of("{'backend': 'gvisor', 'env': {'A': '1'}, 'deny_patterns': ['id'], 'mounts': "
                   "[{'source': '/srv'}]}",
                   "{}");
    cleanup(policy_unref_p) Policy *policy =
        narrowed(ceiling, "{'backend': null, 'env': {'B': '2'}, 'deny_patterns': []}");
    assert_string_equal(policy->backend, "gvisor");
    assert_made(strv_join(&policy->env, " "), "A=1 B=2");
    assert_made(strv_join(&policy->deny_patterns, " "), "id");
    assert_string_equal(policy->mounts[0].source, "/srv");
    assert_made(strv_join(&ceiling->policy->env, " "), "A=1");
}

static void a_misleading_max_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"{'memory_mb': 64}", "own policy is above it"},
        {"{'mounts': []}", "no maximum"},
        {"{'commands': ['ls']}", "no maximum"},
        {"{'backend': 'gvisor'}", "\"backends\""},
        {"{'backends': ['gvisr']}", "\"gvisor\""},
        {"{'packages': true}", "max: packages: expected a list"},
        {"3", "expected an object"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Ceiling *ceiling = NULL;
        Error error;
        assert_int_equal(make_ceiling("{}", cases[i][0], &ceiling, &error), -EINVAL);
        assert_contains(error.message, cases[i][1]);
    }
}

static int narrow_call(const Ceiling *ceiling, Policy *sandbox, const char *text, Error *error) {
    cleanup_json json_t *request = json_of(text);
    cleanup(policy_unref_p) Policy *call = NULL;
    TRY(policy_narrow_call(ceiling, sandbox, request, &call, error));
    assert_true(policy_same_sandbox(call, sandbox));
    return 0;
}

static void only_four_keys_vary_by_call(void **state) {
    cleanup(ceiling_free_p) Ceiling *ceiling = ceiling_of("{}", "{}");
    cleanup(policy_unref_p) Policy *sandbox = narrowed(ceiling, "{'memory_mb': 64}");
    Error error;
    assert_false(policy_same_sandbox(sandbox, ceiling->policy));
    assert_int_equal(
        narrow_call(ceiling, sandbox,
                    "{'timeout_s': 99, 'env': {'A': ''}, 'cwd': 'a', 'output_bytes': 5}", &error),
        0);
    assert_int_equal(narrow_call(ceiling, sandbox, "{'memory_mb': 64}", &error), 0);
    assert_int_equal(narrow_call(ceiling, sandbox, "{'timeout_s': 999}", &error), -EPERM);
    assert_int_equal(error.kind, ERROR_DENIED);
    assert_int_equal(narrow_call(ceiling, sandbox, "{'memory_mb': 32}", &error), -EINVAL);
    assert_contains(error.message, "memory_mb is fixed");
}

static void packages_must_be_listed(void **state) {
    static const struct {
        const char *max, *package;
        bool allowed;
    } cases[] = {
        {"{}", "six"},
        {"{'packages': ['*']}", "six", true},
        {"{'packages': ['six']}", "six", true},
        {"{'packages': ['six']}", "six>=1.16,<2", true},
        {"{'packages': ['@demo/pkg']}", "@demo/pkg@^1.2", true},
        {"{'packages': ['six']}", "sixty"},
        {"{'packages': ['six']}", "six@https://example.com/six.zip"},
        {"{'packages': ['six']}", "six@npm:other"},
        {"{'packages': ['six']}", "six@1user/repository"},
        {"{'packages': ['six==1.16']}", "six==1.17"},
        {"{'packages': ['six==1.16']}", "six"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup(ceiling_free_p) Ceiling *ceiling = ceiling_of("{}", cases[i].max);
        cleanup_strv Strv packages = {0};
        Error error;
        strv_add(&packages, cases[i].package);
        assert_int_equal(ceiling_check_packages(ceiling, &packages, &error),
                         cases[i].allowed ? 0 : -EPERM);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_judged),
        cmocka_unit_test(a_request_sheds_nothing_and_changes_only_its_copy),
        cmocka_unit_test(a_misleading_max_is_refused),
        cmocka_unit_test(only_four_keys_vary_by_call),
        cmocka_unit_test(packages_must_be_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
