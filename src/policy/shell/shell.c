/* Bash's grammar, by recursive descent. No tree is built: each simple command is added to the
 * script as it is found. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/shell/parser.h"

#define HERE_DOCUMENTS_MAX 16

static int read_list(ShellParser *parser);
static int read_command(ShellParser *parser);

int shell_enter(ShellParser *parser) {
    if (++parser->depth > SHELL_DEPTH_MAX)
        return fail(parser->error, EINVAL, "it is nested more than %d deep", SHELL_DEPTH_MAX);
    return 0;
}

int shell_unclosed(const ShellParser *parser, const char *what) {
    return fail(parser->error, EINVAL, "a %s is never closed", what);
}

static int unexpected(const ShellParser *parser) {
    if (!*parser->at || *parser->at == '\n')
        return fail(parser->error, EINVAL, "it ends too soon");
    size_t size = utf8_whole(parser->at, MIN(strcspn(parser->at, " \t\n"), 40));
    return fail(parser->error, EINVAL, "\"%.*s\" is unexpected", (int)size, parser->at);
}

static void skip_spaces(ShellParser *parser) {
    for (const char *next = parser->at; next; next = text_after(parser->at, "\\\n"))
        parser->at = next + strspn(next, " \t");
}

static void skip_blanks(ShellParser *parser) {
    skip_spaces(parser);
    if (*parser->at == '#')
        parser->at = strchrnul(parser->at, '\n');
}

static bool take(ShellParser *parser, const char *symbol) {
    skip_blanks(parser);
    const char *rest = text_after(parser->at, symbol);
    if (rest)
        parser->at = rest;
    return rest;
}

static bool at_keyword(const ShellParser *parser, const char *keyword) {
    const char *rest = text_after(parser->at, keyword);
    return rest && !shell_at_word(&(ShellParser){.at = rest});
}

static bool take_keyword(ShellParser *parser, const char *keyword) {
    skip_blanks(parser);
    return at_keyword(parser, keyword) && take(parser, keyword);
}

static int expect_word(ShellParser *parser, ShellWord *out) {
    skip_blanks(parser);
    return shell_at_word(parser) ? shell_read_word(parser, false, out) : unexpected(parser);
}

static int skip_word(ShellParser *parser) {
    cleanup_word ShellWord word = {0};
    return expect_word(parser, &word);
}

/* Redirections */

static void read_line(ShellParser *parser, const HereDocument *document, Buf *line) {
    if (document->strips_tabs)
        parser->at += strspn(parser->at, "\t");
    while (*parser->at && *parser->at != '\n') {
        size_t size = !document->literal && parser->at[0] == '\\' && parser->at[1] ? 2 : 1;
        if (size == 1 || parser->at[1] != '\n')
            buf_add(line, parser->at, size);
        parser->at += size;
    }
    parser->at += *parser->at == '\n';
}

static int read_here_document(ShellParser *parser, const HereDocument *document) {
    cleanup_buf Buf body = {0};
    for (;;) {
        if (!*parser->at)
            return shell_unclosed(parser, "here-document");
        cleanup_buf Buf line = {0};
        read_line(parser, document, &line);
        if (streq(buf_data(&line), document->delimiter))
            break;
        buf_printf(&body, "%s\n", buf_data(&line));
    }
    ShellWord *input = &document->command->input;
    shell_word_clear(input);
    /* Backslashes are left in, so the text is not quite what the command will read. */
    bool escapes = !document->literal && strchr(buf_data(&body), '\\');
    *input = (ShellWord){buf_take(&body)};
    if (!document->literal)
        TRY(shell_scan_text(parser, input->text, &input->computed));
    input->computed |= escapes;
    return 0;
}

static void forget_pending(ShellParser *parser) {
    for (size_t i = 0; i < parser->pending_count; i++)
        free(parser->pending[i].delimiter);
    free(TAKE(parser->pending));
    parser->pending_count = 0;
}

static int skip_newlines(ShellParser *parser) {
    while (take(parser, "\n")) {
        for (size_t i = 0; i < parser->pending_count; i++)
            TRY(read_here_document(parser, &parser->pending[i]));
        forget_pending(parser);
    }
    return 0;
}

