/* Properties of host and path matching, on generated cases. Each is judged by a model that works
 * in another way than the code does: on lists of labels and segments, never on string ends. */
#include "unit.h"

#include "base/alloc.h"
#include "base/path.h"
#include "policy/net/network.h"

#define CASES 20000
#define PICK(choices) ((choices)[roll(COUNT(choices))])

static size_t roll(size_t sides) {
    static unsigned short seed[3] = {1, 2, 3};
    return (size_t)nrand48(seed) % sides;
}

/* Few labels, of which some end as others do, so that near misses are common. */
static char *any_name(void) {
    static const char *const labels[] = {"a", "b", "ab", "b-a"};
    cleanup_strv Strv parts = {0};
    for (size_t count = 1 + roll(3); count > 0; count--)
        strv_add(&parts, PICK(labels));
    return strv_join(&parts, ".");
}

static char *respell(const char *name) {
    char *text = xasprintf("%s%s", name, roll(2) ? "." : "");
    for (char *at = text; *at; at++)
        if (*at >= 'a' && roll(2))
            *at -= 'a' - 'A';
    return text;
}

static bool model_matches(const char *domain, bool wildcard, const char *name) {
    cleanup_strv Strv wanted = {0}, given = {0};
    strv_split(&wanted, domain, ".");
    strv_split(&given, name, ".");
    bool matches = wildcard ? given.count > wanted.count : given.count == wanted.count;
    for (size_t i = 1; matches && i <= wanted.count; i++)
        matches = streq(wanted.items[wanted.count - i], given.items[given.count - i]);
    return matches;
}

static bool allows(const Network *network, const char *host, uint16_t port, const char *method,
                   const char *target) {
    Attempt attempt = {.tls = true, .method = method, .target = target, .to.port = port};
    Decision decision;
    assert_int_equal(host_canonical(host, strlen(host), attempt.to.host, NULL), 0);
    network_decide(network, &attempt, &decision);
    return decision.allowed;
}

static void hosts_match_by_whole_labels_however_they_are_spelled(void **state) {
    static const uint16_t ports[] = {80, 443, 8443};
    size_t allowed = 0;
    for (size_t i = 0; i < CASES; i++) {
        cleanup_free char *domain = any_name(), *name = any_name();
        cleanup_free char *odd_domain = respell(domain), *odd_name = respell(name);
        bool wildcard = roll(2), has_port = roll(2);
        uint16_t port = PICK(ports);
        cleanup_free char *rule =
            xasprintf("%s%s%s", wildcard ? "*." : "", odd_domain, has_port ? ":8443" : "");
        cleanup(network_clear) Network network = {0};
        assert_int_equal(network_add_rule(&network, rule, &(Error){0}), 0);
        bool expected = model_matches(domain, wildcard, name) && has_port == (port == 8443);
        if (allows(&network, odd_name, port, NULL, NULL) != expected)
            fail_msg("%s and %s:%u", rule, odd_name, port);
        allowed += expected;
    }
    assert_in_range(allowed, CASES / 100, CASES / 2);
}

static void no_spelling_of_a_private_address_passes_a_star(void **state) {
    static const struct {
        uint32_t first, count;
        bool public;
    } ranges[] = {{0x0a000000, 1 << 24}, {0x7f000000, 1 << 24}, {0xa9fe0000, 1 << 16},
                  {0xac100000, 1 << 20}, {0xc0a80000, 1 << 16}, {0x08000000, 1 << 24, true}};
    cleanup(network_clear) Network network = {0};
    assert_int_equal(network_add_rule(&network, "*", &(Error){0}), 0);
    for (size_t i = 0; i < CASES / 10; i++) {
        size_t range = roll(COUNT(ranges));
        uint32_t n = ranges[range].first + roll(ranges[range].count);
        unsigned a = n >> 24, b = n >> 16 & 255, c = n >> 8 & 255, d = n & 255;
        cleanup_strv Strv spellings = {0};
        strv_addf(&spellings, "%u", n);
        strv_addf(&spellings, "0X%X.", n);
        strv_addf(&spellings, "%u.%u", a, n & 0xffffff);
        strv_addf(&spellings, "0%o.0x%x.%u.0%o", a, b, c, d);
        strv_addf(&spellings, "::ffff:%u.%u.%u.%u", a, b, c, d);
        strv_addf(&spellings, "0:0::FFFF:%x:%x", n >> 16, n & 0xffff);
        STRV_FOREACH (spelling, &spellings)
            if (allows(&network, spelling, 443, NULL, NULL) != ranges[range].public)
                fail_msg("%s", spelling);
    }
}

