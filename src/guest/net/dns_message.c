#include "guest/net/dns_message.h"

#include <ctype.h>

#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define TTL_SECONDS 5
enum {
    FLAG_REPLY = 0x8000,
    OPCODE_BITS = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc00c,
};

static bool get_name(Reader *reader, char name[static DNS_NAME_MAX + 1]) {
    size_t used = 0;
    for (size_t size; (size = get_u8(reader)) > 0;) {
        const uint8_t *label = get_raw(reader, size);
        if (!label || size > LABEL_MAX || used + (used > 0) + size > DNS_NAME_MAX)
            return false;
        if (used > 0)
            name[used++] = '.';
        for (size_t i = 0; i < size; i++)
            name[used++] = isalnum(label[i]) || label[i] == '-' || label[i] == '_' ? label[i] : '?';
    }
    name[used] = '\0';
    return used > 0;
}

bool dns_parse_query(const void *data, size_t size, DnsQuery *query) {
    Reader reader = reader_of(data, size);
    query->id = get_u16(&reader);
    uint16_t flags = get_u16(&reader), questions = get_u16(&reader);
    get_raw(&reader, 6); /* the counts of records, of which we read none */
    const uint8_t *question = reader.next;
    if ((flags & (FLAG_REPLY | OPCODE_BITS)) || questions != 1 || !get_name(&reader, query->name))
        return false;
    query->type = get_u16(&reader);
    if (get_u16(&reader) != CLASS_INTERNET)
        return false;
    query->recursion_desired = flags & FLAG_RECURSION_DESIRED;
    query->question_size = (size_t)(reader.next - question);
    memcpy(query->question, question, query->question_size);
    return true;
}

void dns_put_reply(Buf *out, const DnsQuery *query, DnsOutcome outcome, uint32_t address) {
    bool answers = address != 0 && query->type == DNS_TYPE_A;
    put_u16(out, query->id);
    put_u16(out, FLAG_REPLY | FLAG_RECURSION_AVAILABLE |
                     (query->recursion_desired ? FLAG_RECURSION_DESIRED : 0) | outcome);
    put_u16(out, 1);
    put_u16(out, answers);
    put_u32(out, 0); /* no authority or additional records */
    buf_add(out, query->question, query->question_size);
    if (!answers)
        return;
    put_u16(out, POINTER_TO_QUESTION);
    put_u16(out, DNS_TYPE_A);
    put_u16(out, CLASS_INTERNET);
    put_u32(out, TTL_SECONDS);
    put_u16(out, sizeof address);
    put_u32(out, address);
}