static int begin_here_document(ShellParser *parser, ShellCommand *command, bool strips_tabs) {
    cleanup_word ShellWord word = {0};
    const char *start = parser->at;
    TRY(expect_word(parser, &word));
    cleanup_free char *written = xmemdup(start, (size_t)(parser->at - start));
    if (word.computed || strchr(written, '\n') || parser->pending_count == HERE_DOCUMENTS_MAX)
        return fail(parser->error, EINVAL,
                    "a line can begin %d here-documents, with plain delimiters",
                    HERE_DOCUMENTS_MAX);
    *APPEND(parser->pending, parser->pending_count) =
        (HereDocument){command, TAKE(word.text), strpbrk(written, "'\"\\"), strips_tabs};
    return 0;
}

/* Returns 1 if there was one. */
static int read_redirection(ShellParser *parser, ShellCommand *command) {
    static const char *const symbols[] = {"<<<", "<<-", "<<", "<>", "<&",  "<",
                                          ">>",  ">|",  ">&", ">",  "&>>", "&>"};
    skip_blanks(parser);
    const char *at = parser->at + strspn(parser->at, "0123456789"), *symbol = NULL;
    for (size_t i = 0; i < COUNT(symbols) && !symbol; i++)
        if (text_after(at, symbols[i]) && (at[0] != '&' || at == parser->at))
            symbol = symbols[i];
    if (!symbol || at[1] == '(')
        return 0;
    parser->at = at + strlen(symbol);
    if (streq(symbol, "<<") || streq(symbol, "<<-")) {
        TRY(begin_here_document(parser, command, symbol[2] == '-'));
        return 1;
    }

    cleanup_word ShellWord word = {0};
    TRY(expect_word(parser, &word));
    bool duplicates = streq(symbol, ">&") && !word.text[strspn(word.text, "0123456789-")];
    if (streq(symbol, "<<<")) {
        shell_word_clear(&command->input);
        command->input = (ShellWord){TAKE(word.text), word.computed};
    } else if (strchr(symbol, '>') && !duplicates) {
        strv_take(&command->written, TAKE(word.text));
    }
    return 1;
}

/* Commands */

static int add_command(ShellParser *parser, ShellCommand **out) {
    ShellScript *script = parser->script;
    if (script->command_count == SHELL_COMMANDS_MAX)
        return fail(parser->error, EINVAL, "it has more than %d commands", SHELL_COMMANDS_MAX);
    *out = NEW(ShellCommand);
    (*out)->piped = parser->piped;
    *APPEND(script->commands, script->command_count) = *out;
    return 0;
}

static bool is_assignment(const char *written, const char *end) {
    const char *at = written;
    while (at < end && (isalnum((uint8_t)*at) || *at == '_'))
        at++;
    if (at == written || isdigit((uint8_t)written[0]))
        return false;
    if (*at == '[') {
        const char *close = memchr(at, ']', (size_t)(end - at));
        at = close ? close + 1 : at;
    }
    return text_after(at, "=") || text_after(at, "+=");
}

static int read_function_body(ShellParser *parser, const char *name) {
    strv_add(&parser->script->functions, name);
    if (take(parser, "(") && !take(parser, ")"))
        return unexpected(parser);
    TRY(skip_newlines(parser));
    return read_command(parser);
}

static int read_simple(ShellParser *parser) {
    ShellCommand *command;
    TRY(add_command(parser, &command));
    for (bool first = true;; first = false) {
        int redirected = read_redirection(parser, command);
        TRY(redirected);
        if (redirected)
            continue;
        if (!shell_at_word(parser))
            return first ? unexpected(parser) : 0;

        const char *start = parser->at;
        cleanup_word ShellWord word = {0};
        TRY(shell_read_word(parser, command->word_count == 0, &word));
        if (command->word_count == 0 && is_assignment(start, parser->at))
            continue;
        skip_spaces(parser);
        if (first && *parser->at == '(')
            return read_function_body(parser, word.text);
        *APPEND(command->words, command->word_count) = (ShellWord){TAKE(word.text), word.computed};
    }
}

