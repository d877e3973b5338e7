/* Words: quoting, and the expansions within them. Where Bash's reading depends on context, the one
 * that finds more commands is taken. */
#include <ctype.h>

#include "base/alloc.h"
#include "policy/shell/parser.h"

#define OPERATOR_CHARACTERS " \t\n;&|()<>"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct WordText {
    Buf bytes;
    bool computed;
} WordText;

static void text_clear(WordText *text) {
    buf_clear(&text->bytes);
}

static int read_expansion(ShellParser *parser, bool in_quotes, WordText *out);

void shell_word_clear(ShellWord *word) {
    free(TAKE(word->text));
}

static bool one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static void take_character(ShellParser *parser, WordText *out) {
    buf_add(&out->bytes, parser->at++, 1);
}

/* `escapable` is NULL where a backslash quotes any character. */
static void read_backslash(ShellParser *parser, const char *escapable, WordText *out) {
    char next = parser->at[1];
    if (next == '\n') {
        parser->at += 2;
        return;
    }
    if (next && (!escapable || strchr(escapable, next)))
        parser->at++;
    take_character(parser, out);
}

static int read_single_quotes(ShellParser *parser, WordText *out) {
    const char *start = parser->at + 1, *end = strchr(start, '\'');
    if (!end)
        return shell_unclosed(parser, "'");
    buf_add(&out->bytes, start, (size_t)(end - start));
    parser->at = end + 1;
    return 0;
}

/* $'...', whose escapes are not decoded. */
static int read_escaped_quotes(ShellParser *parser, WordText *out) {
    for (parser->at += 2; *parser->at != '\''; take_character(parser, out)) {
        if (*parser->at == '\\') {
            out->computed = true;
            take_character(parser, out);
        }
        if (!*parser->at)
            return shell_unclosed(parser, "$'");
    }
    parser->at++;
    return 0;
}

/* Up to and past `end`, which is a double quote or the NUL. */
static int read_expanding(ShellParser *parser, char end, WordText *out) {
    while (*parser->at != end) {
        if (!*parser->at)
            return shell_unclosed(parser, "\"");
        if (*parser->at == '\\')
            read_backslash(parser, end ? "$`\\\"" : "$`\\", out);
        else if (one_of(*parser->at, "$`"))
            TRY(read_expansion(parser, true, out));
        else
            take_character(parser, out);
    }
    parser->at += end != '\0';
    return 0;
}

int shell_scan_text(const ShellParser *outer, const char *text, bool *computed) {
    ShellParser parser = {text, outer->script, .depth = outer->depth, .piped = outer->piped,
                          .error = outer->error};
    cleanup(text_clear) WordText scanned = {0};
    TRY(read_expanding(&parser, '\0', &scanned));
    *computed = scanned.computed;
    return 0;
}

static bool at_process_substitution(const ShellParser *parser) {
    return one_of(parser->at[0], "<>") && parser->at[1] == '(';
}

/* One character, or one quoted or expanded stretch. */
static int read_piece(ShellParser *parser, WordText *out) {
    if (at_process_substitution(parser))
        return read_expansion(parser, false, out);
    switch (*parser->at) {
    case '\\':
        read_backslash(parser, NULL, out);
        return 0;
    case '\'':
        return read_single_quotes(parser, out);
    case '"':
        parser->at++;
        return read_expanding(parser, '"', out);
    case '$':
    case '`':
        return read_expansion(parser, false, out);
    default:
        take_character(parser, out);
        return 0;
    }
}

/* From just within an opening bracket to just past its match. `open` is NUL for one that does not
 * nest. Single quotes here hide a bracket, but in arithmetic and in "${...}" not a substitution. */
static int read_bracketed(ShellParser *parser, char open, char close) {
    for (size_t level = 1; level > 0;) {
        char c = *parser->at;
        if (!c)
            return fail(parser->error, EINVAL, "a \"%c\" is missing", close);
        level = level + (c == open) - (c == close);
        cleanup(text_clear) WordText piece = {0};
        if (one_of(c, "<>") && open)
            take_character(parser, &piece);
        else
            TRY(read_piece(parser, &piece));
        if (c == '\'')
            TRY(shell_scan_text(parser, buf_data(&piece.bytes), &piece.computed));
    }
    return 0;
}

