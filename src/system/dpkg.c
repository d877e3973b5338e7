/* A package's paths are in info/NAME.list. The digest of a file is in the status file if it is a
 * conffile, in info/NAME.md5sums if it is not, and in ucf's records if the package's script wrote
 * it. */
#include "system/dpkg.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "store/tree.h"

#define DPKG_INFO "/var/lib/dpkg/info"
#define UCF_OWNERS "/var/lib/ucf/registry"
#define RECORD_MAX (256 * MIB)
#define MD5_DIGITS (MD5_DIGEST_STRING_LENGTH - 1)

/* A record that is missing or closed to us vouches for nothing. */
static int read_record(int dir, const char *path, Buf *text, Error *error) {
    int result = read_file(dir, path, RECORD_MAX, text, error);
    return result == -ENOENT || result == -EACCES ? 0 : result;
}

/* Records run to many megabytes, so only the lines that hold `needle` are kept. */
static int grep(int dir, const char *path, const char *needle, Strv *lines, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(read_record(dir, path, &text, error));
    const char *all = buf_data(&text);
    for (const char *end = all, *found; (found = strstr(end, needle));) {
        const char *newline = memrchr(all, '\n', (size_t)(found - all));
        const char *start = newline ? newline + 1 : all;
        end = strchrnul(found, '\n');
        strv_take(lines, xmemdup(start, (size_t)(end - start)));
    }
    return 0;
}

static bool starts_with_md5(const char *text) {
    return strspn(text, "0123456789abcdef") == MD5_DIGITS;
}

/* Takes `path`. */
static void add(Inventory *inventory, char *path, const char *md5) {
    Shipped *shipped = APPEND(inventory->etc, inventory->count);
    shipped->path = path;
    snprintf(shipped->md5, sizeof shipped->md5, "%.*s", MD5_DIGITS, md5);
}

/* A line is " PATH DIGEST", and may end with flags such as "obsolete". */
static int read_conffiles(Inventory *inventory, Error *error) {
    cleanup_strv Strv lines = {0};
    TRY(grep(AT_FDCWD, DPKG_STATUS, " /etc/", &lines, error));
    STRV_FOREACH (line, &lines) {
        const char *space = text_after(line, " /etc/") ? strchr(line + 1, ' ') : NULL;
        while (space && !starts_with_md5(space + 1))
            space = strchr(space + 1, ' ');
        if (space)
            add(inventory, xmemdup(line + 1, (size_t)(space - line - 1)), space + 1);
    }
    return 0;
}

/* A line is "DIGEST  PATH", without the path's first slash. */
static int read_md5sums(Inventory *inventory, int info, const char *list, Error *error) {
    cleanup_free char *name = xasprintf("%.*s.md5sums", (int)(strrchr(list, '.') - list), list);
    cleanup_strv Strv lines = {0};
    TRY(grep(info, name, "  etc/", &lines, error));
    STRV_FOREACH (line, &lines)
        if (starts_with_md5(line) && text_after(line + MD5_DIGITS, "  etc/"))
            add(inventory, xasprintf("/%s", line + MD5_DIGITS + 2), line);
    return 0;
}

static int read_list(Inventory *inventory, int info, const char *list, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(read_record(info, list, &text, error));
    size_t before = inventory->count;
    for (const char *line = buf_data(&text), *end; (end = strchr(line, '\n')); line = end + 1) {
        if (text_after(line, "/etc/"))
            add(inventory, xmemdup(line, (size_t)(end - line)), "");
        else if (text_after(line, "/var/"))
            strv_take(&inventory->var, xmemdup(line, (size_t)(end - line)));
    }
    return inventory->count > before ? read_md5sums(inventory, info, list, error) : 0;
}

/* What such a package's script writes may hold the administrator's answers, a password among them.
 * One that cannot be found by its plain name is taken to ask. */
static bool may_ask_questions(int info, const char *package) {
    cleanup_free char *list = xasprintf("%s.list", package);
    cleanup_free char *questions = xasprintf("%s.templates", package);
    return faccessat(info, list, F_OK, 0) < 0 || faccessat(info, questions, F_OK, 0) == 0;
}

/* Lines are "PACKAGE PATH" in one file and "DIGEST  PATH" in the other. */
static int read_ucf(Inventory *inventory, int info, Error *error) {
    cleanup_strv Strv owners = {0}, digests = {0}, paths = {0};
    TRY(grep(AT_FDCWD, UCF_OWNERS, "/etc/", &owners, error));
    STRV_FOREACH (line, &owners) {
        cleanup_free char *package = xmemdup(line, strcspn(line, " \t"));
        if (!may_ask_questions(info, package))
            strv_add(&paths, strchr(line, '/'));
    }
    TRY(grep(AT_FDCWD, UCF_DIGESTS, "  /etc/", &digests, error));
    STRV_FOREACH (line, &digests)
        if (starts_with_md5(line) && strv_contains(&paths, strchr(line, '/')))
            add(inventory, xstrdup(strchr(line, '/')), line);
    return 0;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const Shipped *)a)->path, ((const Shipped *)b)->path);
}

static void sort_and_merge(Inventory *inventory) {
    if (inventory->count == 0)
        return;
    qsort(inventory->etc, inventory->count, sizeof *inventory->etc, compare_paths);
    Shipped *last = inventory->etc;
    for (Shipped *next = last + 1; next < inventory->etc + inventory->count; next++) {
        if (!streq(last->path, next->path)) {
            *++last = *next;
            continue;
        }
        if (next->md5[0])
            memcpy(last->md5, next->md5, sizeof last->md5);
        free(next->path);
    }
    inventory->count = (size_t)(last - inventory->etc) + 1;
}

int inventory_read(Inventory *out, Error *error) {
    cleanup_dir DIR *info = opendir(DPKG_INFO);
    if (!info)
        return errno == ENOENT || errno == EACCES ? 0 : fail_errno(error, "cannot list " DPKG_INFO);
    for (const char *name; (name = next_entry(info));)
        if (text_ends_with(name, ".list"))
            TRY(read_list(out, dirfd(info), name, error));
    TRY(read_conffiles(out, error));
    TRY(read_ucf(out, dirfd(info), error));
    sort_and_merge(out);
    return 0;
}

const Shipped *inventory_find(const Inventory *inventory, const char *path) {
    const Shipped key = {(char *)path};
    return inventory->count == 0
               ? NULL
               : bsearch(&key, inventory->etc, inventory->count, sizeof key, compare_paths);
}

void inventory_clear(Inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->etc[i].path);
    free(inventory->etc);
    strv_clear(&inventory->var);
    *inventory = (Inventory){0};
}
