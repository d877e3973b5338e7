/* STREAM_CHANGES: what happens in a folder, from inotify. While the host takes no more, events wait
 * in the kernel's queue. If that overflows the stream fails, so no change is missed in silence. */
#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/path.h"
#include "guest/core/loop.h"
#include "guest/files/draft.h"
#include "guest/files/files.h"

#define FOLDERS_MAX 8192
/* What is found in a new folder is reported at once, whether or not the host is taking it. */
#define FOUND_BYTES_MAX LIST_BYTES_MAX

static const struct {
    uint32_t mask;
    ChangeKind kind;
} KINDS[] = {
    {IN_CREATE | IN_MOVED_TO, CHANGE_CREATED},
    {IN_MODIFY, CHANGE_WRITTEN},
    {IN_DELETE | IN_DELETE_SELF, CHANGE_REMOVED},
    {IN_MOVED_FROM | IN_MOVE_SELF, CHANGE_MOVED_AWAY},
    {IN_ATTRIB, CHANGE_ATTRIBUTES},
};

typedef struct WatchedFolder {
    int id;     /* inotify's */
    char *path; /* relative to the root, which is "" */
} WatchedFolder;

typedef struct ChangeWatcher {
    Stream *stream;
    Watch watch;
    char *root;
    bool recursive;
    WatchedFolder *folders;
    size_t folder_count;
    uint32_t draft_cookie; /* of the last rename of a draft */
    DraftKind draft;       /* what that one was */
    Buf changes;           /* not yet sent */
} ChangeWatcher;

static void watcher_free(ChangeWatcher *watcher) {
    if (!watcher)
        return;
    watch_stop(&watcher->watch);
    for (size_t i = 0; i < watcher->folder_count; i++)
        free(watcher->folders[i].path);
    free(watcher->folders);
    free(watcher->root);
    buf_clear(&watcher->changes);
    free(watcher);
}
DEFINE_CLEANUP(ChangeWatcher, watcher_free)

static WatchedFolder *find_folder(const ChangeWatcher *watcher, int id) {
    for (size_t i = 0; i < watcher->folder_count; i++)
        if (watcher->folders[i].id == id)
            return &watcher->folders[i];
    return NULL;
}

static void drop_folder(ChangeWatcher *watcher, WatchedFolder *folder) {
    free(folder->path);
    *folder = watcher->folders[--watcher->folder_count];
}

static void forget_tree(ChangeWatcher *watcher, const char *path) {
    for (size_t i = watcher->folder_count; i-- > 0;) {
        if (path_within(watcher->folders[i].path, path)) {
            inotify_rm_watch(watcher->watch.fd, watcher->folders[i].id);
            drop_folder(watcher, &watcher->folders[i]);
        }
    }
}

static int report(ChangeWatcher *watcher, ChangeKind kind, const char *path, Error *error) {
    cleanup_free char *whole = path_join(watcher->root, path);
    cleanup_buf Buf change = {0};
    struct stat status;
    if (strlen(path) >= PATH_MAX)
        return fail(error, ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    if (buf_size(&watcher->changes) > FOUND_BYTES_MAX)
        return fail(error, EOVERFLOW, "too much appeared at once, so changes were missed");
    if (kind == CHANGE_REMOVED || kind == CHANGE_MOVED_AWAY || lstat(whole, &status) < 0)
        status = (struct stat){0};
    put_u8(&change, kind);
    put_entry_of(&change, AT_FDCWD, whole, path, &status, whole);
    put_bytes(&watcher->changes, buf_data(&change), buf_size(&change));
    return 0;
}

/* For what was whole when it was first seen: the events that making it in place would have given.
 */
static int report_arrival(ChangeWatcher *watcher, const char *path, Error *error) {
    cleanup_free char *whole = path_join(watcher->root, path);
    struct stat status;
    TRY(report(watcher, CHANGE_CREATED, path, error));
    if (lstat(whole, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        return report(watcher, CHANGE_WRITTEN, path, error);
    return 0;
}

static int add_folder(ChangeWatcher *watcher, const char *path, bool is_new, Error *error);

/* A new folder may have been filled before it was watched, so what it holds is reported. */
static int add_children(ChangeWatcher *watcher, const char *path, bool is_new, Error *error) {
    cleanup_free char *whole = path_join(watcher->root, path);
    cleanup_strv Strv folders = {0};
    cleanup_dir DIR *dir = opendir(whole);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, "..") || draft_kind(entry->d_name))
            continue;
        cleanup_free char *child = path_join(path, entry->d_name);
        if (is_new)
            TRY(report_arrival(watcher, child, error));
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            strv_take(&folders, TAKE(child));
    }
    /* Closed first, so that a deep tree cannot use up our descriptors. */
    if (dir)
        closedir(TAKE(dir));
    STRV_FOREACH (child, &folders)
        TRY(add_folder(watcher, child, is_new, error));
    return 0;
}

