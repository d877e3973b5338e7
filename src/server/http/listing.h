/* Answers a call with the list of a folder. A long one is formatted on a worker. */
#pragma once

#include "sandbox/files.h"
#include "server/http/call.h"

/* What a STREAM_LIST found, in a form that a worker may read. */
typedef struct Listing {
    char *dir;
    Entry *entries;
    size_t count;
    char *truncated; /* why it is not whole, or NULL */
    json_t *(*show)(const struct Listing *listing);
} Listing;

/* Responds with what `show` makes of it. `dir` may be NULL if `show` has no use for it. */
void call_reply_listing(Call *call, const FileOutcome *outcome, const char *dir,
                        json_t *(*show)(const Listing *listing));
