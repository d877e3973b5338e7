/* getaddrinfo() gives the answers that the rest of the host gets, but it blocks, so each lookup has
 * a thread. The thread touches only the answer in its own Lookup, and hands that back through a
 * pipe. A lookup cannot be stopped: a cancelled one is dropped when it comes back. */
#include "proxy/core/resolve.h"

#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/io.h"

#define THREADS_MAX 4096
/* As many as a sandbox can have connections. Cancelled lookups count until they return, so dropping
 * connections does not buy more threads. */
#define THREADS_PER_OWNER 400
#define THREAD_STACK_SIZE (512 * KIB)

struct Resolver {
    int pipe[2];
    struct event *readable;
    LIST_HEAD(, Lookup) running;
};

struct Lookup {
    LIST_ENTRY(Lookup) link;
    uint32_t owner;
    char host[HOST_SIZE];
    bool exact;
    int done_fd;
    pthread_t thread;
    Resolved *resolved; /* NULL once cancelled */
    void *arg;
    int status;
    Addresses addresses;
};

static void keep_address(Addresses *addresses, const struct addrinfo *info) {
    struct in6_addr *address = &addresses->list[addresses->count++];
    if (info->ai_family == AF_INET6) {
        *address = ((const struct sockaddr_in6 *)info->ai_addr)->sin6_addr;
        return;
    }
    address->s6_addr32[2] = htonl(0xffff);
    address->s6_addr32[3] = ((const struct sockaddr_in *)info->ai_addr)->sin_addr.s_addr;
}

static void *look_up(void *arg) {
    Lookup *lookup = arg;
    /* Search domains are off, or api.example.com could become api.example.com.corp.example. The
     * setting is per thread. */
    if (lookup->exact && res_init() == 0)
        _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    lookup->status = getaddrinfo(lookup->host, NULL, &hints, &found);
    for (const struct addrinfo *info = found; info; info = info->ai_next)
        if (lookup->addresses.count < ADDRESSES_MAX)
            keep_address(&lookup->addresses, info);
    if (found)
        freeaddrinfo(found);
    if (write_all(lookup->done_fd, (void *)&lookup, sizeof lookup) < 0)
        abort();
    return NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *arg) {
    cleanup_free Lookup *lookup = NULL;
    if (read(fd, (void *)&lookup, sizeof lookup) != sizeof lookup)
        return;
    pthread_join(lookup->thread, NULL);
    LIST_REMOVE(lookup, link);
    Error why;
    error_set(&why, EHOSTUNREACH, "cannot look up %s: %s", lookup->host,
              gai_strerror(lookup->status));
    if (lookup->resolved)
        lookup->resolved(lookup->arg, &lookup->addresses, lookup->addresses.count ? NULL : &why);
}

int resolver_new(struct event_base *base, Resolver **out, Error *error) {
    cleanup_free Resolver *resolver = NEW(Resolver);
    if (pipe2(resolver->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot make a pipe");
    resolver->readable =
        event_new(base, resolver->pipe[0], EV_READ | EV_PERSIST, on_readable, NULL);
    if (!resolver->readable || event_add(resolver->readable, NULL) < 0)
        abort();
    *out = TAKE(resolver);
    return 0;
}

void resolver_free(Resolver *resolver) {
    if (!resolver)
        return;
    event_free(resolver->readable);
    /* A thread that is still running will write to the pipe. */
    if (LIST_EMPTY(&resolver->running)) {
        close(resolver->pipe[0]);
        close(resolver->pipe[1]);
    }
    free(resolver);
}

static bool is_busy(const Resolver *resolver, uint32_t owner) {
    size_t all = 0, own = 0;
    for (const Lookup *at = LIST_FIRST(&resolver->running); at; at = LIST_NEXT(at, link)) {
        all += at->owner != OWNER_PROXY;
        own += at->owner == owner;
    }
    return owner == OWNER_PROXY ? own >= THREADS_MAX
                                : all >= THREADS_MAX || own >= THREADS_PER_OWNER;
}

Lookup *lookup_start(Resolver *resolver, uint32_t owner, const char *host, bool exact,
                     Resolved *resolved, void *arg, Error *error) {
    cleanup_free Lookup *lookup = NEW(Lookup);
    *lookup = (Lookup){.owner = owner,
                       .exact = exact,
                       .done_fd = resolver->pipe[1],
                       .resolved = resolved,
                       .arg = arg};
    snprintf(lookup->host, sizeof lookup->host, "%s", host);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int code = is_busy(resolver, owner)
                   ? EAGAIN
                   : pthread_create(&lookup->thread, &attributes, look_up, lookup);
    pthread_attr_destroy(&attributes);
    if (code) {
        error_set(error, code, "cannot look up %s: too many lookups are under way", host);
        return NULL;
    }
    LIST_INSERT_HEAD(&resolver->running, lookup, link);
    return TAKE(lookup);
}

void lookup_cancel(Lookup *lookup) {
    if (lookup)
        lookup->resolved = NULL;
}
