/* O_NONBLOCK cannot simply be set, since the flag is shared with every other process that has the
 * descriptor, the user's shell among them. */
#include "cli/run/printer.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/loop/timer.h"

#define PIECE_HEADER_SIZE 5

typedef enum WriteMode { UNKNOWN, PLAIN, NO_WAIT, POLLED, BROKEN } WriteMode;

struct Printer {
    const PrinterHandler *handler;
    void *arg;
    Buf queue;      /* pieces: a descriptor, then bytes with their length */
    size_t written; /* of the first piece */
    WriteMode modes[3];
    bool held;
    struct event *writable[3];
};

/* Returns how much was taken, which is all of it once the descriptor is broken. */
static size_t write_some(Printer *printer, int fd, const void *data, size_t size) {
    WriteMode *mode = &printer->modes[fd];
    struct stat status;
    if (*mode == UNKNOWN)
        *mode = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? PLAIN : NO_WAIT;
    ssize_t wrote = (ssize_t)size;
    if (*mode == NO_WAIT) {
        wrote = pwritev2(fd, &(struct iovec){(void *)data, size}, 1, -1, RWF_NOWAIT);
        if (wrote < 0 && errno == EOPNOTSUPP)
            *mode = POLLED;
    }
    /* Terminals, and pipes before Linux 6.4. Where poll() finds room, this much fits. */
    if (*mode == POLLED)
        wrote = poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) == 1
                    ? write(fd, data, MIN(size, PIPE_BUF))
                    : 0;
    if (*mode == PLAIN)
        wrote = write(fd, data, size);
    if (wrote >= 0 || errno == EAGAIN || errno == EINTR)
        return (size_t)MAX(wrote, 0);
    *mode = BROKEN;
    printer->handler->failed(printer->arg, errno);
    return size;
}

/* Returns the descriptor that must have room before more can be written, or -1 when all is. */
static int write_queue(Printer *printer) {
    while (buf_size(&printer->queue) > 0) {
        Reader reader = reader_of(buf_data(&printer->queue), buf_size(&printer->queue));
        int fd = get_u8(&reader);
        size_t size;
        const char *data = get_bytes(&reader, &size);
        size_t wrote = write_some(printer, fd, data + printer->written, size - printer->written);
        if (wrote == 0)
            return fd;
        if ((printer->written += wrote) == size) {
            buf_drain(&printer->queue, PIECE_HEADER_SIZE + size);
            printer->written = 0;
        }
    }
    return -1;
}

static void on_writable(evutil_socket_t fd, short what, void *arg) {
    Printer *printer = arg;
    if (printer->held)
        return;
    int waiting = write_queue(printer);
    if (waiting >= 0)
        event_add(printer->writable[waiting], NULL);
    else
        printer->handler->backlog(printer->arg, false);
}

Printer *printer_new(struct event_base *base, const PrinterHandler *handler, void *arg) {
    Printer *printer = NEW(Printer);
    *printer = (Printer){.handler = handler, .arg = arg};
    for (int fd = 1; fd <= 2; fd++)
        printer->writable[fd] = xevent_new(base, fd, EV_WRITE, on_writable, printer);
    return printer;
}

void printer_write(Printer *printer, int fd, const void *data, size_t size) {
    bool idle = buf_size(&printer->queue) == 0;
    size_t wrote = idle && !printer->held ? write_some(printer, fd, data, size) : 0;
    if (wrote == size)
        return;
    put_u8(&printer->queue, (uint8_t)fd);
    put_bytes(&printer->queue, (const char *)data + wrote, size - wrote);
    if (idle) {
        event_add(printer->writable[fd], NULL);
        printer->handler->backlog(printer->arg, true);
    }
}

void printer_hold(Printer *printer, bool held) {
    printer->held = held;
    if (!held)
        event_soon(printer->writable[STDOUT_FILENO]);
}

void printer_free(Printer *printer, bool finish) {
    for (int fd; (fd = write_queue(printer)) >= 0 && finish;)
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    event_free(printer->writable[1]);
    event_free(printer->writable[2]);
    buf_clear(&printer->queue);
    free(printer);
}
