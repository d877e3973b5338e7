/* Bytes that might be the start of a delimiter stay in the input until the rest has come, so the
 * outcome does not depend on how the body was split. */
#include "server/e2b/framing/multipart.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

#define CRLF "\r\n"
#define BLANKS " \t"
#define DISPOSITION "Content-Disposition:"

/* Appends the token or quoted string at `at`, and returns what follows it; NULL if a quote is left
 * open. Some clients escape a backslash and others do not, so a lone one stands for itself. */
static const char *read_value(const char *at, Buf *value) {
    if (*at != '"') {
        size_t size = strcspn(at, ";" BLANKS);
        buf_add(value, at, size);
        return at + size;
    }
    for (at++; *at && *at != '"'; at++) {
        at += at[0] == '\\' && (at[1] == '\\' || at[1] == '"');
        put_u8(value, (uint8_t)*at);
    }
    return *at ? at + 1 : NULL;
}

/* The value of `name` in a field such as `type; a=1; b="2"`, or NULL. */
static char *parameter(const char *field, const char *name) {
    for (const char *at = field; at && (at = strchr(at, ';'));) {
        cleanup_buf Buf value = {0};
        at += 1 + strspn(at + 1, BLANKS);
        size_t size = strcspn(at, "=;");
        if (at[size] != '=')
            continue;
        bool wanted = size == strlen(name) && strncasecmp(at, name, size) == 0;
        at = read_value(at + size + 1, &value);
        if (at && wanted)
            return buf_take(&value);
    }
    return NULL;
}

/* In place. The HTML standard has clients escape these three in a file's name, and nothing else. */
static void unescape_filename(char *name) {
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}};
    char *to = name;
    for (const char *from = name; *from; to++) {
        size_t i = 0;
        while (i < COUNT(escapes) && !text_after(from, escapes[i][0]))
            i++;
        *to = *(i < COUNT(escapes) ? escapes[i][1] : from);
        from += i < COUNT(escapes) ? strlen(escapes[i][0]) : 1;
    }
    *to = '\0';
}

int multipart_init(Multipart *parser, const char *content_type, Error *error) {
    cleanup_free char *boundary = parameter(content_type, "boundary");
    if (!boundary || !*boundary || strlen(boundary) > BOUNDARY_MAX || strpbrk(boundary, CRLF))
        return fail(error, EINVAL, "a multipart body needs a boundary of 1 to %d characters",
                    BOUNDARY_MAX);
    snprintf(parser->delimiter, sizeof parser->delimiter, CRLF "--%s", boundary);
    return 0;
}

void multipart_clear(Multipart *parser) {
    free(TAKE(parser->name));
    free(TAKE(parser->filename));
}

bool multipart_is_complete(const Multipart *parser) {
    return parser->state == IN_EPILOGUE;
}

/* How many bytes of `input` surely come before the next delimiter. */
static size_t bytes_before_delimiter(const Multipart *parser, const Buf *input, bool *found) {
    size_t size = strlen(parser->delimiter);
    const char *at = memmem(buf_data(input), buf_size(input), parser->delimiter, size);
    *found = at != NULL;
    return at ? (size_t)(at - buf_data(input)) : buf_size(input) - MIN(buf_size(input), size - 1);
}

static void skip_preamble(Multipart *parser, Buf *input) {
    /* A delimiter at the very start has no line break before it. */
    const char *first = parser->delimiter + strlen(CRLF);
    if (!parser->begun && buf_size(input) < strlen(first))
        return;
    bool found = !parser->begun && text_after(buf_data(input), first);
    if (found) {
        buf_drain(input, strlen(first));
    } else {
        size_t skipped = bytes_before_delimiter(parser, input, &found);
        buf_drain(input, skipped + (found ? strlen(parser->delimiter) : 0));
    }
    parser->begun = true;
    parser->state = found ? AFTER_DELIMITER : IN_PREAMBLE;
}

/* `head` is the rest of the delimiter's line, and the part's fields. */
static int read_fields(Multipart *parser, const char *head, Error *error) {
    cleanup_strv Strv lines = {0};
    head += strspn(head, BLANKS);
    if (*head && !text_after(head, CRLF))
        return fail(error, EINVAL, "the multipart boundary occurs inside a part");
    multipart_clear(parser);
    strv_split(&lines, head, CRLF);
    STRV_FOREACH (line, &lines) {
        if (strncasecmp(line, DISPOSITION, strlen(DISPOSITION)) != 0)
            continue;
        parser->name = parameter(line, "name");
        if ((parser->filename = parameter(line, "filename")))
            unescape_filename(parser->filename);
        return 0;
    }
    return fail(error, EINVAL, "a part has no Content-Disposition");
}

static int read_head(Multipart *parser, Buf *input, Error *error) {
    const char *start = buf_data(input);
    if (text_after(start, "--")) {
        parser->state = IN_EPILOGUE;
        return MULTIPART_MORE;
    }
    const char *end = memmem(start, MIN(buf_size(input), PART_HEAD_MAX), CRLF CRLF, 4);
    if (!end && buf_size(input) >= PART_HEAD_MAX)
        return fail(error, EINVAL, "a part's fields are over %ju KiB",
                    (uintmax_t)(PART_HEAD_MAX / KIB));
    if (!end)
        return MULTIPART_MORE;
    size_t size = (size_t)(end - start);
    cleanup_free char *head = xmemdup(start, size);
    if (strlen(head) != size)
        return fail(error, EINVAL, "a part's fields hold a NUL");
    TRY(read_fields(parser, head, error));
    buf_drain(input, size + strlen(CRLF CRLF));
    parser->state = IN_CONTENTS;
    return MULTIPART_BEGIN;
}

static int read_contents(Multipart *parser, Buf *input, Buf *contents) {
    bool found;
    size_t size = bytes_before_delimiter(parser, input, &found);
    if (size > 0) {
        buf_add(contents, buf_data(input), size);
        buf_drain(input, size);
        return MULTIPART_CONTENTS;
    }
    if (!found)
        return MULTIPART_MORE;
    buf_drain(input, strlen(parser->delimiter));
    parser->state = AFTER_DELIMITER;
    return MULTIPART_END;
}

int multipart_next(Multipart *parser, Buf *input, Buf *contents, Error *error) {
    int event = MULTIPART_MORE;
    if (parser->state == IN_PREAMBLE)
        skip_preamble(parser, input);
    if (parser->state == AFTER_DELIMITER)
        event = read_head(parser, input, error);
    else if (parser->state == IN_CONTENTS)
        event = read_contents(parser, input, contents);
    if (parser->state == IN_EPILOGUE)
        buf_clear(input);
    return event;
}
