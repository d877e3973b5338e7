#include "builder/dockerfile/expand.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "builder/dockerfile/parse.h"

#define NESTING_MAX 32
#define WORK_MAX (64 * MIB) /* bytes copied or compared for one word */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DIGITS "0123456789"
#define SPECIAL_NAMES "@*#?-$!"

typedef struct Lexer {
    const Scope *scope;
    const char *at;
    bool has_quotes;
    unsigned depth;
    uint64_t bytes_max, work;
    Error *error;
} Lexer;

static int read_dollar(Lexer *lexer, Buf *out);

static int spend(Lexer *lexer, uint64_t work) {
    lexer->work += work;
    return lexer->work > WORK_MAX ? fail(lexer->error, E2BIG, "it takes too long to expand") : 0;
}

static int add(Lexer *lexer, Buf *out, const char *text, size_t size) {
    if (buf_size(out) + size > lexer->bytes_max)
        return fail(lexer->error, E2BIG, "a value is longer than %zu bytes",
                    (size_t)lexer->bytes_max);
    buf_add(out, text, size);
    return spend(lexer, size);
}

static int add_text(Lexer *lexer, Buf *out, const char *text) {
    return add(lexer, out, text, strlen(text));
}

/* After the opening quote. */
static int read_quoted(Lexer *lexer, char quote, Buf *out) {
    char escape = lexer->scope->escape;
    while (*lexer->at != quote) {
        const char *at = lexer->at++;
        if (!*at)
            return fail(lexer->error, EINVAL, "a closing %c is missing", quote);
        if (quote == '"' && *at == escape && (at[1] == '"' || at[1] == '$' || at[1] == escape))
            TRY(add(lexer, out, lexer->at++, 1));
        else if (quote == '"' && *at == '$')
            TRY(read_dollar(lexer, out));
        else
            TRY(add(lexer, out, at, 1));
    }
    lexer->at++;
    return 0;
}

/* Reads up to one of `stops`, or to the end if there is none. A pattern keeps its escapes. */
static int read_until(Lexer *lexer, const char *stops, bool is_pattern, Buf *out) {
    while (!strchr(stops, *lexer->at)) {
        const char *at = lexer->at++;
        if (*at == '$') {
            TRY(read_dollar(lexer, out));
        } else if (lexer->has_quotes && (*at == '"' || *at == '\'')) {
            TRY(read_quoted(lexer, *at, out));
        } else if (*at != lexer->scope->escape) {
            TRY(add_text(lexer, out, is_pattern && *at == '[' ? "\\" : ""));
            TRY(add(lexer, out, at, 1));
        } else if (*lexer->at) {
            TRY(add_text(lexer, out, is_pattern ? "\\" : ""));
            TRY(add(lexer, out, lexer->at++, 1));
        }
    }
    return stops[0] && !*lexer->at ? fail(lexer->error, EINVAL, "a closing } is missing") : 0;
}

/* Returns whether the pattern matches these bytes. */
static int matches(Lexer *lexer, const Buf *pattern, const char *text, size_t size) {
    TRY(spend(lexer, (size + 8) * (buf_size(pattern) + 1)));
    cleanup_free char *piece = xmemdup(text, size);
    return fnmatch(buf_data(pattern), piece, 0) == 0;
}

/* Only a star makes a match longer than its pattern. */
static size_t longest_possible(const Buf *pattern, size_t size) {
    return strchr(buf_data(pattern), '*') ? size : MIN(size, buf_size(pattern));
}

/* ${NAME#PATTERN} and ${NAME%PATTERN}, after the first sign. */
static int trim(Lexer *lexer, char sign, const char *value, Buf *out) {
    cleanup_buf Buf pattern = {0};
    bool longest = *lexer->at == sign;
    lexer->at += longest;
    TRY(read_until(lexer, "}", true, &pattern));
    size_t size = strlen(value), most = longest_possible(&pattern, size);
    for (size_t i = 0; i <= most; i++) {
        size_t cut = longest ? most - i : i;
        int found = matches(lexer, &pattern, sign == '#' ? value : value + size - cut, cut);
        TRY(found);
        if (found)
            return add(lexer, out, sign == '#' ? value + cut : value, size - cut);
    }
    return add(lexer, out, value, size);
}

/* The length of the longest match at the start of `text`, or 0. */
static int match_length(Lexer *lexer, const Buf *pattern, const char *text, size_t size) {
    for (size_t length = longest_possible(pattern, size); length > 0; length--) {
        int found = matches(lexer, pattern, text, length);
        if (found)
            return found < 0 ? found : (int)length;
    }
    return 0;
}

