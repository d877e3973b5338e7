/* The filesystem that a sandbox sees, as data. The engine decides it; each backend makes it real.
 * Besides what is listed there are the scratch folders of wire/places.h, a minimal /dev and a
 * masked /proc. Everything else is absent and the root is read-only, unless it is `writable_root`.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "wire/ids.h"

#define NESTED_ROOT "/root"

typedef struct LayoutFile {
    char *path;    /* absolute; parents are made */
    uint32_t mode; /* S_IFREG, S_IFDIR or S_IFLNK, with permissions */
    Buf contents;  /* a link's target */
} LayoutFile;

typedef enum MountFlag {
    MOUNT_WRITABLE = 1 << 0,
    /* Part of the operating system, or of a cache of ours: readable by all, so not id-mapped; free
     * of sockets, so not searched; and left out if the source does not exist. */
    MOUNT_SYSTEM = 1 << 1,
    /* The code sees it at the path that it has on the host. */
    MOUNT_IN_PLACE = 1 << 2,
    /* A git worktree whose `.git` file the code also sees where its repository looks for it. */
    MOUNT_WORKTREE = 1 << 3,
    /* A part of the system in which layout_make_room() may put something else. */
    MOUNT_DIVISIBLE = 1 << 4,
    /* The code gets an overlay of it, whose changes go to the folder of this name in the layout's
     * `changes`. At most one mount has each. */
    MOUNT_PROJECT = 1 << 5,
    MOUNT_REPOSITORY = 1 << 6, /* the project's, if it lies outside */
    /* The user's own files, in which the layout's `hide` applies. */
    MOUNT_CAN_HIDE = 1 << 7,
    /* With MOUNT_SYSTEM: a character device that the code may open. It must exist. */
    MOUNT_DEVICE = 1 << 8,
} MountFlag;

#define MOUNT_OVERLAID (MOUNT_PROJECT | MOUNT_REPOSITORY)
#define CHANGES_OF_PROJECT "project"
#define CHANGES_OF_REPOSITORY "repository"

typedef struct LayoutMount {
    char *source; /* unless MOUNT_SYSTEM, a checked path with no symbolic link in it */
    char *target;
    unsigned flags;
} LayoutMount;

typedef struct Layout {
    LayoutFile *files; /* made first */
    size_t file_count;
    LayoutMount *mounts; /* then these, in order, after the scratch folders */
    size_t mount_count;
    Strv hide;              /* globs of whole paths on the host; `**` is any number of folders */
    uint64_t scratch_bytes; /* in memory */
    uint64_t disk_bytes; /* if not 0, all scratch space but SANDBOX_SHM is on a disk of this size */
    bool scratch_exec;
    char *changes;        /* the folder of a change set (store/change_set.h), or NULL */
    bool reviews_changes; /* they are shown read-only, as an earlier sandbox left them */
    Strv snapshot;        /* the layers that scratch space begins with, lowest first */
    /* The root is a private, writable copy of `layers`, which are folders of the store, lowest
     * first. The files above hide the image's in /etc, /sys and SANDBOX_ASSETS, and elsewhere give
     * way. */
    bool writable_root;
    Strv layers;
    /* The writable copy is not the root but NESTED_ROOT, for a runtime to make its own root of. The
     * files and mounts beneath that path are the copy's. */
    bool nested;
    IdRange ids;      /* that own the layers, and that the code runs as */
    bool sets_quotas; /* not sent: set by a guest that has a user namespace of its own */
} Layout;

/* Replaces an earlier file of the same path. */
void layout_add_file(Layout *layout, const char *path, uint32_t mode, const void *data,
                     size_t size);
void layout_add_text(Layout *layout, const char *path, const char *text);
void layout_add_link(Layout *layout, const char *path, const char *target);
/* Keeps a mount before those whose targets lie beneath its own. */
void layout_add_mount(Layout *layout, const char *source, const char *target, unsigned flags);
/* Adds all of `from` beneath the folder `prefix`, which may be "". */
void layout_copy(Layout *to, const Layout *from, const char *prefix);
void layout_clear(Layout *layout);

void put_layout(Buf *buf, const Layout *layout);
void get_layout(Reader *reader, Layout *layout);
