#include "server/core/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "http/url.h"

#define CONNECT_TIMEOUT_S 10

static int parse_unix(const char *path, Address *out, Error *error) {
    if (!*path || strlen(path) >= sizeof out->local.sun_path)
        return fail(error, EINVAL, "the path of a Unix socket must be 1 to %zu bytes",
                    sizeof out->local.sun_path - 1);
    *out = (Address){.local.sun_family = AF_UNIX, .size = sizeof out->local};
    memcpy(out->local.sun_path, path, strlen(path) + 1);
    return 0;
}

int address_resolve(const char *text, uint16_t default_port, Address *out, Error *error) {
    if (text_after(text, "unix:"))
        return parse_unix(text_after(text, "unix:"), out, error);
    uint16_t port = default_port;
    cleanup_free char *host = url_split_authority(text, &port);
    if (!host || (port == 0 && !text_ends_with(text, ":0")))
        return fail(error, EINVAL, "\"%s\" is not HOST:PORT or unix:PATH", text);
    char digits[8];
    snprintf(digits, sizeof digits, "%u", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(host, digits, &hints, &found);
    if (problem || !found)
        return fail(error, EINVAL, "cannot find the host %s: %s", host, gai_strerror(problem));
    /* Both ends prefer IPv4, so that they agree on what "localhost" is. */
    const struct addrinfo *best = found;
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        if (each->ai_family == AF_INET && best->ai_family != AF_INET)
            best = each;
    *out = (Address){.size = best->ai_addrlen};
    memcpy(&out->storage, best->ai_addr, best->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

bool address_is_local(const Address *address) {
    const void *raw = &address->storage;
    if (address->any.sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)raw)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)raw)->sin6_addr);
    return true;
}

uint16_t address_port(const Address *address) {
    const void *raw = &address->storage;
    if (address->any.sa_family == AF_INET)
        return ntohs(((const struct sockaddr_in *)raw)->sin_port);
    if (address->any.sa_family == AF_INET6)
        return ntohs(((const struct sockaddr_in6 *)raw)->sin6_port);
    return 0;
}

char *address_url(const Address *address) {
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (address->any.sa_family == AF_UNIX)
        return xasprintf("unix:%s", address->local.sun_path);
    getnameinfo(&address->any, address->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

int address_connect(const Address *address, Error *error) {
    cleanup_free char *url = address_url(address);
    struct timeval patience = {.tv_sec = CONNECT_TIMEOUT_S};
    cleanup_close int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, &address->any, address->size) < 0 || set_nonblocking(fd) < 0) {
        errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
        return fail_errno(error, "cannot reach a server at %s", url);
    }
    return take_fd(&fd);
}

static void remove_if_stale(const Address *address) {
    struct stat status;
    if (lstat(address->local.sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = address_connect(address, NULL);
    if (fd == -ECONNREFUSED)
        address_unlink(address);
    close_fd(&fd);
}

int address_listen(Address *address, Error *error) {
    cleanup_free char *url = address_url(address);
    bool is_unix = address->any.sa_family == AF_UNIX;
    if (is_unix)
        remove_if_stale(address);
    cleanup_close int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* On Linux the file that bind() makes takes its mode from the socket. */
    if (fd < 0 || (is_unix && fchmod(fd, 0600) < 0) ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, address->size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        (!is_unix && getsockname(fd, &address->any, &address->size) < 0))
        return fail_errno(error, "cannot listen on %s", url);
    return take_fd(&fd);
}

void address_unlink(const Address *address) {
    if (address->any.sa_family == AF_UNIX)
        unlink(address->local.sun_path);
}
