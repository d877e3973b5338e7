/* Finds the simple commands in Bash source, wherever they stand: in lists, pipelines, compound
 * commands, functions, substitutions and here-documents. Nothing is expanded or run. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define SHELL_SOURCE_MAX MIB
#define SHELL_COMMANDS_MAX 10000
#define SHELL_DEPTH_MAX 64

typedef struct ShellWord {
    char *text;    /* without its quotes; expansions stay as they were written */
    bool computed; /* the shell will make something else of it */
} ShellWord;

typedef struct ShellCommand {
    ShellWord *words; /* less leading assignments; none if there are only redirections */
    size_t word_count;
    Strv written;    /* what output is redirected to */
    ShellWord input; /* a here-document or here-string; `text` is NULL for none */
    bool piped;      /* it reads what another command writes */
} ShellCommand;

typedef struct ShellScript {
    ShellCommand **commands;
    size_t command_count;
    Strv functions; /* the names that it defines */
} ShellScript;

/* Fails with -EINVAL and the line for anything that it is not sure to read as Bash does. */
int shell_parse(const char *source, size_t size, ShellScript *out, Error *error);
void shell_script_clear(ShellScript *script);
