/* Just enough of RFC 1035 to answer a stub resolver. */
#pragma once

#include "base/buf.h"

#define DNS_NAME_MAX 253
#define DNS_TYPE_A 1

typedef enum DnsOutcome { DNS_OK = 0, DNS_SERVER_FAILURE = 2 } DnsOutcome;

typedef struct DnsQuery {
    uint16_t id, type;
    bool recursion_desired;
    /* As it was spelled, without a final dot. A byte that no host name has becomes '?'. */
    char name[DNS_NAME_MAX + 1];
    uint8_t question[DNS_NAME_MAX + 6]; /* to be echoed */
    size_t question_size;
} DnsQuery;

/* False unless `data` is a standard query with one question. */
bool dns_parse_query(const void *data, size_t size, DnsQuery *query);
/* `address` is IPv4 in host order, or 0 for none. It is given only if an A record was asked for. */
void dns_put_reply(Buf *out, const DnsQuery *query, DnsOutcome outcome, uint32_t address);
