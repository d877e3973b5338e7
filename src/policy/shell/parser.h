/* What the grammar (shell.c) and the words (word.c) share. Each calls the other, since a word
 * can hold commands. */
#pragma once

#include "policy/shell/shell.h"

typedef struct HereDocument {
    ShellCommand *command;
    char *delimiter;
    bool literal, strips_tabs;
} HereDocument;

typedef struct ShellParser {
    const char *at; /* in text that ends with NUL */
    ShellScript *script;
    HereDocument *pending; /* their bodies begin after the next newline */
    size_t pending_count;
    unsigned depth;
    bool piped;
    Error *error;
} ShellParser;

void shell_word_clear(ShellWord *word);
#define cleanup_word cleanup(shell_word_clear)

/* Whether a word begins here. */
bool shell_at_word(const ShellParser *parser);
/* Where an assignment could stand, Bash reads NAME[...] as one piece. */
int shell_read_word(ShellParser *parser, bool may_assign, ShellWord *out);
/* From just within "((" to just past "))". */
int shell_read_arithmetic(ShellParser *parser);
/* Finds the substitutions in text where quotes mean nothing, such as a here-document. */
int shell_scan_text(const ShellParser *outer, const char *text, bool *computed);

/* From just within "$(" or "<(" to just past ")". */
int shell_read_substitution(ShellParser *parser, bool piped);
/* Commands in text of their own, such as that between backquotes. */
int shell_read_nested(const ShellParser *outer, const char *text);
/* From just within the "(" of NAME=(...) to just past its ")". */
int shell_read_array(ShellParser *parser);

int shell_enter(ShellParser *parser);
int shell_unclosed(const ShellParser *parser, const char *what);
