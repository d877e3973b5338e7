/* The proxy's parsers, and its confinement. */
#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "confine/landlock.h"
#include "proxy/confine.h"
#include "proxy/mask.h"
#include "proxy/sniff.h"

/* A ClientHello with one server_name extension for each name, in records of at most `piece`. */
static void make_hello(Buf *out, const char *names, size_t piece) {
    cleanup_buf Buf body = {0}, extensions = {0}, message = {0};
    cleanup_strv Strv list = {0};
    strv_split(&list, names, " ");
    STRV_FOREACH (name, &list) {
        put_u16(&extensions, 0);
        put_u16(&extensions, strlen(name) + 5);
        put_u16(&extensions, strlen(name) + 3);
        put_u8(&extensions, 0);
        put_u16(&extensions, strlen(name));
        buf_add_text(&extensions, name);
    }
    buf_add(&body, (char[35]){3, 3}, 35);
    buf_add(&body, "\0\2\x13\x01\1\0", 6);
    put_u16(&body, buf_size(&extensions));
    buf_add(&body, buf_data(&extensions), buf_size(&extensions));
    put_u32(&message, 1U << 24 | buf_size(&body));
    buf_add(&message, buf_data(&body), buf_size(&body));
    for (size_t size; (size = MIN(piece, buf_size(&message))) > 0; buf_drain(&message, size)) {
        buf_add(out, "\x16\3\1", 3);
        put_u16(out, size);
        buf_add(out, buf_data(&message), size);
    }
}

static Sniffed classify_hello(const char *names, size_t piece, char *name) {
    cleanup_buf Buf hello = {0};
    make_hello(&hello, names, piece);
    for (size_t size = 0; size < buf_size(&hello); size++)
        assert_int_equal(sniff_protocol(buf_data(&hello), size, name), SNIFF_INCOMPLETE);
    return sniff_protocol(buf_data(&hello), buf_size(&hello), name);
}

static void test_the_name_is_found_however_the_hello_is_split(void **state) {
    char name[HOST_SIZE];
    for (size_t piece = 1; piece < 80; piece++) {
        assert_int_equal(classify_hello("API.test", piece, name), SNIFF_TLS);
        assert_string_equal(name, "api.test");
    }
    assert_int_equal(classify_hello("", 999, name), SNIFF_TLS);
    assert_string_equal(name, "");
    assert_int_equal(classify_hello("api.test other.test", 999, name), SNIFF_BAD_TLS);
    assert_int_equal(classify_hello("api.test/", 999, name), SNIFF_BAD_TLS);
}

static void test_other_openings(void **state) {
    static const struct {
        const char *text;
        Sniffed sniffed;
    } cases[] = {
        {"GET / HTTP/1.1\r\n", SNIFF_HTTP},
        {"\r\nget\t/ http/1.0", SNIFF_HTTP},
        {"GET /a", SNIFF_INCOMPLETE},
        {"SET a b\r\n", SNIFF_OTHER},
        {"*1\r\n", SNIFF_OTHER},
        {"SSH-2.0-x", SNIFF_OTHER},
    };
    char name[HOST_SIZE];
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(sniff_protocol(cases[i].text, strlen(cases[i].text), name),
                         cases[i].sniffed);
}

static void expect_masked(void (*feed)(Mask *, const void *, size_t, Buf *), const char *given,
                          const char *expected) {
    size_t size = strlen(given);
    for (size_t piece = 1; piece <= size; piece++) {
        cleanup(mask_clear) Mask mask = {0};
        cleanup_buf Buf out = {0};
        mask_add(&mask, "ababc/d");
        for (size_t at = 0; at < size; at += piece)
            feed(&mask, given + at, MIN(piece, size - at), &out);
        if (feed == mask_feed)
            mask_finish(&mask, &out);
        assert_string_equal(buf_data(&out), expected);
    }
}

static void test_masking_does_not_depend_on_where_reads_end(void **state) {
    expect_masked(mask_feed, "abababc/d ababc%2Fd ababc\\/d abab",
                  "ab******* ********* ******** abab");
    expect_masked(mask_feed_frames,
                  "\x81\x07"
                  "ababc/d"
                  "\x81\x04"
                  "abab",
                  "\x81\x07*******\x81\x04"
                  "abab");
    /* A message in two frames, with a ping between them. */
    expect_masked(mask_feed_frames,
                  "\x01\x0a"
                  "123456abab"
                  "\x89\x07"
                  "ababc/d"
                  "\x80\x03"
                  "c/d",
                  "\x01\x02"
                  "12"
                  "\x89\x07*******\x80\x0b"
                  "3456*******");
}

static size_t passed_at_once(void (*feed)(Mask *, const void *, size_t, Buf *), const char *given) {
    cleanup(mask_clear) Mask mask = {0};
    cleanup_buf Buf out = {0};
    mask_add(&mask, "secret-key");
    feed(&mask, given, strlen(given), &out);
    assert_null(strchr(buf_data(&out), '*'));
    return buf_size(&out);
}

static void test_a_right_guess_at_a_secret_passes_like_a_wrong_one(void **state) {
    assert_int_equal(passed_at_once(mask_feed, "a guess is secre"),
                     passed_at_once(mask_feed, "a guess is secrx"));
    assert_int_equal(passed_at_once(mask_feed_frames, "\x01\x10it may be: secre"),
                     passed_at_once(mask_feed_frames, "\x01\x10it may be: secrx"));
    assert_int_equal(passed_at_once(mask_feed, "data: secre\n"), strlen("data: secre\n"));
}

static bool opens(const char *path, int flags) {
    cleanup_close int fd = open(path, flags);
    return fd >= 0;
}

static bool makes_socket(int family) {
    cleanup_close int fd = socket(family, SOCK_STREAM, 0);
    return fd >= 0;
}

/* What a child can do, as bits. */
static int probe(bool confined, const char *canary) {
    pid_t child = fork();
    if (child == 0) {
        Error error;
        if (confined && proxy_confine(&error) < 0)
            _exit(0);
        bool can[] = {
            opens("/etc/hosts", O_RDONLY) && makes_socket(AF_INET),
            opens(canary, O_RDONLY),
            opens(canary, O_WRONLY),
            makes_socket(AF_UNIX),
            kill(getpid(), 0) == 0,
            execl("/nonexistent", "x", NULL) < 0 && errno == ENOENT,
        };
        int bits = 0;
        for (size_t i = 0; i < COUNT(can); i++)
            bits |= can[i] << i;
        _exit(bits);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

static void test_the_proxy_confines_itself(void **state) {
    char canary[] = "/tmp/hutch-canary-XXXXXX";
    cleanup_close int fd = mkstemp(canary);
    assert_int_equal(fchmod(fd, 0666), 0);
    int unconfined = probe(false, canary), confined = probe(true, canary);
    unlink(canary);
    assert_int_equal(unconfined, 0x3f);
    assert_int_equal(confined, landlock_abi() ? 0x01 : 0x03);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_name_is_found_however_the_hello_is_split),
        cmocka_unit_test(test_other_openings),
        cmocka_unit_test(test_masking_does_not_depend_on_where_reads_end),
        cmocka_unit_test(test_a_right_guess_at_a_secret_passes_like_a_wrong_one),
        cmocka_unit_test(test_the_proxy_confines_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