static int read_list_until(ShellParser *parser, const char *end) {
    TRY(read_list(parser));
    bool found = streq(end, ")") ? take(parser, end) : take_keyword(parser, end);
    if (!found && !*parser->at)
        return fail(parser->error, EINVAL, "\"%s\" is missing", end);
    return found ? 0 : unexpected(parser);
}

static int read_if(ShellParser *parser) {
    do {
        TRY(read_list_until(parser, "then"));
        TRY(read_list(parser));
    } while (take_keyword(parser, "elif"));
    take_keyword(parser, "else");
    return read_list_until(parser, "fi");
}

static int read_while(ShellParser *parser) {
    TRY(read_list_until(parser, "do"));
    return read_list_until(parser, "done");
}

static int read_for(ShellParser *parser) {
    TRY(take(parser, "((") ? shell_read_arithmetic(parser) : skip_word(parser));
    TRY(skip_newlines(parser));
    if (take_keyword(parser, "in"))
        for (skip_blanks(parser); shell_at_word(parser); skip_blanks(parser))
            TRY(skip_word(parser));
    take(parser, ";");
    TRY(skip_newlines(parser));
    if (take_keyword(parser, "{"))
        return read_list_until(parser, "}");
    return take_keyword(parser, "do") ? read_list_until(parser, "done") : unexpected(parser);
}

static int read_case(ShellParser *parser) {
    TRY(skip_word(parser));
    TRY(skip_newlines(parser));
    if (!take_keyword(parser, "in"))
        return unexpected(parser);
    do {
        TRY(skip_newlines(parser));
        if (at_keyword(parser, "esac"))
            break;
        take(parser, "(");
        do {
            TRY(skip_word(parser));
        } while (take(parser, "|"));
        if (!take(parser, ")"))
            return unexpected(parser);
        TRY(read_list(parser));
    } while (take(parser, ";;&") || take(parser, ";;") || take(parser, ";&"));
    return take_keyword(parser, "esac") ? 0 : unexpected(parser);
}

/* [[ ... ]], in which operators join nothing and "#" may belong to a regular expression. */
static int read_condition(ShellParser *parser) {
    for (skip_spaces(parser); !at_keyword(parser, "]]"); skip_spaces(parser)) {
        cleanup_word ShellWord word = {0};
        if (!*parser->at || *parser->at == ';' || (*parser->at == '\n' && parser->pending_count))
            return unexpected(parser);
        if (shell_at_word(parser))
            TRY(shell_read_word(parser, false, &word));
        else
            parser->at++;
    }
    take(parser, "]]");
    return 0;
}

static int read_braces(ShellParser *parser) {
    return read_list_until(parser, "}");
}

static int read_function(ShellParser *parser) {
    cleanup_word ShellWord name = {0};
    TRY(expect_word(parser, &name));
    return read_function_body(parser, name.text);
}

static int refuse_coprocess(ShellParser *parser) {
    return fail(parser->error, EINVAL, "coproc is not supported");
}

/* Returns 1 if there was one. */
static int read_compound(ShellParser *parser) {
    static const struct {
        const char *keyword;
        int (*read)(ShellParser *parser);
    } compounds[] = {
        {"if", read_if},
        {"while", read_while},
        {"until", read_while},
        {"for", read_for},
        {"select", read_for},
        {"case", read_case},
        {"[[", read_condition},
        {"{", read_braces},
        {"function", read_function},
        {"coproc", refuse_coprocess},
    };
    if (take(parser, "((")) {
        TRY(shell_read_arithmetic(parser));
        return 1;
    }
    if (take(parser, "(")) {
        TRY(read_list_until(parser, ")"));
        return 1;
    }
    for (size_t i = 0; i < COUNT(compounds); i++) {
        if (take_keyword(parser, compounds[i].keyword)) {
            TRY(compounds[i].read(parser));
            return 1;
        }
    }
    return 0;
}

