/* The frames of a Connect RPC stream: a flag byte, a big-endian u32 length, then that much JSON.
 * Everything here is pure. */
#pragma once

#include "base/json.h"

#define FRAME_MAX (4 * MIB)

typedef enum FrameFlag { FRAME_MESSAGE = 0, FRAME_END = 2 } FrameFlag;

/* Moves the payload of the first frame of `input` to the end of `payload`, and returns 1; or 0 if
 * that frame is not whole yet. A client sends only uncompressed messages, so any other flag is
 * -EINVAL. A length over FRAME_MAX is -EMSGSIZE as soon as it is known. */
int frame_take(Buf *input, Buf *payload, Error *error);
void frame_put(Buf *out, FrameFlag flag, const json_t *message);
void frame_put_text(Buf *out, FrameFlag flag, const Buf *text);
