/* The package cache, fed what a hostile installer could send. */
#include "unit.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "packages/cache.h"
#include "packages/cache_writer.h"

static char top[] = "/tmp/hutch-cache-XXXXXX";
static char *cache;

typedef struct Record {
    char kind;
    const char *path, *contents;
    uint64_t claimed_size;
} Record;

/* A byte at a time, then the end. */
static int receive(const char *key, const Record *records, Error *error) {
    cleanup_buf Buf bytes = {0};
    for (; records->kind; records++) {
        put_u8(&bytes, records->kind);
        put_u16(&bytes, strlen(records->path));
        put_u64(&bytes, records->claimed_size ?: strlen(records->contents));
        buf_printf(&bytes, "%s%s", records->path, records->contents);
    }
    buf_add(&bytes, (char[11]){'.'}, 11);
    CacheWriter *writer;
    assert_int_equal(cache_writer_new(cache, &writer, error), 0);
    int result = 0;
    for (size_t i = 0; i < buf_size(&bytes) && result == 0; i++)
        result = cache_writer_feed(writer, buf_data(&bytes) + i, 1, error);
    cleanup_close int entry =
        result < 0 ? result : cache_writer_commit(writer, key, UINT64_MAX, error);
    cache_writer_free(writer);
    return MIN(entry, 0);
}

static void test_files_and_links_arrive(void **state) {
    const Record records[] = {
        {'f', "a/empty", ""}, {'x', "a/b/run", "text"}, {'l', "bin/run", "../a/b/run"}, {0}};
    Error error;
    assert_int_equal(receive("good", records, &error), 0);
    assert_int_equal(receive("good", records, &error), 0);
    cleanup_close int entry = package_entry_hold(cache, "good", false);
    assert_true(entry >= 0);
    cleanup_free char *link = path_join(cache, "good/files/bin/run");
    cleanup_buf Buf text = {0};
    assert_int_equal(read_file(AT_FDCWD, link, 99, &text, &error), 0);
    assert_string_equal(buf_data(&text), "text");
    assert_int_equal(access(link, X_OK), 0);
}

static void test_nothing_lands_outside_or_in_part(void **state) {
    cleanup_free char *outside = path_join(top, "escaped");
    const Record cases[][4] = {
        {{'f', "../../../escaped", "x"}},
        {{'f', outside, "x"}},
        {{'f', "", "x"}},
        {{'l', "link", top}},
        {{'l', "link", "../../.."}},
        {{'l', "link", "."}, {'f', "link/through", "x"}},
        {{'l', "link", "target"}, {'f', "link", "x"}},
        {{'f', "twice", "x"}, {'f', "twice", "y"}},
        {{'f', "huge", "x", UINT64_MAX}},
        {{'f', "short", "x", 1000}},
        {{'p', "fifo", ""}},
        {{'.', "", ""}, {'f', "late", "x"}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Error error;
        if (receive("bad", cases[i], &error) == 0)
            fail_msg("case %zu was accepted", i);
        assert_int_equal(package_entry_hold(cache, "bad", false), -ENOENT);
        assert_int_equal(access(outside, F_OK), -1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_and_links_arrive),
        cmocka_unit_test(test_nothing_lands_outside_or_in_part),
    };
    if (!mkdtemp(top))
        return 1;
    cache = path_join(top, "cache");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_tree(AT_FDCWD, top);
    return failures;
}
