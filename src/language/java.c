#include "language/java.h"

#include <ctype.h>

#include "base/text.h"

/* Comments and literals, each from its opening to its closing. */
static const struct Span {
    const char *opening, *closing;
    bool is_comment;
} SPANS[] = {
    {"//", "\n", true}, {"/*", "*/", true}, {"\"\"\"", "\"\"\""}, {"\"", "\""}, {"'", "'"},
};

typedef struct Token {
    const char *start, *end;
    bool is_blank;
} Token;

bool language_is_java(const Language *language) {
    return language->driver && streq(language->driver, "java");
}

static bool begins_with(const char *at, const char *end, const char *text) {
    size_t size = strlen(text);
    return (size_t)(end - at) >= size && memcmp(at, text, size) == 0;
}

static const char *end_of_span(const struct Span *span, const char *at, const char *end) {
    for (at += strlen(span->opening); at < end; at++) {
        if (*at == span->closing[0] && begins_with(at, end, span->closing))
            return at + strlen(span->closing);
        if (*at == '\\' && !span->is_comment && at + 1 < end)
            at++;
    }
    return end;
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static Token token_at(const char *at, const char *end) {
    for (const struct Span *span = SPANS; span < SPANS + COUNT(SPANS); span++)
        if (*at == span->opening[0] && begins_with(at, end, span->opening))
            return (Token){at, end_of_span(span, at, end), span->is_comment};
    Token token = {at, at + 1, isspace((unsigned char)*at) || *at == ';'};
    while (is_in_word(*at) && token.end < end && is_in_word(*token.end))
        token.end++;
    return token;
}

static bool token_is(Token token, const char *text) {
    return (size_t)(token.end - token.start) == strlen(text) &&
           begins_with(token.start, token.end, text);
}

bool java_is_program(const Buf *code) {
    const char *at = buf_data(code), *end = at + buf_size(code);
    Token last = {at, at};
    bool has_main = false;
    while (at < end) {
        Token token = token_at(at, end);
        at = token.end;
        if (token.is_blank)
            continue;
        has_main |= token_is(last, "void") && token_is(token, "main");
        last = token;
    }
    return has_main && token_is(last, "}");
}
