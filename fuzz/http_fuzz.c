/* HTTP framing. The first byte chooses the role and the size of a read. However the bytes are
 * split, the same messages come out; and what we would forward parses as those messages again,
 * which is what rules out smuggling. */
#include "fuzz.h"
#include "http/parser.h"
#include "http/url.h"

/* The method that responses answer; NULL is for parsing requests. */
static const char *const ROLES[] = {NULL, "GET", "HEAD", "CONNECT"};

typedef struct Relay {
    HttpHead head;
    Buf body;
    Buf sent; /* each whole message, written as the proxy would send it on */
} Relay;

static void relay_clear(Relay *relay) {
    http_head_clear(&relay->head);
    buf_clear(&relay->body);
    buf_clear(&relay->sent);
}

static void on_body(void *arg, const void *data, size_t size) {
    buf_add(&((Relay *)arg)->body, data, size);
}

static void parse_target(const HttpHead *head) {
    uint16_t port = 0;
    free(url_decode(head->target, strlen(head->target), false));
    free(url_query_get(strchrnul(head->target, '?'), "path"));
    free(url_split_authority(http_get(head, "Host") ?: head->target, &port));
}

static void send_on(Relay *relay, const HttpHead *trailers) {
    HttpHead *head = &relay->head;
    size_t size = buf_size(&relay->body);
    bool chunked = head->length == HTTP_STREAMED;
    CHECK(chunked || (int64_t)size == head->length || (size == 0 && !head->method) ||
          (size == 0 && head->length == HTTP_NO_BODY));
    if (head->method) {
        parse_target(head);
        CHECK(!strpbrk(head->target, " \r\n"));
        if (!http_get(head, "Host"))
            http_add(head, "Host", "example.com");
    }
    http_remove_hop_fields(head);
    head->is_1_0 = head->close = false;
    http_head_write(&relay->sent, head);
    if (chunked && size > 0)
        buf_printf(&relay->sent, "%zx\r\n", size);
    buf_add(&relay->sent, buf_data(&relay->body), size);
    if (chunked && size > 0)
        buf_add_text(&relay->sent, "\r\n");
    if (chunked)
        http_last_chunk_write(&relay->sent, trailers);
    buf_clear(&relay->body);
}

/* Returns the parser's failure, or 1 if another protocol follows. */
static int feed(HttpParser *parser, Relay *relay, const char *data, size_t size) {
    for (int step = PARSED_HEAD; step != PARSED_ALL || size > 0;) {
        Error error = {0};
        size_t used;
        if (!accepted(step = http_parser_feed(parser, data, size, &used, &error), &error))
            return step;
        CHECK(used <= size);
        data += used;
        size -= used;
        if (step == PARSED_HEAD)
            http_parser_take_head(parser, &relay->head);
        if (step == PARSED_END)
            send_on(relay, http_parser_trailers(parser));
        if (step == PARSED_END && relay->head.upgrade)
            return 1;
    }
    return 0;
}

static int relay_all(Relay *relay, const char *role, Reader input, size_t read_size) {
    HttpParser *parser = http_parser_new(role != NULL, on_body, relay);
    if (role)
        http_parser_expect(parser, role);
    int result = 0;
    for (size_t size; result == 0 && input.left > 0;) {
        cleanup_free char *piece = next_piece(&input, read_size, &size);
        result = feed(parser, relay, piece, size);
    }
    http_parser_free(parser);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Reader input = reader_of(data, size);
    uint8_t choice = get_u8(&input);
    const char *role = ROLES[choice % COUNT(ROLES)];
    cleanup(relay_clear) Relay whole = {0}, split = {0}, again = {0};
    relay_all(&whole, role, input, SIZE_MAX);
    relay_all(&split, role, input, 1 + choice / COUNT(ROLES));
    CHECK(same_bytes(&whole.sent, buf_data(&split.sent), buf_size(&split.sent)));

    Reader sent = reader_of(buf_data(&whole.sent), buf_size(&whole.sent));
    if (relay_all(&again, role, sent, SIZE_MAX) != -EMSGSIZE)
        CHECK(same_bytes(&again.sent, sent.next, sent.left));
    return 0;
}
