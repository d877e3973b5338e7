/* Where hutch keeps things. Each returns a path that the caller frees, and creates nothing. */
#pragma once

#include "base/error.h"

/* $HOME, else the account's home, else NULL. */
char *home_dir(void);
/* $HUTCH_STATE_DIR, else $XDG_STATE_HOME/hutch, else ~/.local/state/hutch. */
int state_dir(char **out, Error *error);
/* $HUTCH_CONFIG_DIR, else $XDG_CONFIG_HOME/hutch, else ~/.config/hutch. */
int config_dir(char **out, Error *error);
/* $HUTCH_CACHE_DIR, else $XDG_CACHE_HOME/hutch, else ~/.cache/hutch. */
int cache_dir(char **out, Error *error);
/* A host path as a user wrote it, made absolute and normalised. It is relative to `dir`, or to the
 * current folder if that is NULL. Expands "~/". */
int user_path(const char *path, const char *dir, char **out, Error *error);
/* One of hutch's own programs, found relative to the running one. */
int helper_path(const char *name, char **out, Error *error);
