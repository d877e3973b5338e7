/* STREAM_SAVE: the sandbox's files as records, as fast as the host takes them. Sockets are left
 * out, since nothing would listen on them. */
#include <linux/magic.h>
#include <search.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "guest/core/freeze.h"
#include "guest/files/draft.h"
#include "guest/files/files.h"
#include "wire/tree.h"

/* The kernel stamps files with a coarse clock, and to send an old file again is harmless. */
#define MARGIN_S 0.05

typedef struct Level {
    DIR *entries;
    char *path;
    int closed_mode; /* to give it back afterwards, or -1 */
} Level;

/* The first name of a file that has several. */
typedef struct Inode {
    uint64_t id[2];
    char path[];
} Inode;

typedef struct Saver {
    Stream *stream;
    SaveRequest request;
    size_t next_top, depth;
    Level levels[TREE_DEPTH_MAX];
    double old_before; /* seconds since 1970 */
    bool has_births;
    void *inodes; /* for tsearch() */
    int file;     /* whose contents are being sent, or -1 */
    uint64_t offset, size;
    bool is_done;
    Buf out;
} Saver;

static double started_unix, started_ms;

void save_note_start(void) {
    started_unix = clock_unix();
    started_ms = clock_ms();
}

static void leave_folder(Saver *saver) {
    Level *level = &saver->levels[--saver->depth];
    if (level->closed_mode >= 0)
        fchmod(dirfd(level->entries), (mode_t)level->closed_mode);
    closedir(level->entries);
    free(level->path);
}

static void saver_free(Saver *saver) {
    while (saver->depth > 0)
        leave_folder(saver);
    close_fd(&saver->file);
    tdestroy(saver->inodes, free);
    save_request_clear(&saver->request);
    buf_clear(&saver->out);
    free(saver);
    thaw_all();
}

static int compare_inodes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(Inode));
}

/* NULL the first time. */
static const char *earlier_name(Saver *saver, const struct statx *status, const char *path) {
    if (status->stx_nlink < 2)
        return NULL;
    Inode *inode = xcalloc(1, sizeof *inode + strlen(path) + 1);
    inode->id[0] = makedev(status->stx_dev_major, status->stx_dev_minor);
    inode->id[1] = status->stx_ino;
    memcpy(inode->path, path, strlen(path) + 1);
    Inode **first = tsearch(inode, &saver->inodes, compare_inodes);
    if (!first)
        abort();
    if (*first == inode)
        return NULL;
    free(inode);
    return (*first)->path;
}

/* An overlay copies a file up before any change, even one through a mapping, and the copy is born
 * then. Its time of change is no better a sign, and moves whenever a snapshot links to the file. */
static bool is_unchanged(const Saver *saver, const struct statx *status) {
    bool by_birth = saver->has_births && (status->stx_mask & STATX_BTIME);
    struct statx_timestamp time = by_birth ? status->stx_btime : status->stx_ctime;
    return saver->request.has_base && (double)time.tv_sec + time.tv_nsec / 1e9 < saver->old_before;
}

/* The code may have closed a file to itself, and so to us. */
static int open_entry(Saver *saver, int dir, const char *name, const char *path, mode_t mode,
                      Buf *xattrs, Error *error) {
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    bool closed = (mode & needed) != needed &&
                  faccessat(dir, name, S_ISDIR(mode) ? R_OK | X_OK : R_OK, AT_EACCESS) < 0;
    if (S_ISDIR(mode) && saver->depth == TREE_DEPTH_MAX)
        return fail(error, EFBIG, "folders are nested over %d deep", TREE_DEPTH_MAX);
    closed = closed && fchmodat(dir, name, (mode & 07777) | needed, 0) == 0;
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    DIR *entries = fd >= 0 && S_ISDIR(mode) ? fdopendir(fd) : NULL;
    if (entries)
        saver->levels[saver->depth++] =
            (Level){entries, xstrdup(path), closed ? (int)(mode & 07777) : -1};
    else
        saver->file = fd;
    int result = fd < 0 || (S_ISDIR(mode) && !entries) ? fail_errno(error, "cannot open it")
                                                       : tree_get_xattrs(fd, xattrs, error);
    if (closed && !entries && fchmodat(dir, name, mode & 07777, 0) < 0)
        return fail_errno(error, "cannot give it its mode back");
    return result;
}

