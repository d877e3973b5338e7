/* Hosts, addresses, paths and the comparison of rule lists. Nothing here opens a connection. */
#include "unit.h"

#include "policy/net/network.h"

static void test_hosts_have_one_form(void **state) {
    static const char *const cases[][2] = {
        {"API.Example.COM.", "api.example.com"},
        {"_srv.a-b.test", "_srv.a-b.test"},
        {"2130706433", "127.0.0.1"},
        {"0x7F.1", "127.0.0.1"},
        {"0177.0.0.01", "127.0.0.1"},
        {"::FFFF:7f00:1", "127.0.0.1"},
        {"0:0:0:0:0:0:0:1", "::1"},
        {"", NULL},
        {".", NULL},
        {"a..b", NULL},
        {"a.b..", NULL},
        {"-a.test", NULL},
        {"a b", NULL},
        {"a.test@b.test", NULL},
        {"a,DNS:b", NULL},
        {"*.test", NULL},
        {"b\xc3\xbc.test", NULL},
        {"1.2.3.4.5", NULL},
        {"256.0.0.1", NULL},
        {"a.0x10", NULL},
        {"fe80::1%lo", NULL},
    };
    char host[HOST_SIZE];
    for (size_t i = 0; i < COUNT(cases); i++) {
        int result = host_canonical(cases[i][0], strlen(cases[i][0]), host, NULL);
        assert_string_equal(result < 0 ? "refused" : host, cases[i][1] ?: "refused");
    }
    assert_int_equal(host_canonical("a.test\0.b", 9, host, NULL), -EINVAL);
}

static void test_wildcards_match_whole_labels(void **state) {
    assert_true(host_matches("*.example.com", "a.b.example.com"));
    assert_false(host_matches("*.example.com", "example.com"));
    assert_false(host_matches("*.example.com", "badexample.com"));
    assert_false(host_matches("*.example.com", "a.example.com.evil.test"));
    assert_false(host_matches("example.com", "a.example.com"));
    assert_true(host_matches("*", "*.example.com"));
    assert_false(host_matches("*.example.com", "*"));
}

static void expect_addresses(const char *list, bool allowed) {
    cleanup(network_clear) Network network = {0};
    cleanup_strv Strv hosts = {0};
    Error error;
    assert_int_equal(network_add_rule(&network, "*", &error), 0);
    strv_split(&hosts, list, " ");
    STRV_FOREACH (host, &hosts) {
        Attempt attempt = {.to.port = PORT_HTTPS};
        Decision decision;
        assert_int_equal(host_canonical(host, strlen(host), attempt.to.host, &error), 0);
        network_decide(&network, &attempt, &decision);
        if (decision.allowed != allowed)
            fail_msg("%s was judged wrongly", host);
    }
}

static void test_a_star_opens_no_special_address(void **state) {
    expect_addresses("0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.255.0.1 "
                     "168.63.129.16 169.254.169.254 169.254.170.2 172.16.0.0 172.31.255.255 "
                     "192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 198.19.255.255 198.51.100.1 "
                     "203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 2852039166 0251.0376.43518 "
                     ":: ::1 ::10.0.0.1 ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::10.0.0.1 "
                     "64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1 fc00::1 "
                     "fd00:ec2::254 fe80::1 fec0::1 ff02::1",
                     false);
    expect_addresses("1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 "
                     "172.32.0.0 198.20.0.0 223.255.255.255 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 "
                     "2001:200::1 2606:4700::1111",
                     true);
}