static int add_folder(ChangeWatcher *watcher, const char *path, bool is_new, Error *error) {
    cleanup_free char *whole = *path ? path_join(watcher->root, path) : xstrdup(watcher->root);
    uint32_t mask = IN_ONLYDIR | IN_EXCL_UNLINK | (*path ? IN_DONT_FOLLOW : 0);
    for (size_t i = 0; i < COUNT(KINDS); i++)
        mask |= KINDS[i].mask;
    int id = inotify_add_watch(watcher->watch.fd, whole, mask);
    if (id < 0 && *path && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
        return 0;
    if (id < 0 && errno != ENOSPC)
        return fail_errno(error, "cannot watch %s", whole);
    if (id < 0 || watcher->folder_count == FOLDERS_MAX)
        return fail(error, EMFILE,
                    "a watch covers at most %d folders, within fs.inotify.max_user_watches",
                    FOLDERS_MAX);
    if (find_folder(watcher, id))
        return 0;
    *APPEND(watcher->folders, watcher->folder_count) = (WatchedFolder){id, xstrdup(path)};
    return watcher->recursive ? add_children(watcher, path, is_new, error) : 0;
}

static int take_event(ChangeWatcher *watcher, const struct inotify_event *event, Error *error) {
    if (event->mask & IN_Q_OVERFLOW)
        return fail(error, EOVERFLOW, "changes came faster than they were read, and were missed");
    WatchedFolder *folder = find_folder(watcher, event->wd);
    if (folder && (event->mask & IN_IGNORED)) {
        drop_folder(watcher, folder);
        return 0;
    }
    /* An event about a folder itself is also reported by its parent's watch. */
    if (!folder || (event->len == 0 && *folder->path))
        return 0;
    cleanup_free char *path = path_join(folder->path, event->len ? event->name : ".");
    /* An upload ends by renaming a draft, which to the client is a write. */
    DraftKind draft = draft_kind(path_basename(path));
    if (draft && event->cookie) {
        watcher->draft_cookie = event->cookie;
        watcher->draft = draft;
    }
    if (draft)
        return 0;
    if (event->cookie && event->cookie == watcher->draft_cookie && !(event->mask & IN_ISDIR))
        return watcher->draft == DRAFT_OF_NEW ? report_arrival(watcher, path, error)
                                              : report(watcher, CHANGE_WRITTEN, path, error);
    for (size_t i = 0; i < COUNT(KINDS); i++)
        if (event->mask & KINDS[i].mask)
            TRY(report(watcher, KINDS[i].kind, path, error));
    if (!watcher->recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (event->mask & IN_MOVED_FROM)
        forget_tree(watcher, path);
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        return add_folder(watcher, path, event->mask & IN_CREATE, error);
    return 0;
}

static int take_events(ChangeWatcher *watcher, Error *error) {
    _Alignas(struct inotify_event) char events[4096];
    ssize_t got = read(watcher->watch.fd, events, sizeof events);
    for (ssize_t at = 0; at < got;) {
        const struct inotify_event *event = (const void *)(events + at);
        TRY(take_event(watcher, event, error));
        at += (ssize_t)(sizeof *event + event->len);
    }
    return 0;
}

static void on_writable(void *arg) {
    ChangeWatcher *watcher = arg;
    watcher->watch.events = stream_room(watcher->stream) > 0 ? POLLIN : 0;
}

static void on_events(void *arg, short events) {
    ChangeWatcher *watcher = arg;
    Error error;
    if (take_events(watcher, &error) < 0) {
        stream_close(watcher->stream, &error);
        watcher_free(watcher);
        return;
    }
    stream_write(watcher->stream, LANE_CONTENTS, buf_data(&watcher->changes),
                 buf_size(&watcher->changes));
    buf_clear(&watcher->changes);
    on_writable(watcher);
}

static void on_closed(void *arg, const Error *why) {
    watcher_free(arg);
}

int changes_serve(Stream *stream, Reader *reader, Error *error) {
    static const StreamHandler handler = {.writable = on_writable, .closed = on_closed};
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot begin a watch (see fs.inotify.max_user_instances)");
    cleanup(watcher_free_p) ChangeWatcher *watcher = NEW(ChangeWatcher);
    *watcher = (ChangeWatcher){
        .stream = stream,
        .root = xstrdup(request.path),
        .recursive = request.flags & FILE_RECURSIVE,
    };
    watch_start(&watcher->watch, fd, POLLIN, on_events, watcher);
    TRY(add_folder(watcher, "", false, error));
    stream_attach(stream, &handler, TAKE(watcher));
    stream_note(stream, NOTE_WATCHING, NULL);
    return 0;
}
