/* The code is never root, so only folders that packages give to some other account are of use to
 * it. Each is a link, which costs a start far less than a mount does. */
#include "system/folders.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/tree.h"
#include "wire/places.h"

#define TMPFILES "/usr/lib/tmpfiles.d"
#define TMPFILE_MAX MIB
#define FOLDERS_MAX 64
#define PLAIN_PATH "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-"

/* What the Filesystem Hierarchy Standard promises. */
#define LOCK_FOLDER "/run/lock"
static const char *const STANDARD_LINKS[][2] = {
    {"/var/lock", ".." LOCK_FOLDER},
    {"/var/run", "../run"},
};
/* A service's folders are directly in these. A deeper one is part of a service that root runs. */
static const char *const PARENTS[] = {"/run", "/var/cache", "/var/lib", "/var/log", "/var/spool"};

static bool overlap(const char *a, const char *b) {
    return path_within(a, b) || path_within(b, a);
}

static void consider(Strv *found, const char *declared) {
    cleanup_free char *path =
        path_normalize(text_after(declared, "/var/run/") ? declared + strlen("/var") : declared);
    if (path[strspn(path, PLAIN_PATH)] || strlen(path) > NAME_MAX || overlap(path, SANDBOX_RUN))
        return;
    cleanup_free char *parent = path_dirname(path);
    for (size_t i = 0; i < COUNT(PARENTS); i++)
        if (streq(parent, PARENTS[i]))
            strv_add(found, path);
}

static bool is_for_others(mode_t mode, bool root_is_owner, bool root_is_group) {
    return !root_is_owner || (!root_is_group && (mode & S_IWGRP)) || (mode & S_IWOTH);
}

static bool means_root(const Strv *fields, size_t index) {
    const char *name = index < fields->count ? fields->items[index] : "-";
    name += name[0] == ':';
    return streq(name, "-") || streq(name, "root") || streq(name, "0");
}

/* A line of tmpfiles.d(5) is TYPE PATH MODE USER GROUP, and these types make a folder. */
static void read_tmpfiles_line(Strv *found, const char *line) {
    cleanup_strv Strv fields = {0};
    strv_split(&fields, line, " \t");
    if (fields.count < 3 || !strchr("dDvqQ", fields.items[0][0]))
        return;
    const char *mode = fields.items[2] + strspn(fields.items[2], ":~");
    if (is_for_others((mode_t)strtoul(mode, NULL, 8), means_root(&fields, 3),
                      means_root(&fields, 4)))
        consider(found, fields.items[1]);
}

static void read_tmpfiles(Strv *found) {
    cleanup_dir DIR *files = opendir(TMPFILES);
    for (const char *name; files && (name = next_entry(files));) {
        cleanup_buf Buf text = {0};
        cleanup_strv Strv lines = {0};
        if (text_ends_with(name, ".conf") &&
            read_file(dirfd(files), name, TMPFILE_MAX, &text, NULL) == 0)
            strv_split(&lines, buf_data(&text), "\n");
        STRV_FOREACH (line, &lines)
            read_tmpfiles_line(found, line);
    }
}

/* dpkg records no owners: a package's script sets them. */
static void read_packaged(Strv *found, const Strv *paths) {
    struct stat status;
    STRV_FOREACH (path, paths)
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
            is_for_others(status.st_mode, status.st_uid == 0, status.st_gid == 0))
            consider(found, path);
}

void folders_find(const Inventory *inventory, Survey *survey) {
    cleanup_strv Strv found = {0};
    survey_watch(survey, TMPFILES);
    strv_add(&found, LOCK_FOLDER);
    read_tmpfiles(&found);
    read_packaged(&found, &inventory->var);
    /* If there are too many, those in /run, which are for sockets, come first. */
    strv_sort(&found);
    STRV_FOREACH (path, &found)
        if (survey->folders.count < FOLDERS_MAX && !strv_contains(&survey->folders, path))
            strv_add(&survey->folders, path);
}

/* Nothing can be mounted or made through a link, so whatever else is there comes first. */
static bool is_free(const Layout *layout, const char *path) {
    bool taken = false;
    for (size_t i = 0; i < layout->mount_count; i++)
        taken |= overlap(path, layout->mounts[i].target);
    for (size_t i = 0; i < layout->file_count; i++)
        taken |= overlap(path, layout->files[i].path);
    return !taken;
}

void folders_add_to_layout(const Strv *folders, Layout *layout) {
    for (size_t i = 0; i < COUNT(STANDARD_LINKS); i++)
        if (is_free(layout, STANDARD_LINKS[i][0]))
            layout_add_link(layout, STANDARD_LINKS[i][0], STANDARD_LINKS[i][1]);
    STRV_FOREACH (path, folders) {
        if (!is_free(layout, path))
            continue;
        /* One level, since each folder made is paid for at every start. */
        cleanup_free char *place = xasprintf(SANDBOX_RUN "%s", path);
        for (char *slash = place + sizeof SANDBOX_RUN; (slash = strchr(slash, '/'));)
            *slash = '-';
        layout_add_file(layout, place, S_IFDIR | 0755, "", 0);
        layout_add_link(layout, path, place);
    }
}
