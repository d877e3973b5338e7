/* What a server sends back, as a stream and as WebSocket frames. The first byte is the size of a
 * read and the first line the secret. No length changes, the stream never shows the secret, and
 * what waits does not depend on the secret. */
#include "fuzz.h"
#include "policy/net/network.h"
#include "proxy/mask.h"

/* Returns how much had passed before the end. */
static size_t pass(const char *secret, Reader input, size_t read_size,
                   void (*feed)(Mask *, const void *, size_t, Buf *), Buf *out) {
    cleanup(mask_clear) Mask mask = {0};
    mask_add(&mask, secret);
    for (size_t size; input.left > 0;) {
        cleanup_free char *piece = next_piece(&input, read_size, &size);
        feed(&mask, piece, size, out);
    }
    size_t passed = buf_size(out);
    mask_finish(&mask, out);
    return passed;
}

/* Another secret, whose every form is as long. */
static char *sibling_of(const char *secret) {
    char *sibling = xstrdup(secret);
    for (char *at = sibling; *at; at++)
        if (*at >= 'a' && *at < 'z')
            ++*at;
    return sibling;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Reader input = reader_of(data, size);
    size_t read_size = 1 + get_u8(&input);
    cleanup_free char *secret = next_text(&input, '\n'), *sibling = sibling_of(secret);
    if (!header_value_is_safe(secret, strlen(secret)))
        return 0;
    cleanup_buf Buf stream = {0}, frames = {0}, other_stream = {0}, other_frames = {0};
    CHECK(pass(secret, input, read_size, mask_feed, &stream) ==
          pass(sibling, input, read_size, mask_feed, &other_stream));
    CHECK(pass(secret, input, read_size, mask_feed_frames, &frames) ==
          pass(sibling, input, SIZE_MAX, mask_feed_frames, &other_frames));
    CHECK(buf_size(&stream) == input.left);
    if (strlen(secret) >= MASKED_SIZE_MIN && !strchr(secret, '*'))
        CHECK(!memmem(buf_data(&stream), buf_size(&stream), secret, strlen(secret)));
    return 0;
}
