#include "server/v1/events.h"

#include "base/text.h"

bool events_are_wanted(const Call *call) {
    return http_has_token(&call->head, "Accept", "text/event-stream");
}

void events_begin(Call *call, int status) {
    http_add(&call->reply, "X-Accel-Buffering", "no");
    call_begin(call, status, "text/event-stream", HTTP_STREAMED);
    call_heartbeat(call, ":\n\n");
}

/* Compact JSON has no line breaks, so it is always one data line. */
void events_add(Buf *out, const char *name, json_t *data) {
    buf_printf(out, "event: %s\ndata: ", name);
    json_append(out, data, 0);
    buf_add_text(out, "\n\n");
    json_decref(data);
}

void events_add_output(Buf *out, bool is_stderr, const void *data, size_t size) {
    if (size == 0)
        return;
    json_t *event = json_pack("{so}", "text", json_from_bytes(data, size));
    if (!utf8_valid(data, size))
        json_object_set_new(event, "base64", json_base64(data, size));
    events_add(out, is_stderr ? "stderr" : "stdout", event);
}
