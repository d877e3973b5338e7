/* Every field gets in through http_add(), which checks it, so writing a head checks nothing. */
#include "http/head.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"

static bool same_name(const HttpField *field, const char *name) {
    return strcasecmp(field->name, name) == 0;
}

void http_head_clear(HttpHead *head) {
    for (size_t i = 0; i < head->field_count; i++) {
        free(head->fields[i].name);
        free(head->fields[i].value);
    }
    free(head->fields);
    free(head->method);
    free(head->target);
    *head = (HttpHead){0};
}

void http_head_copy(HttpHead *out, const HttpHead *head) {
    *out = *head;
    out->method = xstrdup(head->method);
    out->target = xstrdup(head->target);
    out->fields = NULL;
    out->field_count = 0;
    for (size_t i = 0; i < head->field_count; i++)
        http_add(out, head->fields[i].name, head->fields[i].value);
}

const char *http_get(const HttpHead *head, const char *name) {
    for (size_t i = 0; i < head->field_count; i++)
        if (same_name(&head->fields[i], name))
            return head->fields[i].value;
    return NULL;
}

size_t http_count(const HttpHead *head, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < head->field_count; i++)
        count += same_name(&head->fields[i], name);
    return count;
}

static bool list_has(const char *list, const char *token) {
    size_t size = strlen(token);
    while (*(list += strspn(list, " \t,"))) {
        if (strcspn(list, " \t,;") == size && strncasecmp(list, token, size) == 0)
            return true;
        list += strcspn(list, ",");
    }
    return false;
}

bool http_has_token(const HttpHead *head, const char *name, const char *token) {
    for (size_t i = 0; i < head->field_count; i++)
        if (same_name(&head->fields[i], name) && list_has(head->fields[i].value, token))
            return true;
    return false;
}

bool http_is_encoded(const HttpHead *head) {
    cleanup_strv Strv codings = {0};
    for (size_t i = 0; i < head->field_count; i++)
        if (same_name(&head->fields[i], "Content-Encoding"))
            strv_split(&codings, head->fields[i].value, " \t,");
    STRV_FOREACH (coding, &codings)
        if (!list_has("identity, none", coding))
            return true;
    return false;
}

bool http_valid_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (!(isascii(*at) && isalnum(*at)) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    return *name;
}

bool http_valid_value(const char *value) {
    for (const uint8_t *at = (const uint8_t *)value; *at; at++)
        if ((*at < ' ' && *at != '\t') || *at == 0x7f)
            return false;
    return true;
}

bool http_add(HttpHead *head, const char *name, const char *value) {
    if (!http_valid_name(name) || !http_valid_value(value))
        return false;
    *APPEND(head->fields, head->field_count) = (HttpField){xstrdup(name), xstrdup(value)};
    return true;
}

/* Removes the fields called `name` among the first `limit`. */
static void remove_among(HttpHead *head, const char *name, size_t limit) {
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        HttpField field = head->fields[i];
        if (i < limit && same_name(&field, name)) {
            free(field.name);
            free(field.value);
        } else {
            head->fields[kept++] = field;
        }
    }
    head->field_count = kept;
}

bool http_set(HttpHead *head, const char *name, const char *value) {
    if (!http_add(head, name, value))
        return false;
    remove_among(head, head->fields[head->field_count - 1].name, head->field_count - 1);
    return true;
}

void http_remove(HttpHead *head, const char *name) {
    remove_among(head, name, head->field_count);
}

static bool is_hop_field(const HttpHead *head, const HttpField *field) {
    if (same_name(field, "Host"))
        return false;
    if (same_name(field, "Upgrade"))
        return !head->upgrade;
    return list_has("Connection, Keep-Alive, Expect, TE", field->name) ||
           strncasecmp(field->name, "Proxy-", strlen("Proxy-")) == 0 ||
           http_has_token(head, "Connection", field->name);
}

void http_remove_hop_fields(HttpHead *head) {
    cleanup_strv Strv names = {0};
    for (size_t i = 0; i < head->field_count; i++)
        if (is_hop_field(head, &head->fields[i]))
            strv_add(&names, head->fields[i].name);
    STRV_FOREACH (name, &names)
        http_remove(head, name);
}

const char *http_reason(int status) {
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {406, "Not Acceptable"},
        {407, "Proxy Authentication Required"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {417, "Expectation Failed"},
        {421, "Misdirected Request"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
        {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "Status";
}

static void write_fields(Buf *out, const HttpHead *head) {
    for (size_t i = 0; i < head->field_count; i++) {
        const HttpField *field = &head->fields[i];
        if (!list_has("Content-Length, Transfer-Encoding, Connection", field->name))
            buf_printf(out, "%s: %s\r\n", field->name, field->value);
    }
}

void http_last_chunk_write(Buf *out, const HttpHead *trailers) {
    buf_add_text(out, "0\r\n");
    if (trailers)
        write_fields(out, trailers);
    buf_add_text(out, "\r\n");
}

void http_head_write(Buf *out, const HttpHead *head) {
    if (head->method)
        buf_printf(out, "%s %s HTTP/1.1\r\n", head->method, head->target);
    else
        buf_printf(out, "HTTP/1.1 %d %s\r\n", head->status, http_reason(head->status));
    write_fields(out, head);
    if (head->length >= 0)
        buf_printf(out, "Content-Length: %" PRId64 "\r\n", head->length);
    else if (head->length == HTTP_STREAMED && !head->is_1_0)
        buf_add_text(out, "Transfer-Encoding: chunked\r\n");
    if (head->upgrade && http_get(head, "Upgrade"))
        buf_add_text(out, "Connection: Upgrade\r\n");
    else if (head->close && !head->upgrade)
        buf_add_text(out, "Connection: close\r\n");
    buf_add_text(out, "\r\n");
}