int shell_read_arithmetic(ShellParser *parser) {
    TRY(read_bracketed(parser, '(', ')'));
    if (*parser->at != ')')
        return fail(parser->error, EINVAL,
                    "\"((\" must begin arithmetic; write \"( (\" for subshells");
    parser->at++;
    return 0;
}

static int read_backquotes(ShellParser *parser, bool in_quotes) {
    cleanup(text_clear) WordText inner = {0};
    for (parser->at++; *parser->at != '`';) {
        if (!*parser->at)
            return shell_unclosed(parser, "`");
        if (*parser->at == '\\')
            read_backslash(parser, in_quotes ? "$`\\\"" : "$`\\", &inner);
        else
            take_character(parser, &inner);
    }
    parser->at++;
    return shell_read_nested(parser, buf_data(&inner.bytes));
}

static int skip_expansion(ShellParser *parser, bool in_quotes) {
    const char *start = parser->at;
    if (start[0] == '`')
        return read_backquotes(parser, in_quotes);
    parser->at += 2;
    if (start[0] == '$' && start[1] == '(' && start[2] == '(') {
        parser->at++;
        return shell_read_arithmetic(parser);
    }
    if (start[1] == '(')
        return shell_read_substitution(parser, start[0] == '>');
    if (start[1] == '[')
        return read_bracketed(parser, '[', ']');
    if (start[1] != '{')
        return 0;
    /* Bash 5.3 runs ${ COMMAND; }. */
    if (one_of(*parser->at, " \t\n|\\"))
        return fail(parser->error, EINVAL, "\"${\" must be followed by a name");
    return read_bracketed(parser, '\0', '}');
}

static int read_expansion(ShellParser *parser, bool in_quotes, WordText *out) {
    const char *start = parser->at;
    if (start[0] == '$') {
        if (start[1] == '\\' && start[2] == '\n')
            return fail(parser->error, EINVAL, "a line is continued just after \"$\"");
        if (start[1] == '\'' && !in_quotes)
            return read_escaped_quotes(parser, out);
        if (start[1] == '"' && !in_quotes) {
            parser->at++;
            return 0;
        }
        if (!one_of(start[1], NAME_CHARACTERS "({[@*#?$!-")) {
            take_character(parser, out);
            return 0;
        }
    }
    TRY(shell_enter(parser));
    TRY(skip_expansion(parser, in_quotes));
    parser->depth--;
    buf_add(&out->bytes, start, (size_t)(parser->at - start));
    out->computed = true;
    return 0;
}

bool shell_at_word(const ShellParser *parser) {
    return !strchr(OPERATOR_CHARACTERS, *parser->at) || at_process_substitution(parser);
}

/* Reads NAME[SUBSCRIPT], NAME=(ARRAY) or a pattern such as @(a|b), if its bracket is next. */
static int read_group(ShellParser *parser, const char *word, bool may_assign, WordText *out) {
    const char *start = parser->at;
    size_t before = (size_t)(start - word);
    if (before == 0 || !one_of(*start, "[("))
        return 0;
    bool subscript = *start == '[' && may_assign && !isdigit((uint8_t)word[0]) &&
                     strspn(word, NAME_CHARACTERS) == before;
    if (!subscript && !(*start == '(' && one_of(start[-1], "=?*+@!")))
        return 0;
    parser->at++;
    TRY(shell_enter(parser));
    if (start[-1] == '=')
        TRY(shell_read_array(parser));
    else
        TRY(subscript ? read_bracketed(parser, '[', ']') : read_bracketed(parser, '(', ')'));
    parser->depth--;
    buf_add(&out->bytes, start, (size_t)(parser->at - start));
    out->computed = true;
    return 1;
}

int shell_read_word(ShellParser *parser, bool may_assign, ShellWord *out) {
    const char *start = parser->at;
    cleanup(text_clear) WordText text = {0};
    for (bool opened = false;;) {
        int grouped = read_group(parser, start, may_assign, &text);
        TRY(grouped);
        if (grouped)
            continue;
        if (!shell_at_word(parser))
            break;
        /* Globs and braces. A lone "[" is the test command, and "{}" is find's. */
        char c = *parser->at;
        text.computed |= one_of(c, "*?") || (opened && one_of(c, "]}") && parser->at[-1] != '{');
        opened |= one_of(c, "[{");
        TRY(read_piece(parser, &text));
    }
    *out = (ShellWord){buf_take(&text.bytes), text.computed};
    return 0;
}
