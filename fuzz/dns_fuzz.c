/* A DNS query from the code. Its name is tame, and the reply echoes it and fits a datagram. */
#include "fuzz.h"
#include "guest/net/dns_message.h"

#define HEADER_SIZE 12
#define DATAGRAM_MAX 512

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    DnsQuery query;
    if (!dns_parse_query(data, size, &query))
        return 0;
    size_t length = strlen(query.name);
    CHECK(length > 0 && length <= DNS_NAME_MAX && query.question_size == length + 6);
    for (size_t i = 0; i < length; i++)
        CHECK(query.name[i] > ' ' && query.name[i] <= '~');

    cleanup_buf Buf reply = {0};
    dns_put_reply(&reply, &query, DNS_OK, 0x7f4d0001);
    CHECK(buf_size(&reply) <= DATAGRAM_MAX && memcmp(buf_data(&reply), data, 2) == 0);
    CHECK(memcmp(buf_data(&reply) + HEADER_SIZE, data + HEADER_SIZE, query.question_size) == 0);
    /* Or two stubs could answer each other for ever. */
    CHECK(!dns_parse_query(buf_data(&reply), buf_size(&reply), &query));
    return 0;
}
