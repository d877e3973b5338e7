/* STORE holds copies under random names, each with its etc/ and an INDEX, and the link CURRENT.
 *
 * A copy is finished before CURRENT is pointed at it, and never written again. Whoever uses one
 * holds a shared lock on its INDEX. Only the holder of LOCK makes or removes copies, so it may take
 * any other that is not locked for outdated, or for the work of a process that was killed. */
#include "system/copy.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "store/tree.h"
#include "system/certs.h"
#include "system/etc.h"
#include "system/folders.h"

#define STORE "system-1" /* the number is that of the format, and of the rules in etc.c */
#define CURRENT "current"
#define INDEX "index"
#define LOCK "lock"
#define INDEX_MAX (16 * MIB)
#define NAME_SIZE 17
#define LOCK_TRIES 2000
#define LOCK_PAUSE_US 5000

typedef struct CopyFolder {
    char *path;
    int fd;
} CopyFolder;

static void store_close(CopyFolder *store) {
    free(store->path);
    close_fd(&store->fd);
}

/* What is in it becomes every sandbox's settings, so nobody else may have written there. */
static int store_open(CopyFolder *store, const char *parent, Error *error) {
    struct stat status;
    store->path = path_join(parent, STORE);
    TRY(make_dirs(store->path, 0700, error));
    store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->fd < 0 || fstat(store->fd, &status) < 0)
        return fail_errno(error, "cannot open %s", store->path);
    if (status.st_uid != geteuid() || (status.st_mode & 022))
        return fail(error, EPERM, "%s can be written by another user", store->path);
    return 0;
}

/* An index starts with this. A copy is not synced, so it is trusted only until the next boot. */
static void put_preamble(Buf *out) {
    buf_add_text(out, HUTCH_VERSION "\n");
    read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, out, NULL);
}

static bool read_index(SystemCopy *copy) {
    cleanup_buf Buf index = {0}, preamble = {0};
    if (read_all(copy->lock, INDEX_MAX, &index) < 0)
        return false;
    put_preamble(&preamble);
    Reader reader = reader_of(buf_data(&index), buf_size(&index));
    const void *found = get_raw(&reader, buf_size(&preamble));
    if (!found || memcmp(found, buf_data(&preamble), buf_size(&preamble)) != 0)
        return false;
    get_survey(&reader, &copy->survey);
    return reader_done(&reader);
}

SystemCopy *system_copy_reopen(const char *etc) {
    cleanup(system_copy_unref_p) SystemCopy *copy = system_copy_ref(NEW(SystemCopy));
    cleanup_free char *folder = path_dirname(etc), *index = path_join(folder, INDEX);
    copy->etc = xstrdup(etc);
    copy->lock = open(index, O_RDONLY | O_CLOEXEC);
    bool held = copy->lock >= 0 && flock(copy->lock, LOCK_SH | LOCK_NB) == 0;
    return held && system_copy_exists(copy) && read_index(copy) ? TAKE(copy) : NULL;
}

static SystemCopy *open_named(const CopyFolder *store, const char *name) {
    cleanup_free char *etc = xasprintf("%s/%s/etc", store->path, name);
    return system_copy_reopen(etc);
}

static SystemCopy *open_current(const CopyFolder *store) {
    char name[NAME_SIZE] = {0};
    if (readlinkat(store->fd, CURRENT, name, sizeof name - 1) < 0)
        return NULL;
    cleanup(system_copy_unref_p) SystemCopy *copy = open_named(store, name);
    return copy && survey_holds(&copy->survey) ? TAKE(copy) : NULL;
}

static void remove_unless_used(const CopyFolder *store, const char *name) {
    cleanup_free char *index = path_join(name, INDEX);
    cleanup_close int fd = open_beneath(store->fd, index, O_RDWR, 0);
    /* The index goes first, so that half a copy is never taken for a whole one. */
    if (fd == -ENOENT ||
        (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && unlinkat(store->fd, index, 0) == 0))
        remove_tree(store->fd, name);
}

static void sweep(const CopyFolder *store) {
    cleanup_dir DIR *entries = open_dir_beneath(store->fd, ".");
    for (const char *name; entries && (name = next_entry(entries));)
        if (!streq(name, CURRENT) && !streq(name, LOCK))
            remove_unless_used(store, name);
}

static int fill(int dir, Error *error) {
    cleanup(survey_clear) Survey survey = {0};
    cleanup(inventory_clear) Inventory inventory = {0};
    survey_watch(&survey, DPKG_STATUS);
    survey_watch(&survey, UCF_DIGESTS);
    TRY(inventory_read(&inventory, error));
    TRY(etc_copy(&inventory, dir, &survey, error));
    TRY(certs_prepare(dir, error));
    folders_find(&inventory, &survey);

    cleanup_buf Buf index = {0};
    put_preamble(&index);
    put_survey(&index, &survey);
    return write_new_file(dir, INDEX, 0600, buf_data(&index), buf_size(&index), error);
}

static int make(const CopyFolder *store, SystemCopy **out, Error *error) {
    char name[NAME_SIZE];
    random_hex(name, sizeof name);
    cleanup_close int dir = make_dirs_beneath(store->fd, name, 0700);
    if (dir < 0)
        return fail(error, -dir, "cannot write in %s: %s", store->path, strerror(-dir));
    TRY(fill(dir, error));
    if (symlinkat(name, dir, CURRENT) < 0 || renameat(dir, CURRENT, store->fd, CURRENT) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    *out = open_named(store, name);
    return *out ? 0 : fail(error, EIO, "cannot read back %s/%s", store->path, name);
}

/* The wait is bounded, since the holder may have been stopped. */
static int lock_store(const CopyFolder *store, Error *error) {
    cleanup_close int lock = openat(store->fd, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int tries = 0; lock >= 0 && tries < LOCK_TRIES; tries++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0)
            return take_fd(&lock);
        if (errno != EWOULDBLOCK)
            break;
        usleep(LOCK_PAUSE_US);
    }
    return fail_errno(error, "cannot lock %s", store->path);
}

static int open_in(const char *parent, SystemCopy **out, Error *error) {
    cleanup(store_close) CopyFolder store = {.fd = -1};
    TRY(store_open(&store, parent, error));
    if ((*out = open_current(&store)))
        return 0;
    cleanup_close int lock = lock_store(&store, error);
    TRY(lock);
    int result = (*out = open_current(&store)) ? 0 : make(&store, out, error);
    sweep(&store);
    return result;
}

/* A service's account often has a state folder and no home. */
int system_copy_open(SystemCopy **out, Error *error) {
    cleanup_free char *cache = NULL, *state = NULL;
    if (cache_dir(&cache, error) == 0 && open_in(cache, out, error) == 0)
        return 0;
    if (state_dir(&state, &(Error){0}) == 0 && open_in(state, out, &(Error){0}) == 0)
        return 0;
    return -error->code;
}

bool system_copy_exists(const SystemCopy *copy) {
    struct stat status;
    return fstat(copy->lock, &status) == 0 && status.st_nlink > 0 && access(copy->etc, F_OK) == 0;
}

SystemCopy *system_copy_ref(SystemCopy *copy) {
    if (copy)
        copy->references++;
    return copy;
}

void system_copy_unref(SystemCopy *copy) {
    if (!copy || --copy->references > 0)
        return;
    close_fd(&copy->lock);
    survey_clear(&copy->survey);
    free(copy->etc);
    free(copy);
}
