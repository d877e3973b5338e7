/* What a layer keeps of a file besides its contents: owner, mode, time and extended attributes. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/strv.h"

/* Marks a folder that hides the folders of that name in lower layers. */
#define OPAQUE_XATTR "user.overlay.opaque"
#define XATTR_VALUE_MAX (64 * KIB)

/* How overlayfs records that a name has been removed. */
static inline bool is_whiteout(const struct stat *status) {
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}
bool is_opaque(int fd);

/* The user's attributes, file capabilities and ACLs. Never those that steer overlayfs, and never
 * those that speak to the host, such as trusted.* and security labels. */
bool xattr_is_kept(const char *name);
/* Adds the names of the attributes of an open file, sorted: all, or only those that are kept. */
int xattr_list(int fd, Strv *out, Error *error);
int xattr_list_kept(int fd, Strv *out, Error *error);

/* Calls `visit` for each attribute that is kept, until one fails. `fd` may be -1 for none. */
typedef int XattrVisitor(void *arg, const char *name, const void *value, size_t size, Error *error);
int xattr_each(int fd, XattrVisitor *visit, void *arg, Error *error);

/* Gives `name` in `dir` the owner, mode and time in `status`, following no link. A change of owner
 * clears file capabilities, so extended attributes come after this. */
int attributes_set(int dir, const char *name, const struct stat *status, Error *error);
/* The same, then the kept extended attributes of the open file `from`, or of none for -1. */
int attributes_copy(int dir, const char *name, const struct stat *status, int from, Error *error);
