#include "guest/core/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/core/applied.h"
#include "wire/ids.h"

#define DATABASE_MAX (4 * MIB)
#define GROUPS_MAX 1024

/* A copy of /etc/passwd or /etc/group, since the code could put a FIFO there, or keep writing. */
typedef struct Database {
    Buf text;
    FILE *lines; /* NULL if there are none */
} Database;

static void database_close(Database *database) {
    if (database->lines)
        fclose(database->lines);
    buf_clear(&database->text);
}

static int database_open(const char *path, Database *out, Error *error) {
    struct stat status;
    cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO))
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, ESRCH, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return 0;
    int result = read_all(fd, DATABASE_MAX, &out->text);
    if (result < 0)
        return fail(error, ESRCH, "cannot read %s: %s", path, strerror(-result));
    out->lines = fmemopen((void *)buf_data(&out->text), buf_size(&out->text), "r");
    return out->lines ? 0 : fail_errno(error, "cannot read %s", path);
}

static bool is_number(const char *word, uint64_t *id) {
    return text_to_u64(word, UINT32_MAX, id);
}

/* As in a container, a number needs no entry, and then has root's group. Nor does root. */
static int find_user(const char *word, Account *out, Error *error) {
    cleanup(database_close) Database users = {0};
    TRY(database_open("/etc/passwd", &users, error));
    uint64_t id = 0;
    bool numeric = is_number(word, &id);
    for (const struct passwd *user; users.lines && (user = fgetpwent(users.lines));)
        if (numeric ? user->pw_uid == id : streq(user->pw_name, word)) {
            *out = (Account){true, user->pw_uid, user->pw_gid, .name = xstrdup(user->pw_name),
                             .home = xstrdup(user->pw_dir)};
            return 0;
        }
    if (!numeric && !streq(word, "root"))
        return fail(error, ESRCH, "there is no account called %s in the sandbox's /etc/passwd",
                    word);
    *out = (Account){true, numeric ? (uid_t)id : 0};
    return 0;
}

static int find_group(const char *word, Account *out, Error *error) {
    cleanup(database_close) Database groups = {0};
    uint64_t id;
    if (is_number(word, &id)) {
        out->gid = (gid_t)id;
        return 0;
    }
    TRY(database_open("/etc/group", &groups, error));
    for (const struct group *group; groups.lines && (group = fgetgrent(groups.lines));)
        if (streq(group->gr_name, word)) {
            out->gid = group->gr_gid;
            return 0;
        }
    return fail(error, ESRCH, "there is no group called %s in the sandbox's /etc/group", word);
}

static int add_memberships(Account *account, Error *error) {
    cleanup(database_close) Database groups = {0};
    TRY(database_open("/etc/group", &groups, error));
    for (const struct group *group; groups.lines && (group = fgetgrent(groups.lines));)
        for (char **member = group->gr_mem; member && *member; member++)
            if (streq(*member, account->name) && group->gr_gid != account->gid)
                *APPEND(account->groups, account->group_count) = group->gr_gid;
    if (account->group_count > GROUPS_MAX)
        return fail(error, ESRCH, "%s is in more than %d groups", account->name, GROUPS_MAX);
    return 0;
}

static int check_ids(const char *user, const Account *account, Error *error) {
    if (setup_applied()->root_ids == ROOT_IDS_SINGLE && (account->uid || account->gid))
        return fail(error, ESRCH,
                    "cannot run as %s, since this sandbox has only root's id. Use --user root, or "
                    "get subordinate ids: install uidmap, and see /etc/subuid and /etc/subgid",
                    user);
    if (account->uid >= ID_RANGE_SIZE || account->gid >= ID_RANGE_SIZE)
        return fail(error, ESRCH, "cannot run as %s, since a sandbox's ids end at %u", user,
                    ID_RANGE_SIZE - 1);
    return 0;
}

int account_find(const char *user, Account *out, Error *error) {
    const Setup *setup = setup_applied();
    if (setup->root_ids == ROOT_IDS_NONE)
        return 0;
    user = user[0] ? user : setup->user;
    const char *colon = strchrnul(user, ':');
    cleanup_free char *name = xmemdup(user, (size_t)(colon - user));
    TRY(find_user(name, out, error));
    if (*colon)
        TRY(find_group(colon + 1, out, error));
    *APPEND(out->groups, out->group_count) = out->gid;
    if (!*colon && out->name)
        TRY(add_memberships(out, error));
    return check_ids(user, out, error);
}

void account_clear(Account *account) {
    free(account->groups);
    free(account->name);
    free(account->home);
    *account = (Account){0};
}

void account_add_to_env(const Account *account, Strv *env) {
    bool root = account->uid == 0;
    const char *name = account->name ?: root ? "root" : NULL;
    const char *const variables[][2] = {{"HOME", account->home
                                                     ?: root ? "/root"
                                                             : "/"},
                                        {"USER", name},
                                        {"LOGNAME", name}};
    for (size_t i = 0; account->known && i < COUNT(variables); i++)
        if (variables[i][1] && !env_get(env, variables[i][0]))
            env_putf(env, "%s=%s", variables[i][0], variables[i][1]);
}

int account_assume(const Account *account) {
    if (!account->known)
        return 0;
    /* Until the exec we share hutch-init's memory, and our permitted capabilities are what keeps
     * the account's other processes from tracing us. The exec drops them, and this setting. */
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        setgroups(account->group_count, account->groups) < 0 ||
        setresgid(account->gid, account->gid, account->gid) < 0 ||
        setresuid(account->uid, account->uid, account->uid) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

bool account_take(const Account *account, int dir, const char *path) {
    return (!account->uid && !account->gid) || fchownat(dir, path, account->uid, account->gid,
                                                        AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

void account_keep_owner(const struct stat *original, int dir, const char *path) {
    if (setup_applied()->root_ids == ROOT_IDS_RANGE)
        account_take(&(Account){true, original->st_uid, original->st_gid}, dir, path);
}