static int read_command(ShellParser *parser) {
    TRY(shell_enter(parser));
    int found = read_compound(parser);
    if (found == 0) {
        TRY(read_simple(parser));
    } else {
        ShellCommand *redirections;
        TRY(found);
        TRY(add_command(parser, &redirections));
        while ((found = read_redirection(parser, redirections)) != 0)
            TRY(found);
    }
    parser->depth--;
    return 0;
}

static int read_pipeline(ShellParser *parser) {
    bool piped = parser->piped;
    for (bool timed; (timed = take_keyword(parser, "time")) || take_keyword(parser, "!");)
        while (timed && (take_keyword(parser, "-p") || take_keyword(parser, "--")))
            continue;
    TRY(read_command(parser));
    while (!text_after(parser->at, "||") && (take(parser, "|&") || take(parser, "|"))) {
        parser->piped = true;
        TRY(skip_newlines(parser));
        TRY(read_command(parser));
    }
    parser->piped = piped;
    return 0;
}

static bool at_list_end(const ShellParser *parser) {
    static const char *const keywords[] = {"then", "elif", "else", "fi", "do", "done", "esac", "}"};
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (at_keyword(parser, keywords[i]))
            return true;
    return !*parser->at || *parser->at == ')' || text_after(parser->at, ";;") ||
           text_after(parser->at, ";&");
}

static int read_list(ShellParser *parser) {
    for (;;) {
        TRY(skip_newlines(parser));
        if (at_list_end(parser))
            return 0;
        TRY(read_pipeline(parser));
        while (take(parser, "&&") || take(parser, "||")) {
            TRY(skip_newlines(parser));
            TRY(read_pipeline(parser));
        }
        if (!at_list_end(parser) && *parser->at != '\n' && !take(parser, ";") && !take(parser, "&"))
            return unexpected(parser);
    }
}

int shell_read_array(ShellParser *parser) {
    for (;;) {
        TRY(skip_newlines(parser));
        if (take(parser, ")"))
            return 0;
        TRY(skip_word(parser));
    }
}

/* Here-documents that were begun outside do not continue inside, nor the other way round. */
static int read_inner(ShellParser *inner, bool parenthesised) {
    int result = parenthesised ? read_list_until(inner, ")") : read_list(inner);
    if (result == 0 && !parenthesised && *inner->at)
        result = unexpected(inner);
    if (result == 0 && inner->pending_count > 0)
        result = shell_unclosed(inner, "here-document");
    forget_pending(inner);
    return result;
}

int shell_read_substitution(ShellParser *parser, bool piped) {
    ShellParser inner = {parser->at, parser->script, .depth = parser->depth,
                         .piped = parser->piped || piped, .error = parser->error};
    int result = read_inner(&inner, true);
    parser->at = inner.at;
    return result;
}

int shell_read_nested(const ShellParser *outer, const char *text) {
    ShellParser inner = {text, outer->script, .depth = outer->depth, .piped = outer->piped,
                         .error = outer->error};
    return read_inner(&inner, false);
}

int shell_parse(const char *source, size_t size, ShellScript *out, Error *error) {
    if (size > SHELL_SOURCE_MAX)
        return fail(error, EINVAL, "it is longer than %d bytes", (int)SHELL_SOURCE_MAX);
    if (memchr(source, '\0', size))
        return fail(error, EINVAL, "it holds a NUL");
    cleanup_free char *text = xmemdup(source, size);
    ShellParser parser = {text, out, .error = error};
    if (read_inner(&parser, false) == 0)
        return 0;
    size_t line = 1;
    for (const char *at = text; at < parser.at; at++)
        line += *at == '\n';
    return fail_prefix(error, "line %zu", line);
}

void shell_script_clear(ShellScript *script) {
    for (size_t i = 0; i < script->command_count; i++) {
        ShellCommand *command = script->commands[i];
        for (size_t j = 0; j < command->word_count; j++)
            shell_word_clear(&command->words[j]);
        free(command->words);
        strv_clear(&command->written);
        shell_word_clear(&command->input);
        free(command);
    }
    free(script->commands);
    strv_clear(&script->functions);
    *script = (ShellScript){0};
}
