#include "unit.h"

#include "guest/net/dns_message.h"

#define HEADER "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
#define QUESTION "\3www\7Example\3com\0\0\1\0\1"

static const char QUERY[] = HEADER QUESTION;

static void a_query_gets_its_address(void **state) {
    static const char expected[] = "\x12\x34\x81\x80\x00\x01\x00\x01\x00\x00\x00\x00" QUESTION
                                   "\xc0\x0c\0\1\0\1\0\0\0\5\0\4\x7f\x4d\0\1";
    DnsQuery query;
    cleanup_buf Buf reply = {0};
    assert_true(dns_parse_query(QUERY, sizeof QUERY - 1, &query));
    assert_string_equal(query.name, "www.Example.com");
    dns_put_reply(&reply, &query, DNS_OK, 0x7f4d0001);
    assert_int_equal(buf_size(&reply), sizeof expected - 1);
    assert_memory_equal(buf_data(&reply), expected, sizeof expected - 1);
}

static void every_truncation_is_refused(void **state) {
    DnsQuery query;
    for (size_t size = 0; size < sizeof QUERY - 1; size++)
        assert_false(dns_parse_query(QUERY, size, &query));
}

static void a_label_cannot_smuggle_a_dot(void **state) {
    static const char dotted[] = HEADER "\5a.com\0\0\1\0\1";
    DnsQuery query;
    assert_true(dns_parse_query(dotted, sizeof dotted - 1, &query));
    assert_string_equal(query.name, "a?com");
}

static void names_end_at_253_bytes(void **state) {
    for (uint8_t last = 61; last <= 62; last++) {
        char label[63];
        memset(label, 'a', sizeof label);
        cleanup_buf Buf message = {0};
        buf_add(&message, HEADER, sizeof HEADER - 1);
        for (int i = 0; i < 4; i++) {
            put_u8(&message, i < 3 ? 63 : last);
            buf_add(&message, label, i < 3 ? 63 : last);
        }
        buf_add(&message, "\0\0\1\0\1", 5);
        DnsQuery query;
        assert_int_equal(dns_parse_query(buf_data(&message), buf_size(&message), &query),
                         last == 61);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_gets_its_address),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_label_cannot_smuggle_a_dot),
        cmocka_unit_test(names_end_at_253_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