/* ${NAME/PATTERN/WORD}, after the first slash. */
static int replace(Lexer *lexer, const char *value, Buf *out) {
    cleanup_buf Buf pattern = {0}, word = {0};
    bool all = *lexer->at == '/';
    lexer->at += all;
    TRY(read_until(lexer, "/}", true, &pattern));
    lexer->at += *lexer->at == '/';
    TRY(read_until(lexer, "}", false, &word));
    for (const char *end = value + strlen(value); value < end;) {
        int length = match_length(lexer, &pattern, value, (size_t)(end - value));
        TRY(length);
        TRY(length ? add_text(lexer, out, buf_data(&word)) : add(lexer, out, value, 1));
        value += length ?: 1;
        if (length && !all)
            break;
    }
    return add_text(lexer, out, value);
}

/* ${NAME-WORD}, ${NAME+WORD} and ${NAME?WORD}, after the sign. */
static int choose(Lexer *lexer, char sign, const char *name, const char *value, Buf *out) {
    cleanup_buf Buf word = {0};
    TRY(read_until(lexer, "}", false, &word));
    if (sign == '?' && !value)
        return fail(lexer->error, EINVAL, "%.100s: %.200s", name,
                    buf_size(&word) ? buf_data(&word) : "it must have a value");
    if (sign == '+')
        return add_text(lexer, out, value ? buf_data(&word) : "");
    return add_text(lexer, out, value ?: buf_data(&word));
}

/* What follows the name in braces. Stops at the closing one. */
static int read_modifier(Lexer *lexer, const char *name, const char *value, Buf *out) {
    if (*lexer->at == '}')
        return add_text(lexer, out, value ?: "");
    bool colon = *lexer->at == ':';
    char sign = lexer->at[colon];
    if (!sign)
        return fail(lexer->error, EINVAL, "a closing } is missing");
    lexer->at += colon + 1;
    if (strchr("-+?", sign))
        return choose(lexer, sign, name, colon && value && !value[0] ? NULL : value, out);
    if (!colon && (sign == '#' || sign == '%'))
        return trim(lexer, sign, value ?: "", out);
    if (!colon && sign == '/')
        return replace(lexer, value ?: "", out);
    return fail(lexer->error, EINVAL, "${%.100s%s%c...} is not supported", name, colon ? ":" : "",
                sign);
}

/* After the dollar sign. */
static int read_dollar(Lexer *lexer, Buf *out) {
    bool braced = *lexer->at == '{';
    const char *at = lexer->at + braced;
    size_t length =
        *at && strchr(SPECIAL_NAMES, *at) ? 1 : (strspn(at, DIGITS) ?: strspn(at, NAME_CHARACTERS));
    if (length == 0)
        return braced ? fail(lexer->error, EINVAL, "a name must follow ${")
                      : add_text(lexer, out, "$");
    cleanup_free char *name = xmemdup(at, length);
    const char *value = env_get(lexer->scope->variables, name);
    lexer->at = at + length;
    TRY(spend(lexer, lexer->scope->variables->count));
    if (!braced)
        return add_text(lexer, out, value ?: "");
    if (++lexer->depth > NESTING_MAX)
        return fail(lexer->error, E2BIG, "variables are nested more than %d deep", NESTING_MAX);
    TRY(read_modifier(lexer, name, value, out));
    lexer->depth--;
    lexer->at++;
    return 0;
}

static int expand(Lexer lexer, char **out) {
    cleanup_buf Buf text = {0};
    TRY(read_until(&lexer, "", false, &text));
    *out = buf_take(&text);
    return 0;
}

int expand_word(const Scope *scope, const char *word, char **out, Error *error) {
    return expand((Lexer){scope, word, true, .bytes_max = EXPANDED_BYTES_MAX, .error = error}, out);
}

int expand_words(const Scope *scope, const Strv *words, Strv *out, Error *error) {
    size_t bytes = 0;
    STRV_FOREACH (word, words) {
        char *expanded;
        TRY(expand_word(scope, word, &expanded, error));
        strv_take(out, expanded);
        if ((bytes += strlen(expanded)) > DOCKERFILE_BYTES_MAX)
            return fail(error, E2BIG, "it expands to more than 1 MB");
    }
    return 0;
}

int expand_heredoc(const Scope *scope, const char *text, char **out, Error *error) {
    Scope plain = {scope->variables, '\\'};
    return expand((Lexer){&plain, text, .bytes_max = DOCKERFILE_BYTES_MAX, .error = error}, out);
}
