#include "server/e2b/framing/frame.h"

int frame_take(Buf *input, Buf *payload, Error *error) {
    Reader reader = reader_of(buf_data(input), buf_size(input));
    uint8_t flag = get_u8(&reader);
    uint32_t size = get_u32(&reader);
    if (reader.bad)
        return 0;
    if (flag != FRAME_MESSAGE)
        return fail(error, EINVAL, "a frame has the flags %u; only plain messages are read", flag);
    if (size > FRAME_MAX)
        return fail(error, EMSGSIZE, "a message is over %ju MiB", (uintmax_t)(FRAME_MAX / MIB));
    const void *data = get_raw(&reader, size);
    if (reader.bad)
        return 0;
    buf_add(payload, data, size);
    buf_drain(input, buf_size(input) - reader.left);
    return 1;
}

void frame_put(Buf *out, FrameFlag flag, const json_t *message) {
    cleanup_buf Buf text = {0};
    json_append(&text, message, 0);
    frame_put_text(out, flag, &text);
}

void frame_put_text(Buf *out, FrameFlag flag, const Buf *text) {
    put_u8(out, flag);
    put_bytes(out, buf_data(text), buf_size(text));
}
