/* The server's log: one JSON object a line, on standard error. */
#pragma once

#include "base/json.h"

/* Writes `time` and `event`, then the members of `fields`, which it takes. A line that the reader
 * is not ready for is dropped and counted, because waiting would stop every client. */
void log_event(const char *event, json_t *fields);
printf_like(2, 3) void log_message(const char *event, const char *format, ...);
uint64_t log_dropped(void);
