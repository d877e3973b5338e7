#include "http/repair.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

#define BLANKS " \t"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define PROTOCOL "HTTP/"

void repair_clear(Repair *repair) {
    buf_clear(&repair->line);
    buf_clear(&repair->field);
    *repair = (Repair){0};
}

static char *trimmed(const char *text, size_t size) {
    while (size > 0 && strchr(BLANKS, text[size - 1]))
        size--;
    size_t skip = MIN(strspn(text, BLANKS), size);
    return xmemdup(text + skip, size - skip);
}

/* One number, perhaps listed several times (RFC 9110, section 8.6). */
static bool parse_length(const char *value, uint64_t *length) {
    cleanup_strv Strv items = {0};
    strv_split(&items, value, ",");
    for (size_t i = 0; i < items.count; i++) {
        cleanup_free char *digits = trimmed(items.items[i], strlen(items.items[i]));
        uint64_t number;
        if (!text_to_u64(digits, INT64_MAX, &number) || (i > 0 && number != *length))
            return false;
        *length = number;
    }
    return items.count > 0;
}

static int write_length(Repair *repair, const char *value, Buf *out, Error *error) {
    uint64_t length = 0;
    if (!parse_length(value, &length) || (repair->has_length && length != repair->length))
        return fail(error, EPROTO, "malformed HTTP: Content-Length is not one number");
    if (!repair->has_length)
        buf_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
    repair->has_length = true;
    repair->length = length;
    return 0;
}

static int write_held_field(Repair *repair, Buf *out, Error *error) {
    if (buf_size(&repair->field) == 0)
        return 0;
    cleanup_free char *field = buf_take(&repair->field);
    const char *colon = strchr(field, ':');
    if (!colon)
        return fail(error, EPROTO, "malformed HTTP: a header has no colon");
    cleanup_free char *name = trimmed(field, (size_t)(colon - field));
    cleanup_free char *value = trimmed(colon + 1, strlen(colon + 1));
    bool is_length = strcasecmp(name, "Content-Length") == 0;
    bool is_coding = strcasecmp(name, "Transfer-Encoding") == 0;
    /* Clients disagree on whether such a field frames the body. */
    if ((is_length || is_coding) && strlen(name) != (size_t)(colon - field))
        return fail(error, EPROTO, "malformed HTTP: blanks around the name %s", name);
    if (is_length)
        return write_length(repair, value, out, error);
    if (!is_coding || strcasecmp(value, "identity") != 0)
        buf_printf(out, "%s: %s\r\n", name, value);
    return 0;
}

static int take_field_line(Repair *repair, const char *line, Buf *out, Error *error) {
    size_t indent = strspn(line, BLANKS);
    if (indent > 0 && buf_size(&repair->field) > 0) {
        buf_printf(&repair->field, " %s", line + indent);
        return 0;
    }
    TRY(write_held_field(repair, out, error));
    if (line[0])
        buf_add_text(&repair->field, line);
    else
        buf_add_text(out, "\r\n");
    return 0;
}

/* Extensions are dropped, since nothing reads them. */
static int write_chunk_size(const char *line, Buf *out, Error *error) {
    const char *digits = line + strspn(line, BLANKS);
    size_t count = strspn(digits, HEX_DIGITS);
    const char *rest = digits + count + strspn(digits + count, BLANKS);
    if (count == 0 || (*rest && *rest != ';'))
        return fail(error, EPROTO, "malformed HTTP: invalid chunk size");
    buf_printf(out, "%.*s\r\n", (int)count, digits);
    return 0;
}

static int take_line(Repair *repair, const char *line, Buf *out, Error *error) {
    if (repair->next == LINE_FIELD)
        return take_field_line(repair, line, out, error);
    if (repair->next == LINE_CHUNK_SIZE)
        return write_chunk_size(line, out, error);
    if (repair->next == LINE_CHUNK_END && line[0])
        return fail(error, EPROTO, "malformed HTTP: a chunk is longer than its size");
    buf_printf(out, "%s\r\n", line);
    if (repair->next == LINE_CHUNK_END)
        repair->next = LINE_CHUNK_SIZE;
    else if (line[0])
        repair->next = LINE_FIELD;
    return 0;
}

/* A server that speaks another protocol may never send a line's end. */
static bool is_foreign(const Repair *repair) {
    const char *text = buf_data(&repair->line);
    return repair->next == LINE_STATUS && text[0] != '\r' &&
           memcmp(text, PROTOCOL, MIN(buf_size(&repair->line), strlen(PROTOCOL))) != 0;
}

ssize_t repair_feed(Repair *repair, const char *data, size_t size, Buf *out, Error *error) {
    const char *end = memchr(data, '\n', size);
    buf_add(&repair->line, data, end ? (size_t)(end - data) : size);
    if (is_foreign(repair))
        return fail(error, EPROTO, "malformed HTTP: a response must begin with " PROTOCOL);
    if (!end)
        return (ssize_t)size;
    size_t length = buf_size(&repair->line);
    cleanup_free char *line = buf_take(&repair->line);
    if (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (strcspn(line, "\r") != length)
        return fail(error, EPROTO, "malformed HTTP: a line holds a NUL or a carriage return");
    TRY(take_line(repair, line, out, error));
    return end - data + 1;
}
