/* In nft's words, with R for the relay's network:
 *
 *   table ip hutch {
 *       chain raw { type filter hook output priority raw
 *                   ip daddr R meta l4proto tcp accept; ip saddr R meta l4proto tcp accept; notrack
 * } chain nat { type nat hook output priority dstnat ip daddr R meta l4proto tcp dnat to :tcp dport
 * ^ SHIFT }
 *   }
 *
 * The first chain keeps the code's own traffic out of the kernel's table of connections. */
#include "guest/net/port_shift.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include "base/buf.h"

/* The usual ports, up to 4095, land above the range that the kernel hands out. */
#define SHIFT 0xf000
#define TABLE "hutch"
#define PRIORITY_RAW (-300)
#define PRIORITY_DSTNAT (-100)

static bool shifted;

static void add(Buf *out, uint16_t type, const void *data, size_t size) {
    struct nlattr head = {(uint16_t)(sizeof head + size), type};
    buf_add(out, &head, sizeof head);
    buf_add(out, data, size);
    buf_add(out, "\0\0\0", NLA_ALIGN(size) - size);
}

static void add_text(Buf *out, uint16_t type, const char *text) {
    add(out, type, text, strlen(text) + 1);
}

static void add_number(Buf *out, uint16_t type, uint32_t number) {
    add(out, type, &(uint32_t){htonl(number)}, sizeof number);
}

/* These three empty the attributes that they are given. */
static void add_nested(Buf *out, uint16_t type, Buf *attributes) {
    add(out, type | NLA_F_NESTED, buf_data(attributes), buf_size(attributes));
    buf_clear(attributes);
}

static void add_expression(Buf *rule, const char *name, Buf *attributes) {
    Buf expression = {0};
    add_text(&expression, NFTA_EXPR_NAME, name);
    add_nested(&expression, NFTA_EXPR_DATA, attributes);
    add_nested(rule, NFTA_LIST_ELEM, &expression);
}

