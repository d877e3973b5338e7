/* Server-sent events, as runs and processes send them. */
#pragma once

#include "server/http/call.h"

bool events_are_wanted(const Call *call);
void events_begin(Call *call, int status);
/* Takes `data`. */
void events_add(Buf *out, const char *name, json_t *data);
/* An event with "text", and "base64" too unless the bytes are UTF-8. Nothing for no bytes. */
void events_add_output(Buf *out, bool is_stderr, const void *data, size_t size);
