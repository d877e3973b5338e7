/* Chooses the caller's IdRange. The choice depends on nothing that varies from one start to the
 * next, since files on disk are owned by it. */
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/text.h"
#include "confine/ids/id_range.h"

#define SPARE_RANGE_FIRST                                                                          \
    0x71000000U /* just above the ids that confine/ids/identity.c draws from */
#define NOBODY 65534U
#define ID_MAP_MAX (64 * KIB)
#define SUBID_FILE_MAX (16 * MIB)

/* Whether our own user namespace has `count` ids from `id` on; and if so, what the first is one
 * level up. */
static bool has_ids(const char *path, uint64_t id, uint64_t count, uint64_t *outside) {
    cleanup_buf Buf text = {0};
    if (read_file(AT_FDCWD, path, ID_MAP_MAX, &text, NULL) < 0)
        return false;
    for (char *next = (char *)buf_data(&text); *next;) {
        uint64_t first = strtoull(next, &next, 10), target = strtoull(next, &next, 10);
        uint64_t length = strtoull(next, &next, 10);
        if (length == 0)
            break;
        if (id >= first && id + count <= first + length) {
            *outside = target + (id - first);
            return true;
        }
    }
    return false;
}

static bool has_uids_and_gids(uid_t uid, gid_t gid, uint64_t count) {
    uint64_t outside;
    return has_ids("/proc/self/uid_map", uid, count, &outside) &&
           has_ids("/proc/self/gid_map", gid, count, &outside);
}

static int find_for_root(IdRange *out, Error *error) {
    uint64_t outside;
    if (has_uids_and_gids(SPARE_RANGE_FIRST, SPARE_RANGE_FIRST, ID_RANGE_SIZE))
        *out = (IdRange){IDS_SPARE, SPARE_RANGE_FIRST, SPARE_RANGE_FIRST + 1, SPARE_RANGE_FIRST,
                         SPARE_RANGE_FIRST + 1};
    else if (has_uids_and_gids(NOBODY, NOBODY, 1))
        *out = (IdRange){IDS_SINGLE, .root_uid = NOBODY, .root_gid = NOBODY};
    /* Under `unshare -r`, an ordinary user is only called root. */
    else if (!has_ids("/proc/self/uid_map", 0, 1, &outside) || outside == 0)
        return fail(error, EPERM, "this user namespace has no uid but root's for the code to use");
    return 0;
}

/* The start of the first range in `path` that is the caller's and is long enough, or 0. A line
 * names its user by name or by uid, in /etc/subgid too. */
static uint32_t first_subordinate(const char *path, const char *name) {
    cleanup_buf Buf text = {0};
    cleanup_strv Strv lines = {0};
    if (read_file(AT_FDCWD, path, SUBID_FILE_MAX, &text, NULL) < 0)
        return 0;
    strv_split(&lines, buf_data(&text), "\n");
    STRV_FOREACH (line, &lines) {
        cleanup_strv Strv fields = {0};
        uint64_t uid, first, count;
        strv_split(&fields, line, ":");
        if (fields.count == 3 &&
            (streq(fields.items[0], name) ||
             (text_to_u64(fields.items[0], UINT32_MAX, &uid) && uid == geteuid())) &&
            text_to_u64(fields.items[1], UINT32_MAX - ID_RANGE_SIZE, &first) &&
            text_to_u64(fields.items[2], UINT32_MAX, &count) && count >= ID_RANGE_SIZE - 1)
            return (uint32_t)first;
    }
    return 0;
}

/* Under no-new-privileges, as in a hardened service, a set-uid program gains nothing. */
static bool mappers_can_work(void) {
    cleanup_free char *uids = id_range_find_mapper("newuidmap");
    cleanup_free char *gids = id_range_find_mapper("newgidmap");
    return uids && gids && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0;
}

static int find(IdRange *out, Error *error) {
    *out = (IdRange){IDS_SINGLE, .root_uid = geteuid(), .root_gid = getegid()};
    if (out->root_uid == 0)
        return find_for_root(out, error);

    struct passwd entry, *account = NULL;
    char strings[16 * KIB];
    if (!mappers_can_work() ||
        getpwuid_r(out->root_uid, &entry, strings, sizeof strings, &account) != 0 || !account)
        return 0;
    /* They refuse a caller whose group is not the account's own, as after newgrp. */
    if (account->pw_gid != out->root_gid)
        return 0;
    uid_t uid = first_subordinate("/etc/subuid", account->pw_name);
    gid_t gid = first_subordinate("/etc/subgid", account->pw_name);
    if (uid && gid && has_uids_and_gids(uid, gid, ID_RANGE_SIZE - 1))
        *out = (IdRange){IDS_SUBORDINATE, out->root_uid, uid, out->root_gid, gid};
    return 0;
}

static IdRange found;
static Error failure;

static void find_once(void) {
    find(&found, &failure);
}

/* Once, since it may ask a directory service for the caller's name. */
int id_range_find(IdRange *out, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_once);
    *out = found;
    return failure.code ? fail(error, failure.code, "%s", failure.message) : 0;
}