static void add_message(Buf *batch, uint16_t type, Buf *attributes) {
    bool is_bracket = type == NFNL_MSG_BATCH_BEGIN || type == NFNL_MSG_BATCH_END;
    struct nfgenmsg family = {NFPROTO_IPV4, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
    struct nlmsghdr head = {(uint32_t)(sizeof head + sizeof family + buf_size(attributes)), type,
                            NLM_F_REQUEST | (is_bracket ? 0 : NLM_F_CREATE | NLM_F_APPEND)};
    buf_add(batch, &head, sizeof head);
    buf_add(batch, &family, sizeof family);
    buf_add(batch, buf_data(attributes), buf_size(attributes));
    buf_clear(attributes);
}

#define NEW_OBJECT(kind) (NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEW##kind)

static void add_value(Buf *out, uint16_t type, const void *data, size_t size) {
    Buf value = {0};
    add(&value, NFTA_DATA_VALUE, data, size);
    add_nested(out, type, &value);
}

/* The expressions below all work on one register. */
static void load_two_bytes(Buf *rule, uint32_t header, size_t offset) {
    Buf load = {0};
    add_number(&load, NFTA_PAYLOAD_DREG, NFT_REG_1);
    add_number(&load, NFTA_PAYLOAD_BASE, header);
    add_number(&load, NFTA_PAYLOAD_OFFSET, (uint32_t)offset);
    add_number(&load, NFTA_PAYLOAD_LEN, 2);
    add_expression(rule, "payload", &load);
}

static void require(Buf *rule, const void *value, size_t size) {
    Buf comparison = {0};
    add_number(&comparison, NFTA_CMP_SREG, NFT_REG_1);
    add_number(&comparison, NFTA_CMP_OP, NFT_CMP_EQ);
    add_value(&comparison, NFTA_CMP_DATA, value, size);
    add_expression(rule, "cmp", &comparison);
}

static void match_relay(Buf *rule, size_t address_offset) {
    Buf protocol = {0};
    load_two_bytes(rule, NFT_PAYLOAD_NETWORK_HEADER, address_offset);
    require(rule, &(uint32_t){htonl(RELAY_NETWORK)}, 2);
    add_number(&protocol, NFTA_META_DREG, NFT_REG_1);
    add_number(&protocol, NFTA_META_KEY, NFT_META_L4PROTO);
    add_expression(rule, "meta", &protocol);
    require(rule, &(uint8_t){IPPROTO_TCP}, 1);
}

static void accept_packet(Buf *rule) {
    Buf code = {0}, verdict = {0}, immediate = {0};
    add_number(&code, NFTA_VERDICT_CODE, NF_ACCEPT);
    add_nested(&verdict, NFTA_DATA_VERDICT, &code);
    add_number(&immediate, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    add_nested(&immediate, NFTA_IMMEDIATE_DATA, &verdict);
    add_expression(rule, "immediate", &immediate);
}

static void shift_port(Buf *rule) {
    Buf flip = {0}, nat = {0};
    load_two_bytes(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest));
    add_number(&flip, NFTA_BITWISE_SREG, NFT_REG_1);
    add_number(&flip, NFTA_BITWISE_DREG, NFT_REG_1);
    add_number(&flip, NFTA_BITWISE_LEN, 2);
    add_value(&flip, NFTA_BITWISE_MASK, &(uint16_t){UINT16_MAX}, 2);
    add_value(&flip, NFTA_BITWISE_XOR, &(uint16_t){htons(SHIFT)}, 2);
    add_expression(rule, "bitwise", &flip);
    add_number(&nat, NFTA_NAT_TYPE, NFT_NAT_DNAT);
    add_number(&nat, NFTA_NAT_FAMILY, NFPROTO_IPV4);
    add_number(&nat, NFTA_NAT_REG_PROTO_MIN, NFT_REG_1);
    add_expression(rule, "nat", &nat);
}

static void add_chain(Buf *batch, const char *name, const char *type, int priority) {
    Buf chain = {0}, hook = {0};
    add_number(&hook, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
    add_number(&hook, NFTA_HOOK_PRIORITY, (uint32_t)priority);
    add_text(&chain, NFTA_CHAIN_TABLE, TABLE);
    add_text(&chain, NFTA_CHAIN_NAME, name);
    add_text(&chain, NFTA_CHAIN_TYPE, type);
    add_nested(&chain, NFTA_CHAIN_HOOK, &hook);
    add_message(batch, NEW_OBJECT(CHAIN), &chain);
}

static void add_rule(Buf *batch, const char *chain, Buf *expressions) {
    Buf rule = {0};
    add_text(&rule, NFTA_RULE_TABLE, TABLE);
    add_text(&rule, NFTA_RULE_CHAIN, chain);
    add_nested(&rule, NFTA_RULE_EXPRESSIONS, expressions);
    add_message(batch, NEW_OBJECT(RULE), &rule);
}

static void add_table(Buf *batch) {
    static const size_t addresses[] = {offsetof(struct iphdr, daddr),
                                       offsetof(struct iphdr, saddr)};
    Buf table = {0}, rule = {0};
    add_text(&table, NFTA_TABLE_NAME, TABLE);
    add_message(batch, NEW_OBJECT(TABLE), &table);

    add_chain(batch, "raw", "filter", PRIORITY_RAW);
    for (size_t i = 0; i < COUNT(addresses); i++) {
        match_relay(&rule, addresses[i]);
        accept_packet(&rule);
        add_rule(batch, "raw", &rule);
    }
    add_expression(&rule, "notrack", &(Buf){0});
    add_rule(batch, "raw", &rule);

    add_chain(batch, "nat", "nat", PRIORITY_DSTNAT);
    match_relay(&rule, offsetof(struct iphdr, daddr));
    shift_port(&rule);
    add_rule(batch, "nat", &rule);
}

void port_shift_start(void) {
    cleanup_buf Buf batch = {0};
    add_message(&batch, NFNL_MSG_BATCH_BEGIN, &(Buf){0});
    add_table(&batch);
    add_message(&batch, NFNL_MSG_BATCH_END, &(Buf){0});
    /* The kernel applies all of a batch or none, during the send, and answers only a failure. */
    cleanup_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    shifted = fd >= 0 && send(fd, buf_data(&batch), buf_size(&batch), 0) > 0 &&
              recv(fd, &(char){0}, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

uint16_t port_shifted(uint16_t port) {
    return shifted ? port ^ SHIFT : port;
}
