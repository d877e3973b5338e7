/* The wildcards of .dockerignore and of COPY: *, ?, [a-z], [^a-z], \ before a plain character, and
 * ** for any number of folders. Paths are normalised and relative. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define PATTERNS_MAX 2000
#define PATTERN_BYTES_MAX 1024

int glob_check(const char *pattern, Error *error);
bool glob_has_wildcard(const char *pattern);
/* Whether it matches `path`, or a folder above it. */
bool glob_matches(const char *pattern, const char *path);

/* A list in which the last pattern that matches decides. One that starts with ! is an exception. */
int patterns_add(Strv *patterns, const char *pattern, Error *error);
int patterns_parse_file(Strv *patterns, const void *data, size_t size, Error *error);
bool patterns_exclude(const Strv *patterns, const char *path);
/* Whether an exception could bring back something within this excluded folder. */
bool patterns_reach_into(const Strv *patterns, const char *folder);
