#include "unit.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/child.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

static void reader_stays_bad_after_a_short_field(void **state) {
    cleanup_buf Buf buf = {0};
    put_u16(&buf, 7);
    put_u32(&buf, 1000);
    buf_add_text(&buf, "short");
    Reader reader = reader_of(buf_data(&buf), buf_size(&buf));
    assert_int_equal(get_u16(&reader), 7);
    assert_made(get_string(&reader, 5000), "");
    assert_int_equal(get_u8(&reader), 0);
    assert_false(reader_done(&reader));
}

static void buf_keeps_order_while_draining(void **state) {
    cleanup_buf Buf buf = {0};
    for (uint32_t i = 0; i < 3000; i++) {
        put_u32(&buf, 2 * i);
        put_u32(&buf, 2 * i + 1);
        Reader reader = reader_of(buf_data(&buf), buf_size(&buf));
        assert_int_equal(get_u32(&reader), i);
        buf_drain(&buf, 4);
    }
}

static void paths_normalize_and_match_by_segment(void **state) {
    assert_made(path_normalize("/a//b/./c/../d/"), "/a/b/d");
    assert_made(path_normalize("/../.."), "/");
    assert_made(path_normalize("a/../../b"), "../b");
    assert_made(path_normalize(""), ".");
    assert_string_equal(path_within("/a/b", "/a"), "b");
    assert_string_equal(path_within("/a", "/a"), "");
    assert_string_equal(path_within("/a", "/"), "a");
    assert_null(path_within("/ab", "/a"));
    assert_int_equal(path_check_relative("a/..b", NULL), 0);
    assert_int_equal(path_check_relative("a/../b", NULL), -EINVAL);
}

static void beneath_refuses_links_and_parents(void **state) {
    char top[] = "/tmp/hutch-unit-XXXXXX";
    assert_non_null(mkdtemp(top));
    cleanup_close int dir = open(top, O_PATH | O_CLOEXEC);
    cleanup_close int made = make_dirs_beneath(dir, "a/b", 0700);
    assert_true(made >= 0);
    assert_int_equal(symlinkat("a", dir, "link"), 0);
    assert_true(make_dirs_beneath(dir, "link/c", 0700) < 0);
    assert_int_equal(open_beneath(dir, "link/b", O_PATH, 0), -ELOOP);
    assert_int_equal(open_beneath(dir, "..", O_PATH, 0), -EXDEV);
    assert_int_equal(remove_tree(AT_FDCWD, top), 0);
}

static void utf8_is_repaired_and_never_split(void **state) {
    Buf buf = {0};
    utf8_repair(&buf, "a\xff\xe2\x82z\xed\xa0\x80", 8);
    assert_made(buf_take(&buf), "a\ufffd\ufffdz\ufffd\ufffd\ufffd");
    assert_int_equal(utf8_whole("a\xe2\x82", 3), 1);
    assert_int_equal(utf8_whole("a\xe2\x82\xac", 4), 4);
    assert_false(utf8_valid("\xc0\x80", 2));
    assert_made(text_escape("\x1b[2J\n\xc2\x9b€"), "\\x1b[2J\\n\\xc2\\x9b€");
}

static void base64_round_trips_and_refuses_junk(void **state) {
    Buf buf = {0};
    base64_encode(&buf, "hutch", 5);
    assert_made(buf_take(&buf), "aHV0Y2g=");
    assert_true(base64_decode(&buf, "aHV0\nY2g", 8));
    assert_made(buf_take(&buf), "hutch");
    assert_false(base64_decode(&buf, "aH=V", 4));
    assert_false(base64_decode(&buf, "aHV0Y", 5));
    assert_false(base64_decode(&buf, "a*", 2));
    buf_clear(&buf);
}

static void json_names_the_nearest_key(void **state) {
    cleanup_json json_t *value = NULL, *twice = NULL;
    Error error;
    assert_int_equal(json_parse("\xef\xbb\xbf{\"memory\":1}", 15, &value, &error), 0);
    assert_true(json_check_keys(value, (const char *[]){"cpus", "memory_mb", NULL}, &error) < 0);
    assert_contains(error.message, "did you mean \"memory_mb\"");
    assert_true(json_parse("{\"a\":1,\"a\":2}", 13, &twice, &error) < 0);
    assert_contains(error.message, "duplicate");
}

static void spawned_programs_inherit_nothing(void **state) {
    cleanup_close int leaky = fcntl(2, F_DUPFD, 50);
    cleanup_buf Buf out = {0};
    const char *look[] = {"/bin/sh", "-c", "test -e /proc/self/fd/50 || echo \"[$HOME]\"", NULL};
    assert_int_equal(leaky, 50);
    assert_int_equal(spawn_and_wait(look, NULL, NULL, &out, NULL, 60000, NULL), 0);
    assert_string_equal(buf_data(&out), "[]\n");
    const char *slow[] = {"/bin/sleep", "60", NULL};
    assert_int_equal(spawn_and_wait(slow, NULL, NULL, NULL, NULL, 10, NULL), -ETIMEDOUT);
}

static void a_growing_array_is_seldom_moved(void **state) {
    cleanup_free size_t *numbers = NULL;
    cleanup_strv Strv words = {0};
    size_t count = 0, moves = 0;
    for (size_t i = 0; i < 5000; i++) {
        uintptr_t before[] = {(uintptr_t)numbers, (uintptr_t)words.items};
        *APPEND(numbers, count) = i;
        strv_add(&words, "");
        moves += (before[0] != (uintptr_t)numbers) + (before[1] != (uintptr_t)words.items);
    }
    assert_in_range(moves, 2, 30);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(numbers[i], i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reader_stays_bad_after_a_short_field),
        cmocka_unit_test(buf_keeps_order_while_draining),
        cmocka_unit_test(a_growing_array_is_seldom_moved),
        cmocka_unit_test(paths_normalize_and_match_by_segment),
        cmocka_unit_test(beneath_refuses_links_and_parents),
        cmocka_unit_test(utf8_is_repaired_and_never_split),
        cmocka_unit_test(base64_round_trips_and_refuses_junk),
        cmocka_unit_test(json_names_the_nearest_key),
        cmocka_unit_test(spawned_programs_inherit_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
