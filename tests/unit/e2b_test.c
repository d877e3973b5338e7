#include "unit.h"

#include "base/alloc.h"
#include "server/e2b/framing/frame.h"
#include "server/e2b/framing/multipart.h"

#define TYPE "multipart/form-data; boundary=XX"
#define HEAD(parameters) "--XX\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"

/* What the parser makes of `body`, given `step` bytes at a time: [name|filename|contents] for each
 * part, then a full stop if it is complete, or the error. */
static char *parse(const char *type, const char *body, size_t step) {
    cleanup(multipart_clear) Multipart parser = {0};
    cleanup_buf Buf input = {0}, out = {0};
    Error error;
    int event = multipart_init(&parser, type, &error);
    for (size_t at = 0, size = strlen(body); at < size && event >= 0; at += step) {
        buf_add(&input, body + at, MIN(step, size - at));
        while ((event = multipart_next(&parser, &input, &out, &error)) > MULTIPART_MORE) {
            if (event == MULTIPART_BEGIN)
                buf_printf(&out, "[%s|%s|", parser.name ?: "-", parser.filename ?: "-");
            else if (event == MULTIPART_END)
                put_u8(&out, ']');
        }
        assert_true(event < 0 || buf_size(&input) <= PART_HEAD_MAX);
    }
    if (event < 0)
        return xstrdup(error.message);
    if (multipart_is_complete(&parser))
        put_u8(&out, '.');
    return buf_take(&out);
}

static void multipart_is_the_same_however_it_is_split(void **state) {
    static const char *const cases[][2] = {
        {HEAD("name=file") "one\r\n--XX--\r\n", "[file|-|one]."},
        {"preamble--XX\r\n" HEAD("name=a") "\r\n--XX--epilogue\r\n--XX\r\n", "[a|-|]."},
        {HEAD("name=a") "\r\n--X\r\r\n-\r\n" HEAD("name=b") "--XX\r\n--XX--",
         "[a|-|\r\n--X\r\r\n-][b|-|--XX]."},
        {HEAD("filename=\"/a; name=b%22 %41\"; NAME=\"file\"") "\r\n--XX--",
         "[file|/a; name=b\" %41|]."},
        {HEAD("filename=\"a\\\\b\\c\\\"\"") "\r\n--XX--", "[-|a\\b\\c\"|]."},
        {HEAD("name=\"open") "\r\n--XX--", "[-|-|]."},
        {"--XX \t\r\nA: b\r\ncontent-disposition: x;name=a\r\n\r\n1\r\n--XX--", "[a|-|1]."},
        {"--XX--", "."},
        {HEAD("name=a") "1\r\n--XX", "[a|-|1]"},
        {"no delimiter at all", ""},
        {"--XX\r\n\r\n1\r\n--XX--", "a part has no Content-Disposition"},
        {HEAD("name=a") "1\r\n--XXY\r\n\r\n", "the multipart boundary occurs inside a part"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t step = 1; step <= strlen(cases[i][0]); step++)
            assert_made(parse(TYPE, cases[i][0], step), cases[i][1]);
}

static void multipart_has_bounds(void **state) {
    cleanup_free char *endless = xasprintf("--XX\r\nA: %0*d", (int)PART_HEAD_MAX, 0);
    cleanup_free char *wide = xasprintf("multipart/form-data; boundary=%071d", 0);
    const char *const types[] = {"multipart/form-data", "x; boundary=", "x; boundary=\"a", wide};
    assert_made(parse(TYPE, endless, 1000), "a part's fields are over 16 KiB");
    assert_made(parse("x; a; boundary=\"a b\"", "--a b--", 3), ".");
    for (size_t i = 0; i < COUNT(types); i++)
        assert_made(parse(types[i], "", 1),
                    "a multipart body needs a boundary of 1 to 70 characters");
}

static void a_frame_is_taken_once_it_is_whole(void **state) {
    cleanup_buf Buf frames = {0}, input = {0}, payloads = {0};
    cleanup_json json_t *message = json_pack("{si}", "a", 1);
    frame_put(&frames, FRAME_MESSAGE, message);
    assert_memory_equal(buf_data(&frames), "\0\0\0\0\7{\"a\":1}", 12);
    frame_put(&frames, FRAME_MESSAGE, message);
    for (size_t i = 0; i < buf_size(&frames); i++) {
        buf_add(&input, buf_data(&frames) + i, 1);
        assert_int_equal(frame_take(&input, &payloads, NULL), i % 12 == 11);
    }
    assert_string_equal(buf_data(&payloads), "{\"a\":1}{\"a\":1}");
    assert_int_equal(buf_size(&input), 0);
}

static void a_bad_frame_is_refused_by_its_head(void **state) {
    cleanup_buf Buf compressed = {0}, huge = {0}, payload = {0};
    buf_add(&compressed, "\1\0\0\0\2", 5);
    assert_int_equal(frame_take(&compressed, &payload, NULL), -EINVAL);
    put_u8(&huge, FRAME_MESSAGE);
    put_u32(&huge, FRAME_MAX + 1);
    assert_int_equal(frame_take(&huge, &payload, NULL), -EMSGSIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multipart_is_the_same_however_it_is_split),
        cmocka_unit_test(multipart_has_bounds),
        cmocka_unit_test(a_frame_is_taken_once_it_is_whole),
        cmocka_unit_test(a_bad_frame_is_refused_by_its_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
