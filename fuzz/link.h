/* What the two targets for the link between the engine and hutch-proxy share. The linker puts the
 * input in place of the socket: each message is its bytes, then the bytes that a descriptor sent
 * with it gives, if there are any. Both carry a length of two bytes. */
#pragma once

#include <signal.h>
#include <sys/socket.h>

#include "base/io.h"
#include "fuzz.h"
#include "policy/net/proxy_messages.h"

/* Turns of the loop between messages, in which what one began can go on. */
#define QUIET_TURNS 4

static Reader link_input;
static unsigned link_turns;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
ssize_t __wrap_receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count);
ssize_t __wrap_send_with_fds(int socket, const void *data, size_t size, const int *fds,
                             size_t count);

/* Each target checks what its side sends. `fd` is -1 if none goes with it. */
static void check_sent(unsigned type, uint32_t session, Reader *fields, int fd);

static void *next_part(size_t *size) {
    size_t most = get_u16(&link_input);
    if (link_input.bad)
        link_input = reader_of("", 0);
    return next_piece(&link_input, most, size);
}

static int socket_holding(const void *data, size_t size) {
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    CHECK(write(pair[1], data, size) == (ssize_t)size);
    close(pair[1]);
    return pair[0];
}

ssize_t __wrap_receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count) {
    if (++link_turns % QUIET_TURNS != 0)
        return -EAGAIN;
    size_t message_size, attached_size;
    cleanup_free void *message = next_part(&message_size);
    cleanup_free void *attached = next_part(&attached_size);
    *count = attached_size > 0;
    if (*count)
        fds[0] = socket_holding(attached, attached_size);
    memcpy(data, message, MIN(message_size, size));
    return (ssize_t)MIN(message_size, size);
}

ssize_t __wrap_send_with_fds(int socket, const void *data, size_t size, const int *fds,
                             size_t count) {
    Reader fields = reader_of(data, size);
    unsigned type = get_u8(&fields);
    uint32_t session = get_u32(&fields);
    CHECK(size <= LINK_MESSAGE_MAX);
    check_sent(type, session, &fields, count ? fds[0] : -1);
    return (ssize_t)size;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void link_input_start(const uint8_t *data, size_t size) {
    signal(SIGPIPE, SIG_IGN);
    link_input = reader_of(data, size);
    link_turns = 0;
}

/* LeakSanitizer does not see descriptors. */
static unsigned open_descriptors(void) {
    unsigned count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}
