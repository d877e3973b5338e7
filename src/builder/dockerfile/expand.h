/* Replaces the variables in a word of a Dockerfile and removes its quotes, much as a shell does. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define EXPANDED_BYTES_MAX (128 * KIB - 1) /* the kernel's bound on one argument or variable */

typedef struct Scope {
    const Strv *variables; /* NAME=VALUE */
    char escape;
} Scope;

int expand_word(const Scope *scope, const char *word, char **out, Error *error);
/* Adds the expansion of each word. */
int expand_words(const Scope *scope, const Strv *words, Strv *out, Error *error);
/* In a here-document quotes are plain text, and the bound is that of a Dockerfile. */
int expand_heredoc(const Scope *scope, const char *text, char **out, Error *error);