static void test_paths_are_normalised_or_refused(void **state) {
    static const char *const cases[][2] = {
        {"/", "/"},
        {"/a/./b/../c", "/a/c"},
        {"/a/b/..", "/a/"},
        {"/../../a", "/a"},
        {"/a//../b", "/a/b"},
        {"/a/%2e%2E/b?x=/../%zz", "/b?x=/../%zz"},
        {"/%61/@demo%2fpkg", "/a/@demo%2Fpkg"},
        {"/a/b..c/...", "/a/b..c/..."},
        {"/a/..%2fb", NULL},
        {"/a/%252e%252e/b", NULL},
        {"/a/..;x/b", NULL},
        {"/a/..\\b", NULL},
        {"/a/%c0%ae%c0%ae/b", NULL},
        {"/a%00", NULL},
        {"/a%2", NULL},
        {"/a#/../b", NULL},
        {"*", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_free char *normal = target_normalize(cases[i][0]);
        assert_string_equal(normal ?: "refused", cases[i][1] ?: "refused");
    }
    assert_true(target_within("/a?b", "/a/") && target_within("/a/b", "/a"));
    assert_true(target_within("/anything", "/"));
    assert_false(target_within("/ab", "/a") || target_within("/a%2Fb", "/a"));
}

/* Apostrophes in `rules` stand for quotation marks. */
static void load(Network *network, const char *rules) {
    cleanup_free char *text = strdup(rules);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    cleanup_json json_t *list = json_loads(text, 0, NULL);
    Error error;
    if (network_set_rules(network, list, &error) < 0)
        fail_msg("%s: %s", text, error.message);
}

#define GET_A "{'host': 'a.x', 'methods': ['GET'], 'paths': ['/p']}"

static void test_requests_stay_within_max(void **state) {
    static const struct {
        const char *asked, *max;
        bool within;
    } cases[] = {
        {"[]", "[]", true},
        {"['a.x']", "[]", false},
        {"['a.x:443', '*.b.x']", "['*.x']", true},
        {"['a.x']", "['a.x:80', 'a.x:443']", true},
        {"['a.x']", "['a.x:443']", false},
        {"['a.x:22']", "['*']", false},
        {"['*']", "['*.x']", false},
        {"['*.x']", "['a.x']", false},
        {"[" GET_A "]", "['a.x']", true},
        {"[{'host': 'a.x', 'methods': ['GET'], 'paths': ['/p/q']}]", "[" GET_A "]", true},
        {"[{'host': 'a.x', 'methods': ['GET'], 'paths': ['/pq']}]", "[" GET_A "]", false},
        {"[{'host': 'a.x', 'paths': ['/p']}]", "[" GET_A "]", false},
        {"[{'host': 'a.x', 'methods': ['GET']}]", "[" GET_A "]", false},
        /* Leaving out the narrow rule would leave its host to the wide one. */
        {"['*']", "['*', " GET_A "]", false},
        {"['*', " GET_A "]", "['*', " GET_A "]", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup(network_clear) Network asked = {0}, max = {0}, base = {0};
        Error error;
        load(&asked, cases[i].asked);
        load(&max, cases[i].max);
        if ((network_check_within(&asked, &base, &max, &error) == 0) != cases[i].within)
            fail_msg("%s against %s was judged wrongly", cases[i].asked, cases[i].max);
    }
}

static bool allows(const Network *network, const char *method, const char *url) {
    Url parsed;
    Decision decision;
    assert_int_equal(url_parse(url, &parsed, NULL), 0);
    network_decide(network, &(Attempt){parsed.endpoint, parsed.tls, method, parsed.rest},
                   &decision);
    return decision.allowed;
}

static void test_a_credential_keeps_its_rules(void **state) {
    cleanup(network_clear) Network base = {0}, max = {0};
    Error error;
    load(&base, "[{'host': '*.x', 'methods': ['GET']}]");
    load(&max, "['*', 'a.x']");
    assert_int_equal(network_add_credential(&base, "a.x=env:KEY", &error), 0);
    assert_int_equal(network_add_pin(&base, "db.y:443=10.0.0.1:443", &error), 0);
    assert_int_equal(network_check_within(&max, &base, &max, &error), -EPERM);
    assert_int_equal(error.kind, ERROR_DENIED);

    assert_int_equal(network_allow_most(&base, &max, &error), 0);
    assert_true(allows(&base, "GET", "https://a.x/") && allows(&base, "POST", "https://b.x/"));
    assert_false(allows(&base, "POST", "https://a.x/"));
    assert_int_equal(base.credential_count, 1);
    assert_int_equal(base.pin_count, 0);
}

static void test_a_literal_is_copied_and_never_written_out(void **state) {
    cleanup(network_clear) Network network = {0}, copy = {0};
    cleanup_buf Buf written = {0};
    Error error;
    assert_int_equal(network_add_literal(&network, "a.x", "X-Key", "a\r\nb", true, &error),
                     -EINVAL);
    assert_int_equal(network_add_literal(&network, "a.x", "X-Key", "s3cret", true, &error), 0);
    network_copy(&copy, &network);
    assert_string_equal(copy.credentials[0].literal, "s3cret");
    cleanup_json json_t *shown = network_credentials_json(&copy);
    json_append(&written, shown, 0);
    put_network(&written, &copy);
    assert_non_null(memmem(buf_data(&written), buf_size(&written), "X-Key", 5));
    assert_null(memmem(buf_data(&written), buf_size(&written), "s3cret", 6));
    assert_int_equal(network_set_credentials(&network, shown, NULL, &error), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hosts_have_one_form),
        cmocka_unit_test(test_wildcards_match_whole_labels),
        cmocka_unit_test(test_a_star_opens_no_special_address),
        cmocka_unit_test(test_paths_are_normalised_or_refused),
        cmocka_unit_test(test_requests_stay_within_max),
        cmocka_unit_test(test_a_credential_keeps_its_rules),
        cmocka_unit_test(test_a_literal_is_copied_and_never_written_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
