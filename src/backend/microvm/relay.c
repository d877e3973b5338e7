#include "backend/microvm/relay.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"
#include "wire/boot.h"

#define RETRY_US 500

typedef struct Link {
    int ours;
    int listener; /* -1 for the socket at which the monitor listens */
    int theirs;
} Link;

void close_all_but(const int *kept, size_t count) {
    for (unsigned first = STDERR_FILENO + 1, next = 0; next != ~0U; first = next + 1) {
        next = ~0U;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= first)
                next = MIN(next, (unsigned)kept[i]);
        close_range(first, next - 1, 0);
    }
}

static void copy_to_end(int from, int to) {
    char chunk[64 * KIB];
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) > 0;)
        if (write_all(to, chunk, (size_t)got) < 0)
            break;
    shutdown(to, SHUT_WR);
}

static void *copy_inwards(void *arg) {
    const Link *link = arg;
    copy_to_end(link->ours, link->theirs);
    return NULL;
}

/* The monitor takes a moment to start. hutch-vm bounds the wait. */
static int connect_control(void) {
    const struct sockaddr_un address = {AF_UNIX, MONITOR_CONTROL};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        usleep(RETRY_US);
    return fd;
}

/* A port takes one connection, which hutch-init makes before any code runs. */
static void *carry(void *arg) {
    Link *link = arg;
    link->theirs =
        link->listener < 0 ? connect_control() : accept4(link->listener, NULL, NULL, SOCK_CLOEXEC);
    close_fd(&link->listener);
    pthread_t inwards;
    if (link->theirs < 0 || pthread_create(&inwards, NULL, copy_inwards, link) != 0)
        _exit(1);
    copy_to_end(link->theirs, link->ours);
    return NULL;
}

static int listen_on_port(int port, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, MONITOR_VSOCK "_%d", port);
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        return fail_errno(error, "cannot listen at %s", address.sun_path);
    return take_fd(&fd);
}

int relay_start(const MonitorSetup *setup, Error *error) {
    cleanup_close int channel = listen_on_port(PORT_CHANNEL, error);
    TRY(channel);
    cleanup_close int boot = listen_on_port(PORT_BOOT, error);
    TRY(boot);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno(error, "cannot start the monitor's relay") : 0;

    Link links[] = {{setup->channel, channel}, {setup->boot, boot}, {setup->control, -1}};
    const int kept[] = {setup->channel, channel, setup->boot, boot, setup->control};
    close_all_but(kept, COUNT(kept));
    for (Link *link = links; link < links + COUNT(links); link++)
        if (link->ours >= 0 && pthread_create(&(pthread_t){0}, NULL, carry, link) != 0)
            _exit(1);
    for (;;)
        pause();
}
