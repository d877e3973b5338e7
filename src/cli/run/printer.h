/* Passes the code's output on to ours, in order and without ever blocking: a reader that stalls
 * must not keep the timeout or the limits from being enforced. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

typedef struct Printer Printer;

typedef struct PrinterHandler {
    void (*backlog)(void *arg, bool waiting);
    /* Later output to that descriptor is dropped. */
    void (*failed)(void *arg, int code);
} PrinterHandler;

Printer *printer_new(struct event_base *base, const PrinterHandler *handler, void *arg);
/* `fd` is 1 or 2. */
void printer_write(Printer *printer, int fd, const void *data, size_t size);
/* While it is held, output only queues up. */
void printer_hold(Printer *printer, bool held);
/* With `finish`, first writes what is left, however long that takes. */
void printer_free(Printer *printer, bool finish);
