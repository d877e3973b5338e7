/* Which addresses are not the public internet, after IANA's special-purpose registries. IPv4 is
 * public unless listed; IPv6 is public only within 2000::/3. */
#include <arpa/inet.h>

#include "policy/net/host.h"

#define V4_OFFSET 12

typedef struct AddressRange {
    uint8_t prefix[16];
    unsigned bits;
    const char *kind; /* NULL for public */
} AddressRange;

/* In both tables the first match counts, and the last row matches everything. */
static const AddressRange V4_RANGES[] = {
    {{169, 254, 169, 254}, 32, "cloud metadata"},
    {{168, 63, 129, 16}, 32, "cloud metadata"},
    {{100, 100, 100, 200}, 32, "cloud metadata"},
    {{0}, 8, "unspecified"},
    {{10}, 8, "private"},
    {{100, 64}, 10, "private"},
    {{127}, 8, "loopback"},
    {{169, 254}, 16, "link-local"},
    {{172, 16}, 12, "private"},
    {{192, 0, 0}, 24, "reserved"},
    {{192, 0, 2}, 24, "documentation"},
    {{192, 88, 99}, 24, "reserved"},
    {{192, 168}, 16, "private"},
    {{198, 18}, 15, "reserved"},
    {{198, 51, 100}, 24, "documentation"},
    {{203, 0, 113}, 24, "documentation"},
    {{224}, 4, "multicast"},
    {{240}, 4, "reserved"},
    {{0}, 0, NULL},
};

static const AddressRange V6_RANGES[] = {
    {{0}, 128, "unspecified"},
    {{[15] = 1}, 128, "loopback"},
    {{0xfc}, 7, "private"},
    {{0xfe, 0x80}, 10, "link-local"},
    {{0xff}, 8, "multicast"},
    {{0x20, 0x01, 0x0d, 0xb8}, 32, "documentation"},
    {{0x3f, 0xff}, 20, "documentation"},
    {{0x20, 0x01}, 23, "reserved"}, /* with Teredo, which hides an IPv4 address */
    {{0x20, 0x02}, 16, "reserved"}, /* 6to4, likewise */
    {{0x20}, 3, NULL},
    {{0}, 0, "reserved"},
};

/* A network with IPv6 alone reaches all of IPv4 through this prefix. */
static const AddressRange NAT64 = {{0x00, 0x64, 0xff, 0x9b}, 96, NULL};

static bool range_holds(const AddressRange *range, const uint8_t *bytes) {
    unsigned whole = range->bits / 8, spare = range->bits % 8;
    return memcmp(bytes, range->prefix, whole) == 0 &&
           (spare == 0 || (bytes[whole] ^ range->prefix[whole]) >> (8 - spare) == 0);
}

const char *address_special(const struct in6_addr *address) {
    bool v4 = IN6_IS_ADDR_V4MAPPED(address) || range_holds(&NAT64, address->s6_addr);
    const AddressRange *range = v4 ? V4_RANGES : V6_RANGES;
    while (!range_holds(range, address->s6_addr + (v4 ? V4_OFFSET : 0)))
        range++;
    return range->kind;
}

bool address_parse(const char *host, struct in6_addr *out) {
    *out = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    return inet_pton(AF_INET, host, out->s6_addr + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, host, out) == 1;
}

char *address_format(const struct in6_addr *address, char out[static INET6_ADDRSTRLEN]) {
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + V4_OFFSET, out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address, out, INET6_ADDRSTRLEN);
    return out;
}
