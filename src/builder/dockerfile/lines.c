#include "builder/dockerfile/lines.h"

#include "base/alloc.h"
#include "base/text.h"

int lines_open(Lines *lines, const void *data, size_t size, Error *error) {
    const char *text = data;
    *lines = (Lines){.next = text + utf8_bom(data, size), .end = text + size};
    if (memchr(data, 0, size))
        return fail(error, EINVAL, "it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    unsigned line = 1;
    for (const char *at = text; at + 1 < lines->end; line += *at++ == '\n')
        if (at[0] == '\r' && at[1] != '\n' && at[1] != '\r')
            return fail(error, EINVAL,
                        "line %u: a carriage return stands alone; end lines with LF or CRLF", line);
    return 0;
}

char *lines_take(Lines *lines) {
    const char *start = lines->next;
    if (start == lines->end)
        return NULL;
    const char *newline = memchr(start, '\n', (size_t)(lines->end - start));
    const char *end = newline ? newline : lines->end;
    lines->next = newline ? newline + 1 : end;
    lines->number++;
    while (end > start && end[-1] == '\r')
        end--;
    return xmemdup(start, (size_t)(end - start));
}

const char *skip_blanks(const char *text) {
    return text + strspn(text, BLANKS);
}

char *trim_blanks(char *text) {
    size_t size = strlen(text);
    while (size > 0 && strchr(BLANKS, text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, BLANKS);
}

size_t word_length(const char *text, char escape) {
    const char *at = text;
    for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == escape && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return (size_t)(at - text);
}

void split_words(const char *text, char escape, Strv *out) {
    while (*(text = skip_blanks(text))) {
        size_t length = word_length(text, escape);
        strv_take(out, xmemdup(text, length));
        text += length;
    }
}

char *unquote(const char *word) {
    cleanup_buf Buf out = {0};
    for (char quote = 0; *word; word++) {
        if (*word == '\\' && quote != '\'' && word[1])
            buf_add(&out, ++word, 1);
        else if (*word == quote)
            quote = 0;
        else if (!quote && (*word == '"' || *word == '\''))
            quote = *word;
        else
            buf_add(&out, word, 1);
    }
    return buf_take(&out);
}
