/* The lines of a Dockerfile or a .dockerignore, and the words of a line. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define BLANKS " \t\v\f"

typedef struct Lines {
    const char *next, *end;
    unsigned number; /* of the line last taken */
} Lines;

/* Skips a byte order mark. Refuses NUL, and a carriage return that ends no line. */
int lines_open(Lines *lines, const void *data, size_t size, Error *error);
/* The next line without its LF or CRLF, which the caller frees; or NULL. */
char *lines_take(Lines *lines);

const char *skip_blanks(const char *text);
/* Cuts the blanks off the end of `text`, and returns where it starts without them. */
char *trim_blanks(char *text);
/* The length of the word at `text`, which ends at a blank that is neither quoted nor escaped. */
size_t word_length(const char *text, char escape);
/* Adds each word with its quotes and escapes. */
void split_words(const char *text, char escape, Strv *out);
/* A copy without quotes or backslashes. */
char *unquote(const char *word);
