#include "store/store.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "store/image.h"
#include "store/tree.h"

#define SCRATCH "scratch"
#define NEW_LINK "link"

int store_open(Store *store, Error *error) {
    TRY(image_store_dir(&store->path, error));
    TRY(make_dirs(store->path, 0700, error));
    store->dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0)
        return fail_errno(error, "cannot open %s", store->path);
    store->names = make_dirs_beneath(store->dir, "names", 0700);
    store->data = make_dirs_beneath(store->dir, "data", 0700);
    int worst = MIN(store->names, store->data);
    return worst < 0 ? fail(error, -worst, "cannot use %s: %s", store->path, strerror(-worst)) : 0;
}

void store_close(Store *store) {
    free(TAKE(store->path));
    close_fd(&store->dir);
    close_fd(&store->names);
    close_fd(&store->data);
}

int store_names(const Store *store, Strv *out, Error *error) {
    cleanup_dir DIR *links = open_dir_beneath(store->names, ".");
    if (!links)
        return fail_errno(error, "cannot list %s", store->path);
    for (const char *link; (link = next_entry(links));)
        strv_take(out, image_name_of_link(link));
    strv_sort(out);
    return 0;
}

int store_remove(const Store *store, const char *name, Error *error) {
    TRY(image_check_name(name, error));
    cleanup_free char *link = image_link_name(name);
    if (unlinkat(store->names, link, 0) == 0)
        return 0;
    if (errno == ENOENT)
        return fail(error, ENOENT, "there is no image called %s; see `hutch image ls`", name);
    return fail_errno(error, "cannot remove the image %s", name);
}

/* In doubt, it is. */
static bool is_named(const Store *store, const char *id) {
    cleanup_dir DIR *links = open_dir_beneath(store->names, ".");
    for (const char *link; links && (link = next_entry(links));) {
        char target[PATH_MAX] = "";
        if (readlinkat(store->names, link, target, sizeof target - 1) < 0 ||
            streq(path_basename(target), id))
            return true;
    }
    return !links;
}

/* The store's own lock keeps this away from a draft that is made but not yet locked, and from a
 * list of names that is changing. */
static int claim_garbage(const Store *store, const char *id) {
    cleanup_close int dir = open_beneath(store->data, id, O_RDONLY | O_DIRECTORY, 0);
    if (dir < 0 || flock(store->dir, LOCK_EX) < 0)
        return -1;
    bool garbage = !is_named(store, id) && flock(dir, LOCK_EX | LOCK_NB) == 0;
    flock(store->dir, LOCK_UN);
    return garbage ? take_fd(&dir) : -1;
}

void store_collect(const Store *store) {
    cleanup_dir DIR *entries = open_dir_beneath(store->data, ".");
    for (const char *id; entries && (id = next_entry(entries));) {
        cleanup_close int dir = claim_garbage(store, id);
        if (dir < 0)
            continue;
        unlinkat(dir, IMAGE_RECORD, 0);
        remove_tree(store->data, id);
    }
}

static int make_locked_dir(const Store *store, Draft *draft) {
    if (mkdirat(store->data, draft->id, 0700) < 0)
        return -1;
    draft->lock = openat(store->data, draft->id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return draft->lock < 0 ? -1 : flock(draft->lock, LOCK_SH);
}

int draft_open(const Store *store, Draft *draft, Error *error) {
    random_hex(draft->id, sizeof draft->id);
    draft->scratch = xasprintf("%s/data/%s/" SCRATCH, store->path, draft->id);
    if (flock(store->dir, LOCK_EX) < 0 || make_locked_dir(store, draft) < 0 ||
        flock(store->dir, LOCK_UN) < 0 || mkdirat(draft->lock, SCRATCH, 0700) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    return 0;
}

int draft_commit(const Store *store, Draft *draft, const char *root, const json_t *record,
                 const char *name, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_free char *link = image_link_name(name);
    cleanup_free char *target = xasprintf("../data/%s", draft->id);
    json_append(&text, record, JSON_INDENT(2));
    TRY(write_new_file(draft->lock, IMAGE_RECORD, 0600, buf_data(&text), buf_size(&text), error));
    if (renameat(AT_FDCWD, root, draft->lock, IMAGE_ROOT) < 0)
        return fail_errno(error, "cannot store the image");
    remove_tree(draft->lock, SCRATCH);
    /* The files reach the disk before their name does, so a power cut leaves no half image. */
    if (symlinkat(target, draft->lock, NEW_LINK) < 0 || syncfs(draft->lock) < 0 ||
        flock(store->dir, LOCK_EX) < 0 || renameat(draft->lock, NEW_LINK, store->names, link) < 0 ||
        flock(store->dir, LOCK_UN) < 0)
        return fail_errno(error, "cannot store the image");
    return 0;
}

void draft_close(Draft *draft) {
    close_fd(&draft->lock);
    free(TAKE(draft->scratch));
}
