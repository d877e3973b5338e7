/* `hutch sandbox cp`. Names that come out of a sandbox are not trusted, so files are written as
 * --out writes them. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/common/outdir.h"
#include "cli/common/subcommand.h"
#include "cli/common/tree.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/remote.h"
#include "http/url.h"
#include "server/http/transfer.h"
#include "wire/places.h"

/* For a server that does not tell a file's permissions. The type bit sets it apart from any that a
 * server tells. */
#define MODE_UNTOLD (S_IFREG | 0666)

typedef struct Copy {
    Remote remote;
    char *id;
} Copy;

static void copy_clear(Copy *copy) {
    remote_clear(&copy->remote);
    free(copy->id);
}

/* `query` is empty or begins with "?". `fd` has a file's contents, or is NULL. */
static int put(const Copy *copy, const char *to, const char *query, const int *fd, json_t **reply,
               Error *error) {
    cleanup_free char *path = remote_file_path(copy->id, to, query);
    return remote_call(&copy->remote, &(RemoteCall){"PUT", path, .upload = fd}, reply, error);
}

static int upload_file(const Copy *copy, const TreeEntry *entry, const char *to, Error *error) {
    cleanup_close int fd =
        open(entry->source, O_RDONLY | O_CLOEXEC | (*entry->path ? O_NOFOLLOW : 0));
    if (fd < 0)
        return fail_errno(error, "cannot read %s", entry->source);
    /* A read-only file is replaced only by another read-only file, so that a tree can be copied a
     * second time. */
    cleanup_free char *query =
        xasprintf("?mode=%03o%s", entry->mode & 0777, entry->mode & S_IWUSR ? "" : "&force=true");
    return put(copy, to, S_ISREG(entry->mode) ? query : "", &fd, NULL, error);
}

static int upload_folder_or_link(const Copy *copy, const TreeEntry *entry, const char *to,
                                 Error *error) {
    const char *type = entry_type_name(&(Entry){.mode = entry->mode});
    cleanup_buf Buf query = {0};
    cleanup_json json_t *made = NULL;
    buf_printf(&query, "?type=%s&mode=%03o%s", type, entry->mode & 0777,
               entry->link ? "&link=" : "");
    url_encode(&query, entry->link ?: "", "/");
    TRY(put(copy, to, buf_data(&query), NULL, &made, error));
    if (streq(json_c_string(json_object_get(made, "type")) ?: "", "file"))
        return fail(error, ENOTSUP, "the server is too old to take a %s, and made %s a file", type,
                    to);
    return 0;
}

typedef struct TreeUpload {
    const Copy *copy;
    const char *top;
} TreeUpload;

static int upload_entry(void *arg, const TreeEntry *entry, Error *error) {
    const TreeUpload *uploading = arg;
    cleanup_free char *joined = path_join(uploading->top, entry->path);
    cleanup_free char *to = path_normalize(joined);
    if (!S_ISDIR(entry->mode) && !entry->link)
        return upload_file(uploading->copy, entry, to, error);
    return streq(to, ".") ? 0 : upload_folder_or_link(uploading->copy, entry, to, error);
}

static int copy_in(const Copy *copy, const char *from, const char *to, Error *error) {
    if (streq(from, "-"))
        return put(copy, to, "", &(int){STDIN_FILENO}, NULL, error);
    cleanup_free char *root = xstrdup(from);
    for (size_t size = strlen(root); size > 1 && root[size - 1] == '/';)
        root[--size] = '\0';
    bool into_folder = !*to || streq(to, ".") || text_ends_with(to, "/");
    cleanup_free char *top =
        into_folder ? path_join(*to ? to : ".", path_basename(root)) : xstrdup(to);
    return tree_walk(root, upload_entry, &(TreeUpload){copy, top}, error);
}

/* A file's contents go to `call`'s `data`; a folder gives `*listing` instead. */
static int fetch(const Copy *copy, const char *from, RemoteCall call, json_t **listing,
                 Error *error) {
    cleanup_free char *query = xasprintf("?depth=%d", LIST_DEPTH_MAX);
    cleanup_free char *path = remote_file_path(copy->id, from, query);
    call.method = "GET";
    call.path = path;
    return remote_call(&copy->remote, &call, listing, error);
}

typedef struct Download {
    OutDir *dir;
    Entry entry;
} Download;

static int write_to_folder(void *arg, const void *data, size_t size, Error *error) {
    Download *download = arg;
    if (outdir_write(download->dir, &download->entry, data, size, error) < 0)
        return fail_prefix(error, "%s", download->entry.path);
    return 0;
}

static int download(const Copy *copy, const char *from, Download *to, json_t **listing,
                    Error *error) {
    RemoteCall call = {.data = write_to_folder, .arg = to, .mode = &to->entry.mode};
    to->entry.mode = MODE_UNTOLD;
    TRY(fetch(copy, from, call, listing, error));
    return *listing ? 0 : write_to_folder(to, NULL, 0, error);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_c_string(json_object_get(object, key)) ?: "";
}

