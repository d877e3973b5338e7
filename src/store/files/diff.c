/* `known` maps each name to an inode number, or for a folder to such a map. A folder's own
 * attributes are under ".". Earlier layers keep their inodes alive, so no number is used twice. */
#include "store/files/diff.h"

#include <fcntl.h>

#include "store/files/attributes.h"
#include "store/files/fingerprint.h"

#define SELF "."

typedef struct DiffLevel {
    const char *name;
    json_t *before, *after; /* `before` is borrowed, and NULL if the folder is new */
    int made;               /* the folder in the layer, once something needs it */
} DiffLevel;

static int make_level(DiffLevel *level, Error *error) {
    if (level->made >= 0)
        return 0;
    DiffLevel *above = level - 1;
    TRY(make_level(above, error));
    if (mkdirat(above->made, level->name, 0700) == 0)
        level->made = openat(above->made, level->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return level->made < 0 ? fail_errno(error, "cannot make its folder in the layer") : 0;
}

static int enter_folder(DiffLevel *level, const Entry *entry, json_t *before, Error *error) {
    Checksum checksum;
    char digest[DIGEST_SIZE];
    checksum_start(&checksum, NULL);
    TRY(fingerprint_attributes(&checksum, entry, error));
    json_t *after = json_pack("{ss}", SELF, checksum_end(&checksum, digest));
    json_object_set_new_nocheck(level->after, entry->name, after);
    level[1] = (DiffLevel){entry->name, json_is_object(before) ? before : NULL, after, -1};
    return streq(json_text_at(before, SELF), digest) ? 0 : make_level(level + 1, error);
}

static int enter(void *levels, const Entry *entry, Error *error) {
    DiffLevel *level = (DiffLevel *)levels + entry->depth;
    json_t *before = json_object_get(level->before, entry->name);
    if (S_ISDIR(entry->status.st_mode))
        return enter_folder(level, entry, before, error);
    json_t *inode = json_integer((json_int_t)entry->status.st_ino);
    json_object_set_new_nocheck(level->after, entry->name, inode);
    if (json_equal(before, inode))
        return 0;
    TRY(make_level(level, error));
    if (linkat(entry->dir, entry->name, level->made, entry->name, 0) < 0)
        return fail_errno(error, "cannot link it into the layer");
    return 0;
}

static int add_whiteouts(DiffLevel *level, Error *error) {
    const char *name;
    const json_t *unused;
    json_object_foreach (level->before, name, unused) {
        if (json_object_get(level->after, name))
            continue;
        TRY(make_level(level, error));
        if (mknodat(level->made, name, S_IFCHR, 0) < 0)
            return fail_errno(error, "cannot make a whiteout for %s", name);
    }
    return 0;
}

static int leave(void *levels, const Entry *entry, Error *error) {
    DiffLevel *above = (DiffLevel *)levels + entry->depth, *level = above + 1;
    TRY(add_whiteouts(level, error));
    if (level->made < 0)
        return 0;
    close_fd(&level->made);
    return attributes_copy(above->made, entry->name, &entry->status, entry->fd, error);
}

int diff_cut(int tree, json_t *known, int layer, Error *error) {
    cleanup_json json_t *after = json_object();
    DiffLevel levels[LAYER_DEPTH_MAX + 1] = {{"", known, after, layer}};
    for (size_t i = 1; i < COUNT(levels); i++)
        levels[i].made = -1;
    int result = walk_layer(tree, &(Visitor){enter, leave, levels}, error);
    for (size_t i = 1; i < COUNT(levels); i++)
        close_fd(&levels[i].made);
    TRY(result);
    TRY(add_whiteouts(levels, error));
    json_object_clear(known);
    json_object_update(known, after);
    return 0;
}

bool diff_is_possible(int dir) {
    return mknodat(dir, "whiteout", S_IFCHR, 0) == 0 && unlinkat(dir, "whiteout", 0) == 0;
}