enum { BACKSLASH_IS_SLASH = 1, CUTS_AT_SEMICOLON = 2, DECODINGS = 4, READINGS = 4 * DECODINGS };

/* The file that a server with these habits would serve. */
static char *read_as(unsigned habits, const char *target) {
    cleanup_free char *text = xmemdup(target, strcspn(target, "?"));
    for (unsigned i = 0; i < habits / DECODINGS; i++)
        percent_decode(text);
    cleanup_strv Strv segments = {0};
    strv_split(&segments, text, habits & BACKSLASH_IS_SLASH ? "/\\" : "/");
    cleanup_buf Buf path = {0};
    STRV_FOREACH (segment, &segments)
        buf_printf(&path, "/%.*s", (int)strcspn(segment, habits & CUTS_AT_SEMICOLON ? ";" : ""),
                   segment);
    return path_normalize(buf_data(&path));
}

static void load_rules(Network *network, json_t *rules) {
    assert_int_equal(network_set_rules(network, rules, &(Error){0}), 0);
    json_decref(rules);
}

static void no_server_reads_an_allowed_path_as_one_outside(void **state) {
    static const char *const pieces[] = {"/",   "/",   "/a",  "/b",  "a",   ".",     "..",
                                         "/..", "%2e", "%2E", "%2f", "%5c", "%252e", "%25",
                                         "2e",  "%61", "\\",  ";",   "?",   "%3b"};
    cleanup(network_clear) Network network = {0};
    load_rules(&network, json_pack("[{ss s[s]}]", "host", "a", "paths", "/a/b"));
    size_t allowed = 0;
    for (size_t i = 0; i < CASES; i++) {
        cleanup_buf Buf target = {0};
        buf_add_text(&target, roll(4) ? "/a/b" : "/a");
        for (size_t count = roll(8); count > 0; count--)
            buf_add_text(&target, PICK(pieces));
        if (!allows(&network, "a", 443, "GET", buf_data(&target)))
            continue;
        allowed++;
        cleanup_free char *sent = target_normalize(buf_data(&target));
        for (unsigned habits = 0; habits < READINGS; habits++) {
            cleanup_free char *served = read_as(habits, sent);
            if (!path_within(served, "/a/b"))
                fail_msg("%s is sent as %s and read as %s", buf_data(&target), sent, served);
        }
    }
    assert_in_range(allowed, CASES / 10, CASES / 2);
}

static const char *const HOSTS[] = {"*", "*.b", "*.a.b", "a.b", "a.a.b", "a.b:443", "*.b:80"};
static const char *const METHODS[] = {"GET", "PUT"};
static const char *const PATHS[] = {"/", "/a", "/a/b", "/ab"};

static json_t *any_rules(void) {
    json_t *rules = json_array();
    for (size_t count = 1 + roll(3); count > 0; count--)
        json_array_append_new(rules,
                              json_pack("{ss so* so*}", "host", PICK(HOSTS), "methods",
                                        roll(3) ? NULL : json_pack("[s]", PICK(METHODS)), "paths",
                                        roll(3) ? NULL : json_pack("[s]", PICK(PATHS))));
    return rules;
}

static void rules_within_a_maximum_allow_nothing_that_it_refuses(void **state) {
    static const char *const names[] = {"c", "b", "c.b", "a.b", "c.a.b", "a.a.b"};
    size_t accepted = 0;
    for (size_t i = 0; i < CASES / 4; i++) {
        cleanup(network_clear) Network asked = {0}, max = {0};
        load_rules(&asked, any_rules());
        load_rules(&max, any_rules());
        if (network_check_within(&asked, &max, &max, &(Error){0}) < 0)
            continue;
        accepted++;
        for (size_t k = 0; k < 100; k++) {
            const char *name = PICK(names), *method = PICK(METHODS), *path = PICK(PATHS);
            uint16_t port = roll(2) ? 80 : 443;
            if (allows(&asked, name, port, method, path) && !allows(&max, name, port, method, path))
                fail_msg("%s %s:%u%s passes %s, accepted under %s", method, name, port, path,
                         json_dumps(network_rules_json(&asked), 0),
                         json_dumps(network_rules_json(&max), 0));
        }
    }
    assert_in_range(accepted, CASES / 100, CASES / 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_match_by_whole_labels_however_they_are_spelled),
        cmocka_unit_test(no_spelling_of_a_private_address_passes_a_star),
        cmocka_unit_test(no_server_reads_an_allowed_path_as_one_outside),
        cmocka_unit_test(rules_within_a_maximum_allow_nothing_that_it_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