static int save_entry(Saver *saver, int dir, const char *name, const char *path, Error *error) {
    struct statx status;
    char link[PATH_MAX] = "";
    cleanup_buf Buf xattrs = {0};
    cleanup_free char *stored =
        xasprintf("%s%s", saver->request.prefix, streq(path, "/") ? "" : path);
    if (strlen(stored) >= PATH_MAX)
        return fail(error, EFBIG, "the path is too long");
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot look at it");
    mode_t mode = status.stx_mode;
    TreeEntry entry = {TREE_FILE,
                       stored,
                       link,
                       mode,
                       status.stx_uid,
                       status.stx_gid,
                       S_ISREG(mode) ? status.stx_size : 0,
                       {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec}};
    if (S_ISDIR(mode))
        entry.kind = TREE_FOLDER;
    else if (strv_contains(&saver->request.covered, path))
        entry.kind = TREE_COVERED;
    else if (S_ISLNK(mode) && readlinkat(dir, name, link, sizeof link - 1) < 0)
        return fail_errno(error, "cannot read the link");
    else if (S_ISLNK(mode) || S_ISFIFO(mode))
        entry.kind = S_ISLNK(mode) ? TREE_SYMLINK : TREE_FIFO;
    else if (!S_ISREG(mode))
        return 0;
    else if (is_unchanged(saver, &status))
        entry.kind = TREE_UNCHANGED;
    else if ((entry.link = earlier_name(saver, &status, stored)))
        entry.kind = TREE_HARD_LINK;
    if (entry.kind == TREE_FOLDER || entry.kind == TREE_FILE)
        TRY(open_entry(saver, dir, name, path, mode, &xattrs, error));
    saver->offset = 0;
    saver->size = entry.size;
    entry.xattrs = reader_of(buf_data(&xattrs), buf_size(&xattrs));
    tree_put_entry(&saver->out, &entry);
    return 0;
}

static int save_contents(Saver *saver, Error *error) {
    static char piece[TREE_DATA_MAX];
    int size = tree_read_data(saver->file, &saver->offset, saver->size, piece);
    if (size < 0)
        return fail(error, EIO, "cannot read a file: %s", strerror(-size));
    if (size == 0)
        close_fd(&saver->file);
    else
        tree_put_data(&saver->out, saver->offset, piece, (size_t)size);
    saver->offset += (uint64_t)size;
    return 0;
}

static int save_next(Saver *saver, Error *error) {
    if (saver->file >= 0)
        return save_contents(saver, error);
    if (saver->depth == 0) {
        saver->is_done = saver->next_top == saver->request.tops.count;
        const char *top = saver->is_done ? NULL : saver->request.tops.items[saver->next_top++];
        return top && save_entry(saver, AT_FDCWD, top, top, error) < 0
                   ? fail_prefix(error, "%s", top)
                   : 0;
    }
    const Level *level = &saver->levels[saver->depth - 1];
    const struct dirent *found = (errno = 0, readdir(level->entries));
    if (!found && errno)
        return fail_errno(error, "cannot list %.200s", level->path);
    if (!found) {
        leave_folder(saver);
        return 0;
    }
    const char *name = found->d_name;
    cleanup_free char *path = path_join(level->path, name);
    if (streq(name, ".") || streq(name, "..") || draft_kind(name) ||
        strv_contains(&saver->request.skipped, path))
        return 0;
    return save_entry(saver, dirfd(level->entries), name, path, error) < 0
               ? fail_prefix(error, "%.200s", path)
               : 0;
}

static void on_writable(void *arg) {
    Saver *saver = arg;
    Error error;
    while (!saver->is_done && stream_room(saver->stream) > 0) {
        while (!saver->is_done && buf_size(&saver->out) < MUX_DATA_MAX / 2) {
            if (save_next(saver, &error) < 0) {
                stream_close(saver->stream, &error);
                saver_free(saver);
                return;
            }
        }
        stream_write(saver->stream, LANE_CONTENTS, buf_data(&saver->out), buf_size(&saver->out));
        buf_clear(&saver->out);
        if (saver->is_done)
            stream_eof(saver->stream, LANE_CONTENTS);
    }
}

static void on_closed(void *arg, const Error *why) {
    saver_free(arg);
}

int save_serve(Stream *stream, Reader *request, Error *error) {
    static const StreamHandler handler = {.writable = on_writable, .closed = on_closed};
    struct statfs where;
    freeze_all();
    Saver *saver = NEW(Saver);
    saver->stream = stream;
    saver->file = -1;
    get_save_request(request, &saver->request);
    if (!reader_done(request)) {
        saver_free(saver);
        return fail(error, EPROTO, "the request is malformed");
    }
    /* The earlier of the two, in case the clock has been set back. */
    saver->old_before =
        MIN(started_unix, clock_unix() - (clock_ms() - started_ms) / 1000) - MARGIN_S;
    saver->has_births = statfs("/tmp", &where) == 0 && where.f_type == OVERLAYFS_SUPER_MAGIC;
    stream_attach(stream, &handler, saver);
    on_writable(saver);
    return 0;
}
