#include "confine/ids/identity.h"

#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/random.h"
#include "wire/places.h"

/* Above every range that useradd, systemd and container engines hand out. */
#define SPARE_IDS_FIRST 0x70000000U
#define SPARE_IDS_COUNT 0x01000000U
#define NOBODY 65534U

/* Whether `id` exists in our own user namespace, and if so what it is one level up. */
static bool is_mapped(const char *map, uint32_t id, uint64_t *outside) {
    for (char *next; *map; map = next) {
        uint64_t first = strtoull(map, &next, 10), target = strtoull(next, &next, 10);
        uint64_t count = strtoull(next, &next, 10);
        if (count == 0)
            break;
        if (id >= first && id - first < count) {
            *outside = target + (id - first);
            return true;
        }
    }
    return false;
}

int identity_choose(Identity *out, Error *error) {
    *out = (Identity){geteuid(), getegid(), false};
    if (out->host_uid != 0)
        return 0;

    cleanup_buf Buf map = {0};
    TRY(read_file(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map, error));
    uint32_t id;
    uint64_t outside;
    random_bytes(&id, sizeof id);
    id = SPARE_IDS_FIRST + id % SPARE_IDS_COUNT;
    /* A container with a user namespace usually has 65,536 ids. */
    if (!is_mapped(buf_data(&map), id, &outside))
        id = NOBODY;
    if (!is_mapped(buf_data(&map), id, &outside)) {
        /* As under `unshare -r`: an ordinary user who is only called root. */
        if (is_mapped(buf_data(&map), 0, &outside) && outside != 0)
            return 0;
        return fail(error, EPERM, "this user namespace has no uid but root's for the code to use");
    }
    if (setgroups(0, NULL) < 0)
        return fail_errno(error, "cannot drop root's supplementary groups");
    *out = (Identity){id, id, true};
    return 0;
}

int identity_of_range(const IdRange *range, Identity *out, Error *error) {
    *out = (Identity){range->root_uid, range->root_gid, range->root_uid != geteuid()};
    if (out->by_root && setgroups(0, NULL) < 0)
        return fail_errno(error, "cannot drop root's supplementary groups");
    return 0;
}

static int write_maps(pid_t pid, const char *uids, const char *gids, Error *error) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_close int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return fail_errno(error, "cannot open %s", path);
    TRY(write_setting(dir, "setgroups", error, "deny"));
    TRY(write_setting(dir, "uid_map", error, "%s", uids));
    return write_setting(dir, "gid_map", error, "%s", gids);
}

int identity_map(const Identity *identity, pid_t pid, uid_t uid, gid_t gid, Error *error) {
    cleanup_free char *uids = xasprintf("%u %u 1", uid, identity->host_uid);
    cleanup_free char *gids = xasprintf("%u %u 1", gid, identity->host_gid);
    return write_maps(pid, uids, gids, error);
}

bool identity_is_spare(const Identity *identity) {
    return identity->by_root && identity->host_uid != NOBODY;
}

int identity_map_with_spares(const Identity *identity, pid_t pid, Error *error) {
    if (!identity_is_spare(identity))
        return identity_map(identity, pid, SANDBOX_UID, SANDBOX_UID, error);
    uint32_t own = identity->host_uid, end = SPARE_IDS_FIRST + SPARE_IDS_COUNT;
    cleanup_buf Buf map = {0};
    buf_printf(&map, "%u %u 1\n", SANDBOX_UID, own);
    if (own > SPARE_IDS_FIRST)
        buf_printf(&map, "%u %u %u\n", SPARE_IDS_FIRST, SPARE_IDS_FIRST, own - SPARE_IDS_FIRST);
    if (own + 1 < end)
        buf_printf(&map, "%u %u %u\n", own + 1, own + 1, end - own - 1);
    return write_maps(pid, buf_data(&map), buf_data(&map), error);
}

int identity_assume(unsigned id, Error *error) {
    if (setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0)
        return fail_errno(error, "cannot become the sandbox's user");
    return 0;
}

static int drop_bounding_set(Error *error) {
    for (int capability = 0;; capability++) {
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
            continue;
        /* A container engine has emptied the bounding set already, and taken away the capability
         * that changing it needs. */
        int present = prctl(PR_CAPBSET_READ, capability, 0, 0, 0);
        if (present < 0 && errno == EINVAL && capability > 0)
            return 0;
        if (present != 0)
            return fail(error, EPERM, "cannot drop capability %d from the bounding set",
                        capability);
    }
}

static bool root_is_only_a_name;

void identity_accept_mapped_root(void) {
    cleanup_buf Buf map = {0};
    uint64_t outside;
    root_is_only_a_name = geteuid() == 0 &&
                          read_file(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map, NULL) == 0 &&
                          is_mapped(buf_data(&map), 0, &outside) && outside != 0;
}

bool identity_is_mapped_root(void) {
    return root_is_only_a_name;
}

static int verify_unprivileged(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], none[COUNT(held)] = {0};
    uid_t uids[3];
    gid_t gids[3];
    if (syscall(SYS_capget, &header, held) < 0 || getresuid(uids, uids + 1, uids + 2) < 0 ||
        getresgid(gids, gids + 1, gids + 2) < 0)
        return fail_errno(error, "cannot read back the credentials");
    bool good = memcmp(held, none, sizeof held) == 0 &&
                prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 && prctl(PR_GET_DUMPABLE) == 0;
    for (size_t i = 0; i < COUNT(uids) && !root_is_only_a_name; i++)
        good &= uids[i] != 0 && gids[i] != 0;
    return good ? 0 : fail(error, EPERM, "privileges remain after they were dropped");
}

int identity_drop_capabilities(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    /* The ambient set is emptied with the permitted one. */
    if (syscall(SYS_capset, &header, none) < 0)
        return fail_errno(error, "cannot drop capabilities");
    return 0;
}

int identity_drop_privileges(Error *error) {
    TRY(drop_bounding_set(error));
    TRY(identity_drop_capabilities(error));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set no-new-privileges");
    /* The code shares our uid. This keeps it out of our memory and descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot make hutch-init untraceable");
    return verify_unprivileged(error);
}
