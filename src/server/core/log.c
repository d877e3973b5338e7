#include "server/core/log.h"

#include <limits.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"

static uint64_t dropped;

void log_event(const char *event, json_t *fields) {
    char time[TIMESTAMP_SIZE];
    cleanup_json json_t *record =
        json_pack("{ss ss}", "time", timestamp_format(clock_unix(), time), "event", event);
    json_object_update_new(record, fields);
    cleanup_buf Buf line = {0};
    json_append(&line, record, JSON_ENSURE_ASCII);
    put_u8(&line, '\n');
    /* The descriptor is shared with whoever started us, so it cannot be made non-blocking. A pipe
     * that polls as writable takes PIPE_BUF bytes at once. */
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (buf_size(&line) > PIPE_BUF || poll(&out, 1, 0) != 1 ||
        write(out.fd, buf_data(&line), buf_size(&line)) < 0)
        dropped++;
}

void log_message(const char *event, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *message = xvasprintf(format, args);
    va_end(args);
    log_event(event, json_pack("{so}", "message", json_from_text(message)));
}

uint64_t log_dropped(void) {
    return dropped;
}
