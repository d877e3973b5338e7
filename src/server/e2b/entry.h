/* Files as the clients name and show them. */
#pragma once

#include "server/e2b/sandbox.h"

/* The member `key` of `message`, resolved by e2b_path_from(). One that is left out means "". */
int e2b_read_path_from(const char *home, const json_t *message, const char *key, char **path,
                       Error *error);
/* The same, from the home folder of `user`. */
int e2b_read_path(const json_t *message, const char *key, char **path, Error *error);
/* A relative entry->path is in `dir`. */
json_t *e2b_entry_to_json(const Entry *entry, const char *dir);
/* NULL if it has none. */
json_t *e2b_labels_to_json(const Entry *entry);
