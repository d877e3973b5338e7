#include "builder/copy/owner.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "store/tree.h"

#define ACCOUNTS_BYTES_MAX (16 * MIB)

static bool to_id(const char *text, uint64_t *id) {
    return text && text_to_u64(text, UINT32_MAX - 1, id);
}

/* Takes the third field of the entry, and its fourth if `group` is not NULL. */
static int look_up(int root, const char *path, const char *name, uint64_t *id, uint64_t *group,
                   Error *error) {
    struct stat status;
    cleanup_buf Buf contents = {0};
    cleanup_close int fd = open_in_root(root, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        read_all(fd, ACCOUNTS_BYTES_MAX, &contents) < 0)
        return fail(error, ENOENT, "cannot look \"%.100s\" up: the image has no usable %s", name,
                    path);
    cleanup_free char *text = buf_take(&contents);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (streq(strsep(&line, ":"), name) && strsep(&line, ":") &&
            to_id(strsep(&line, ":"), id) && (!group || to_id(strsep(&line, ":"), group)))
            return 0;
    return fail(error, ENOENT, "\"%.100s\" is not in the image's %s", name, path);
}

int owner_find(int root, const char *text, uid_t *uid, gid_t *gid, Error *error) {
    cleanup_free char *user = xstrdup(text);
    char *group = user;
    strsep(&group, ":");
    uint64_t user_id = 0, group_id = 0;
    if (user[0] && to_id(user, &user_id))
        group_id = user_id;
    else if (user[0] && !streq(user, "root"))
        TRY(look_up(root, "/etc/passwd", user, &user_id, &group_id, error));
    if (group && streq(group, "root"))
        group_id = 0;
    else if (group && group[0] && !to_id(group, &group_id))
        TRY(look_up(root, "/etc/group", group, &group_id, NULL, error));
    *uid = (uid_t)user_id;
    *gid = (gid_t)group_id;
    return 0;
}
