/* Runs git for a review. No hook runs, wherever it is. */
#pragma once

#include "changes/review.h"

typedef enum GitPlace {
    IN_PROJECT, /* the host's repository, as its owner. It never reads what the code wrote there */
    IN_SURROUNDINGS,   /* the same, but it also finds a repository of which the project is a part */
    IN_SCRATCH,        /* SCRATCH_GIT, which has no settings but the caller's own */
    IN_VIEW,           /* a sandbox that shows the project as the code left it, settings and all */
    IN_VIEW_AT_LENGTH, /* the same, with time to read whole commits */
} GitPlace;

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Whether the host's project is the top of a repository that the sandbox saw too. */
bool git_has_repository(const Review *review);

/* `input` is a file, or -1. Returns a file that holds the output. If git itself fails, the result
 * is -ECHILD. */
int git_run(Review *review, GitPlace place, const char *const *args, int input, Error *error);
/* The same in memory. Either may be NULL. */
int git_talk(Review *review, GitPlace place, const char *const *args, const Buf *input, Buf *out,
             Error *error);
/* Adds the pieces of the output, which end with `end`. */
int git_list(Review *review, GitPlace place, const char *const *args, const Buf *input, char end,
             Strv *out, Error *error);
