/* A draft is a file, link or tree that is made under a name of ours and renamed to its path once it
 * is whole. Until then nothing else is touched, and lists and watches pass over it. */
#pragma once

#include "guest/core/account.h"

/* A new name for a draft of `path`, in the nearest folder above it that exists. */
char *draft_name(const char *path, bool replaces);
/* Renames `draft` to `path`, making the folders between. A failure leaves none of them. */
int draft_publish(const char *draft, const char *path, const Account *owner, Error *error);

typedef enum DraftKind { NO_DRAFT, DRAFT_OF_NEW, DRAFT_OF_REPLACEMENT } DraftKind;

/* What draft_name() was told, for the last segment of a name that it gave. */
DraftKind draft_kind(const char *name);

/* rename(), which hutch-init must not call itself: its filter may have that wait for its own
 * answer.
 */
int rename_in_init(const char *from, const char *to);
