/* Reads a Dockerfile into instructions. It checks their form and their flags, so that what hutch
 * cannot do is refused before any step has run. Variables and quotes are left to expand.h. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define DOCKERFILE_BYTES_MAX MIB
#define INSTRUCTIONS_MAX 2000
#define STAGES_MAX 128
#define WORDS_MAX 1000 /* of one instruction, other than a command line; and its flags */

typedef enum Keyword {
    KEYWORD_ADD,
    KEYWORD_ARG,
    KEYWORD_CMD,
    KEYWORD_COPY,
    KEYWORD_ENTRYPOINT,
    KEYWORD_ENV,
    KEYWORD_EXPOSE,
    KEYWORD_FROM,
    KEYWORD_HEALTHCHECK,
    KEYWORD_LABEL,
    KEYWORD_MAINTAINER,
    KEYWORD_ONBUILD,
    KEYWORD_RUN,
    KEYWORD_SHELL,
    KEYWORD_STOPSIGNAL,
    KEYWORD_USER,
    KEYWORD_VOLUME,
    KEYWORD_WORKDIR,
    KEYWORD_COUNT,
} Keyword;

typedef struct Heredoc {
    char *name, *text;
    bool expands; /* its name had no quotes */
} Heredoc;

typedef struct Instruction {
    Keyword keyword;
    unsigned line;
    char *text;       /* all of it, as one line */
    Strv flags;       /* NAME=VALUE, without dashes or quotes; a switch has "true" or "false" */
    const char *rest; /* what follows the flags in `text`; of HEALTHCHECK, what follows CMD */
    bool is_json;     /* `words` are the strings of a JSON list, as in the exec form */
    /* ENV and LABEL: each name, then its value. FROM: the image, then any name of the stage, in
     * lower case. COPY and ADD: all but the here-documents. */
    Strv words;
    Heredoc *heredocs;
    size_t heredoc_count;
    char *heredoc_lines; /* as written, each after a line break, with the lines that end them */
} Instruction;

typedef struct Dockerfile {
    char escape;
    Instruction *instructions;
    size_t count;
} Dockerfile;

/* A failure's message starts with "line N: " if a line is at fault. `out` needs clearing anyway. */
int dockerfile_parse(const void *data, size_t size, Dockerfile *out, Error *error);
/* The one instruction that an ONBUILD has left in an image. */
int dockerfile_parse_trigger(const char *text, Dockerfile *out, Error *error);
void dockerfile_clear(Dockerfile *file);

/* The value of the flag, or NULL. */
const char *instruction_flag(const Instruction *instruction, const char *name);
