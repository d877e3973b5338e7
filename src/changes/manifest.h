/* A change set as a list: what differs between the host's project and the code's, with enough of
 * each file's metadata to tell whether it has changed since. A change set's folder may hold these,
 * in the encoding of base/buf.h:
 *
 *   manifest   what is still to be applied, once the sandbox has gone
 *   journal    what an apply is putting in place. If it is found, that apply is undone
 *   placed     the journal, renamed once every file is there. If it is found, the apply is finished
 *   known      all journals so far, so that hutch's own work is not taken for the host's
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/digest.h"
#include "base/error.h"

#define MANIFEST "manifest"
#define JOURNAL "journal"
#define PLACED "placed"
#define KNOWN "known"

#define CHANGED_FILES_MAX 2000000
#define LEFT_OUT_MAX 1000

/* Zeroed for a file that is not there. */
typedef struct Stamp {
    uint32_t mode, uid, gid;
    uint64_t inode, size, modified_ns, changed_ns;
} Stamp;

typedef struct FileChange {
    char *path; /* relative to the project */
    Stamp before, after;
    uint32_t ignored;       /* the length of the first part of `path` that git ignores, or 0 */
    bool changed_on_host;   /* while the sandbox ran */
    bool in_changed_folder; /* it is added where the host has added or removed something too */
    bool is_done;           /* in a journal: the host is as it should be already */
    char digest[SHA256_HEX_SIZE]; /* see scan_contents(); never stored */
} FileChange;

/* A value is an object's id, "" for none, or for HEAD also a branch's full name. */
typedef struct RefChange {
    char *name, *before, *after;
    bool changed_on_host;
} RefChange;

typedef struct Manifest {
    FileChange *files; /* a folder comes before what is in it */
    size_t file_count;
    RefChange *refs; /* if anything of git's changes, HEAD is among them, perhaps unchanged */
    size_t ref_count;
    Buf index;      /* for `git update-index -z --index-info` */
    Strv committed; /* of the paths that the new commits and `index` change, those that tools run */
    Strv left_out;  /* the paths and refs whose changes will not be applied */
} Manifest;

Stamp stamp_of(const struct stat *status);
/* Of `name` in `dir`, following no link. `dir` may be negative. */
Stamp stamp_at(int dir, const char *name);
/* Two folders always match, and a rename changes nothing. */
bool stamp_matches(const Stamp *a, const Stamp *b);

void manifest_add_file(Manifest *manifest, const FileChange *change);
void manifest_add_ref(Manifest *manifest, const RefChange *change);
void manifest_leave_out(Manifest *manifest, const char *name);
void manifest_clear(Manifest *manifest);
#define cleanup_manifest cleanup(manifest_clear)

static inline bool manifest_is_empty(const Manifest *manifest) {
    return manifest->file_count + manifest->ref_count == 0;
}

void put_manifest(Buf *buf, const Manifest *manifest);
/* Replaces the file in one step. */
int manifest_save(int dir, const char *name, const Manifest *manifest, Error *error);
/* Adds to `out`. Returns 0 if there is no such file, else 1. */
int manifest_load(int dir, const char *name, Manifest *out, Error *error);

/* Whether `path` is one of `paths` or lies within one. */
bool paths_hold(const Strv *paths, const char *path);
