#include "guest/net/dns.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "guest/core/loop.h"
#include "guest/core/uplink.h"
#include "guest/net/dns_message.h"
#include "guest/net/relay.h"
#include "wire/messages.h"
#include "wire/places.h"

#define DNS_PORT 53
#define DATAGRAM_MAX 512

typedef struct PendingQuery {
    DnsQuery query;
    struct sockaddr_in client;
    uint32_t address; /* 0 unless the name is allowed */
} PendingQuery;

static Watch server;

/* SERVFAIL makes getaddrinfo() return EAI_AGAIN at once, as on a machine that is offline. */
static void answer(PendingQuery *lookup) {
    cleanup_buf Buf reply = {0};
    dns_put_reply(&reply, &lookup->query, lookup->address ? DNS_OK : DNS_SERVER_FAILURE,
                  lookup->address);
    sendto(server.fd, buf_data(&reply), buf_size(&reply), 0, (struct sockaddr *)&lookup->client,
           sizeof lookup->client);
    free(lookup);
}

static bool on_ports(void *arg, unsigned kind, Reader *ports) {
    PendingQuery *lookup = arg;
    if (kind == NOTE_PORTS)
        lookup->address = relay_offer(lookup->query.name, ports);
    return kind == NOTE_PORTS;
}

static void on_decided(void *arg, const Error *why) {
    answer(arg);
}

static void on_query(void *arg, short events) {
    static const StreamHandler handler = {.note = on_ports, .closed = on_decided};
    cleanup_free PendingQuery *lookup = NEW(PendingQuery);
    uint8_t datagram[DATAGRAM_MAX];
    socklen_t size = sizeof lookup->client;
    ssize_t got = recvfrom(server.fd, datagram, sizeof datagram, 0,
                           (struct sockaddr *)&lookup->client, &size);
    if (got < 0 || !dns_parse_query(datagram, (size_t)got, &lookup->query))
        return;
    cleanup_buf Buf request = {0};
    put_string(&request, lookup->query.name);
    if (stream_open(uplink_mux(), STREAM_LOOKUP, &request, &handler, lookup, NULL))
        lookup = NULL;
    else
        answer(TAKE(lookup));
}

int dns_start(Error *error) {
    struct sockaddr_in address = {AF_INET, htons(DNS_PORT), {inet_addr(SANDBOX_DNS_ADDRESS)}};
    cleanup_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "cannot listen for name lookups");
    watch_start(&server, take_fd(&fd), POLLIN, on_query, NULL);
    return 0;
}
