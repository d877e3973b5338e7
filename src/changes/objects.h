/* The commits, trees and files behind a manifest's refs and index. `host` is an object of the
 * host's refs, from name to value: what those lead to is not new. */
#pragma once

#include "changes/git.h"

/* The length of the SHA-1 or SHA-256 that starts `text`, or 0. */
size_t id_length(const char *text);
bool is_id(const char *text);

/* Adds the paths that any of the new commits changes. */
int objects_list_paths(Review *review, GitPlace place, const Manifest *manifest, json_t *host,
                       Strv *out, Error *error);
/* Looks at `paths` and at those of the index, since a later checkout would write them. Returns one
 * that `settings` cover, or NULL. `pointed_out` gets those that tools run, once each. */
const char *objects_judge(const Manifest *manifest, const Strv *settings, const Strv *paths,
                          Strv *pointed_out);

/* See history_fetch(). */
int objects_fetch(Review *review, const Manifest *journal, json_t *host, Error *error);
