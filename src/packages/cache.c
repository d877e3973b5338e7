/* An entry is packages-1/KEY, with the files in `files` and their size in `size`. The folder's
 * modification time is its last use. An entry comes and goes by one rename, so it is never seen in
 * part: from partial-ID, and to evicted-ID. Those renames happen under a lock on the cache's own
 * folder, so that two processes never both count on the same room. */
#include "packages/cache.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"

#define CACHE_NAME "packages-1"
#define EVICTED_PREFIX "evicted-"

typedef struct Candidate {
    char *key;
    uint64_t bytes;
    struct timespec used;
} Candidate;

typedef struct CacheSurvey {
    Candidate *unheld;
    size_t count;
    uint64_t held_bytes, unheld_bytes;
} CacheSurvey;

int package_cache_path(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, CACHE_NAME);
    return 0;
}

static int open_locked(int dir, const char *path, int lock) {
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, lock)) < 0 ? -errno : take_fd(&fd);
}

int package_entry_hold(const char *cache, const char *key, bool wait) {
    cleanup_free char *path = path_join(cache, key);
    cleanup_close int entry = open_locked(AT_FDCWD, path, LOCK_SH | (wait ? 0 : LOCK_NB));
    TRY(entry);
    /* It may have been evicted between the open and the lock. */
    struct stat held, named;
    if (fstat(entry, &held) < 0 || stat(path, &named) < 0 || held.st_ino != named.st_ino ||
        faccessat(entry, PACKAGE_ENTRY_FILES, F_OK, 0) < 0)
        return -ENOENT;
    futimens(entry, NULL);
    return take_fd(&entry);
}

void package_entry_release(int *entry) {
    if (*entry >= 0)
        futimens(*entry, NULL);
    close_fd(entry);
}

static uint64_t size_of(int cache, const char *name) {
    cleanup_free char *path = path_join(name, PACKAGE_ENTRY_SIZE);
    cleanup_buf Buf text = {0};
    uint64_t size;
    bool known = read_file(cache, path, 32, &text, &(Error){0}) == 0 &&
                 text_to_u64(buf_data(&text), PACKAGE_ENTRY_BYTES_MAX, &size);
    return known ? size : 0;
}

static void survey_clear(CacheSurvey *survey) {
    for (size_t i = 0; i < survey->count; i++)
        free(survey->unheld[i].key);
    free(survey->unheld);
}

static int by_last_use(const void *left, const void *right) {
    struct timespec a = ((const Candidate *)left)->used, b = ((const Candidate *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Of every entry but `except`, with the least recently used first. */
static void take_survey(DIR *cache, const char *except, CacheSurvey *out) {
    for (struct dirent *found; (found = readdir(cache));) {
        const char *name = found->d_name;
        if (name[0] == '.' || streq(name, except) || text_after(name, PACKAGE_PARTIAL_PREFIX) ||
            text_after(name, EVICTED_PREFIX))
            continue;
        uint64_t bytes = size_of(dirfd(cache), name);
        cleanup_close int entry = open_locked(dirfd(cache), name, LOCK_EX | LOCK_NB);
        struct stat status;
        if (entry < 0 || fstat(entry, &status) < 0) {
            out->held_bytes += bytes;
            continue;
        }
        *APPEND(out->unheld, out->count) = (Candidate){xstrdup(name), bytes, status.st_mtim};
        out->unheld_bytes += bytes;
    }
    if (out->count > 0)
        qsort(out->unheld, out->count, sizeof *out->unheld, by_last_use);
}

static bool evict(int cache, const char *key) {
    char name[sizeof EVICTED_PREFIX + 16] = EVICTED_PREFIX;
    random_hex(name + strlen(EVICTED_PREFIX), sizeof name - strlen(EVICTED_PREFIX));
    cleanup_close int entry = open_locked(cache, key, LOCK_EX | LOCK_NB);
    return entry >= 0 && renameat(cache, key, cache, name) == 0;
}

/* Evicts nothing for the sake of an entry that could not fit anyway. */
static int make_room(DIR *cache, const char *name, uint64_t bytes_max, Error *error) {
    cleanup(survey_clear) CacheSurvey survey = {0};
    take_survey(cache, name, &survey);
    uint64_t needed = size_of(dirfd(cache), name);
    for (size_t i = 0; i < survey.count && needed + survey.held_bytes <= bytes_max &&
                       needed + survey.held_bytes + survey.unheld_bytes > bytes_max;
         i++) {
        survey.unheld_bytes -= survey.unheld[i].bytes;
        if (!evict(dirfd(cache), survey.unheld[i].key))
            survey.held_bytes += survey.unheld[i].bytes;
    }
    if (needed + survey.held_bytes <= bytes_max)
        return 0;
    return fail(error, ENOSPC,
                "they take %.1f MB, and running sandboxes use %.1f MB of the package cache's %ju "
                "MB; --package-cache (index.cache_mb) raises that",
                (double)needed / MIB, (double)survey.held_bytes / MIB,
                (uintmax_t)(bytes_max / MIB));
}

int package_cache_add(const char *cache, const char *name, const char *key, uint64_t bytes_max,
                      Error *error) {
    cleanup_dir DIR *entries = opendir(cache);
    if (!entries || TEMP_FAILURE_RETRY(flock(dirfd(entries), LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock %s", cache);
    int entry = package_entry_hold(cache, key, true);
    if (entry >= 0)
        return entry;
    /* What has that name and cannot be held has lost its files. */
    evict(dirfd(entries), key);
    TRY(make_room(entries, name, bytes_max, error));
    if (renameat(dirfd(entries), name, dirfd(entries), key) < 0)
        return fail_errno(error, "cannot add to %s", cache);
    entry = package_entry_hold(cache, key, true);
    return entry < 0 ? fail(error, -entry, "cannot use %s: %s", cache, strerror(-entry)) : entry;
}

static bool is_garbage(int cache, const char *name) {
    if (text_after(name, EVICTED_PREFIX))
        return true;
    /* The owner of a partial entry makes `files` once it holds the lock. */
    cleanup_free char *files = path_join(name, PACKAGE_ENTRY_FILES);
    return text_after(name, PACKAGE_PARTIAL_PREFIX) && faccessat(cache, files, F_OK, 0) == 0;
}

void package_cache_sweep(const char *cache) {
    cleanup_dir DIR *entries = opendir(cache);
    for (struct dirent *found; entries && (found = readdir(entries));) {
        if (!is_garbage(dirfd(entries), found->d_name))
            continue;
        cleanup_close int entry = open_locked(dirfd(entries), found->d_name, LOCK_EX | LOCK_NB);
        if (entry >= 0)
            remove_tree(dirfd(entries), found->d_name);
    }
}
