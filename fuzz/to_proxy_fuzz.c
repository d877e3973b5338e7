/* Messages from the engine to hutch-proxy, with the settings, secrets and connections that come
 * with them. Whatever they are, the proxy sends only what the engine can parse, ends when the link
 * does, and leaves nothing over. Nothing is dialled or looked up. */
#include "link.h"
#include "proxy/core/resolve.h"
#include "proxy/core/session.h"
#include "proxy/serve.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size);
Lookup *__wrap_lookup_start(Resolver *resolver, uint32_t owner, const char *host, bool exact,
                            Resolved *resolved, void *arg, Error *error);
int __wrap_event_base_once(struct event_base *base, int fd, short what, event_callback_fn callback,
                           void *arg, const struct timeval *delay);

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size) {
    errno = ENETUNREACH;
    return -1;
}

Lookup *__wrap_lookup_start(Resolver *resolver, uint32_t owner, const char *host, bool exact,
                            Resolved *resolved, void *arg, Error *error) {
    error_set(error, EHOSTUNREACH, "there is no resolver");
    return NULL;
}

/* The pause before a revocation is tried again would take most of the fuzzer's time. */
int __wrap_event_base_once(struct event_base *base, int fd, short what, event_callback_fn callback,
                           void *arg, const struct timeval *delay) {
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void check_sent(unsigned type, uint32_t session, Reader *fields, int fd) {
    cleanup(report_clear) Report report = {0};
    if (type == LINK_REPORT || type == LINK_SECRET || type == LINK_VAULT_SOCKET)
        get_u32(fields);
    if (type == LINK_REPORT)
        get_report(fields, &report);
    if (type == LINK_LEASE)
        CHECK(get_u8(fields) < LEASE_EVENTS);
    if (type == LINK_SECRET || type == LINK_LEASE)
        CHECK(get_u16(fields) < NET_CREDENTIALS_MAX);
    for (int i = 0; i < 2 && (type == LINK_LEASE || type == LINK_AUTHORITY); i++)
        free(get_string(fields, LINK_TEXT_MAX));
    CHECK(type >= LINK_AUTHORITY && reader_done(fields) && fd < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    link_input_start(data, size);
    unsigned descriptors = open_descriptors();
    Error error;
    CHECK(proxy_serve(socket_holding("", 0), &error) == 0);
    CHECK(open_descriptors() == descriptors);
    return 0;
}
