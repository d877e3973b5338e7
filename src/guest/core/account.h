/* The accounts of a writable root. They are looked up anew each time, in the sandbox's own
 * /etc/passwd and /etc/group, since the code may have added one. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/strv.h"

typedef struct Account {
    bool known; /* false in a sandbox without a writable root, where nothing here does anything */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *name, *home; /* NULL for a number that /etc/passwd lacks */
} Account;

/* `user` is USER or USER:GROUP, each a name or a number; or empty for the sandbox's own. Fails with
 * -ESRCH if there is no such account. `out` must be empty, and needs clearing after a failure too.
 */
int account_find(const char *user, Account *out, Error *error);
void account_clear(Account *account);
#define cleanup_account cleanup(account_clear)

/* Sets HOME, USER and LOGNAME, unless they are set. */
void account_add_to_env(const Account *account, Strv *env);
/* Returns -1 and sets errno; safe between fork and exec. */
int account_assume(const Account *account);
/* Makes the account the owner of a file of root's, which for an empty `path` is `dir`. A mount of
 * the host's may not be able to store that; the file then stays root's, and this returns false. */
bool account_take(const Account *account, int dir, const char *path);
/* Likewise for a file that is to replace `original`. */
void account_keep_owner(const struct stat *original, int dir, const char *path);
