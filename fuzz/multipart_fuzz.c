/* E2B's request bodies. The first byte is the size of a read, the first line the Content-Type.
 * However a body is split, the same parts come out, and little of it is held meanwhile. */
#include "fuzz.h"
#include "server/e2b/framing/frame.h"
#include "server/e2b/framing/multipart.h"

/* Writes down all that the parser said, and returns whether the body was whole. */
static bool transcribe(const char *type, Reader body, size_t read_size, Buf *out) {
    cleanup(multipart_clear) Multipart parser = {0};
    cleanup_buf Buf input = {0};
    Error error = {0};
    int event = multipart_init(&parser, type, &error);
    while (accepted(event, &error) && (event != MULTIPART_MORE || body.left > 0)) {
        if (event == MULTIPART_MORE) {
            CHECK(buf_size(&input) <= PART_HEAD_MAX);
            size_t size = MIN(read_size, body.left);
            buf_add(&input, get_raw(&body, size), size);
        }
        event = multipart_next(&parser, &input, out, &error);
        if (event == MULTIPART_BEGIN)
            buf_printf(out, "<%s %s>", parser.name ?: "", parser.filename ?: "");
        if (event == MULTIPART_END)
            buf_add_text(out, "</>");
    }
    return multipart_is_complete(&parser);
}

static void take_frames(Reader body) {
    cleanup_buf Buf input = {0}, payloads = {0};
    Error error = {0};
    size_t frames = 0;
    buf_add(&input, body.next, body.left);
    for (int taken; accepted(taken = frame_take(&input, &payloads, &error), &error) && taken;)
        frames++;
    CHECK(5 * frames + buf_size(&payloads) + buf_size(&input) == body.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Reader body = reader_of(data, size);
    size_t read_size = 1 + get_u8(&body);
    cleanup_free char *type = next_text(&body, '\n');
    cleanup_buf Buf whole = {0}, split = {0};
    CHECK(transcribe(type, body, SIZE_MAX, &whole) == transcribe(type, body, read_size, &split));
    CHECK(same_bytes(&whole, buf_data(&split), buf_size(&split)));
    take_frames(body);
    return 0;
}