static int download_entry(const Copy *copy, const char *from, OutDir *dir, const json_t *listed,
                          Error *error) {
    const char *path = text_of(listed, "path"), *type = text_of(listed, "type");
    uint32_t mode = json_integer_value(json_object_get(listed, "mode")) & 0777;
    if (streq(path_basename(path), ".git"))
        tree_warn(path, "the host would run what a sandbox put there");
    if (path_has_segment(path, ".git"))
        return 0;
    if (streq(type, "directory"))
        return write_to_folder(&(Download){dir, {(char *)path, .mode = S_IFDIR | mode}}, NULL, 0,
                               error);
    if (streq(type, "file")) {
        cleanup_free char *source = xasprintf("%s/%s", from, path);
        cleanup_free char *normal = path_normalize(source);
        cleanup_json json_t *listing = NULL;
        TRY(download(copy, normal, &(Download){dir, {(char *)path}}, &listing, error));
        return listing ? fail(error, EISDIR, "%s became a folder meanwhile", normal) : 0;
    }
    Entry link = {(char *)path, (char *)text_of(listed, "link"), S_IFLNK | 0777};
    if (!streq(type, "symlink"))
        tree_warn(path, "it is not a regular file");
    else if (outdir_write(dir, &link, NULL, 0, error) < 0)
        tree_warn(path, error->message);
    return 0;
}

static int download_folder(const Copy *copy, const char *from, const char *to,
                           const json_t *listing, Error *error) {
    const json_t *entries = json_object_get(listing, "entries"), *entry;
    cleanup(outdir_free_p) OutDir *dir = NULL;
    size_t i;
    if (json_is_true(json_object_get(listing, "truncated")))
        return fail(error, E2BIG, "the folder cannot be listed whole (%s); pack it with tar",
                    text_of(listing, "hint"));
    TRY(outdir_open(to, &dir, error));
    /* Links last, when the folders that they lead into are there. */
    for (int links = 0; links <= 1; links++)
        json_array_foreach (entries, i, entry)
            if (streq(text_of(entry, "type"), "symlink") == links)
                TRY(download_entry(copy, from, dir, entry, error));
    return 0;
}

static int write_to_stream(void *arg, const void *data, size_t size, Error *error) {
    int result = write_all(*(int *)arg, data, size);
    return result < 0 ? fail(error, -result, "cannot write: %s", strerror(-result)) : 0;
}

static int copy_to_stream(const Copy *copy, const char *from, const char *to, Error *error) {
    cleanup_json json_t *listing = NULL;
    cleanup_close int fd =
        streq(to, "-") ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) : open(to, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot write %s", to);
    TRY(fetch(copy, from, (RemoteCall){.data = write_to_stream, .arg = &fd}, &listing, error));
    return listing ? fail(error, EISDIR, "a folder cannot be copied to %s", to) : 0;
}

static int copy_out(const Copy *copy, const char *from, const char *to, Error *error) {
    struct stat status;
    bool exists = stat(to, &status) == 0;
    if (streq(to, "-") || text_after(to, "/dev/std") ||
        (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
        return copy_to_stream(copy, from, to, error);
    bool into_folder = text_ends_with(to, "/") || (exists && S_ISDIR(status.st_mode));
    cleanup_free char *source = path_normalize(from);
    cleanup_free char *target = into_folder ? path_join(to, path_basename(source)) : xstrdup(to);
    cleanup_free char *parent = into_folder ? xstrdup(to) : path_dirname(target);
    cleanup(outdir_free_p) OutDir *dir = NULL;
    cleanup_json json_t *listing = NULL;
    TRY(outdir_open(parent, &dir, error));
    Download top = {dir, {(char *)path_basename(target)}};
    TRY(download(copy, source, &top, &listing, error));
    if (listing && top.entry.mode != MODE_UNTOLD && access(target, F_OK) < 0) {
        top.entry.mode |= S_IFDIR;
        TRY(write_to_folder(&top, NULL, 0, error));
    }
    return listing ? download_folder(copy, source, target, listing, error) : 0;
}

/* For ID:PATH, the path; NULL for a local one. */
static const char *path_inside(const char *word) {
    size_t size = strcspn(word, ":/");
    if (size == 0 || word[size] != ':')
        return NULL;
    return streq(word + size + 1, SANDBOX_WORKSPACE) ? SANDBOX_WORKSPACE "/" : word + size + 1;
}

int sandbox_cp_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch sandbox cp (SOURCE ID:PATH | ID:PATH DEST)",
        .summary =
            "Copies a file or folder into or out of a sandbox. A relative PATH is in its project "
            "or\n"
            "workspace, and one that is empty or ends with / is a folder to copy into. - is\n"
            "standard input or output.",
    };
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    char **words = line.words.items;
    if (!path_inside(words[0]) == !path_inside(words[1]))
        return fail(error, EINVAL, "usage: %s", line.usage);
    bool inward = path_inside(words[1]);
    cleanup(copy_clear) Copy copy = {.id = xmemdup(words[inward], strcspn(words[inward], ":"))};
    TRY(remote_open(&copy.remote, error));
    return inward ? copy_in(&copy, words[0], path_inside(words[1]), error)
                  : copy_out(&copy, path_inside(words[0]), words[1], error);
}
