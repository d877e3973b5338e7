/* Python finds packages through PYTHONPATH. Node looks for node_modules in each folder up to the
 * root, for require() and import alike. Copies come first, since they were asked for later. */
#include "packages/place.h"

#include <fts.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/loop/worker.h"
#include "base/path.h"
#include "wire/places.h"

#define COPIED_FILES_MAX 50000

static const struct Place {
    const char *mount, *copy, *bin;
} PLACES[] = {
    [MANAGER_PIP] = {SANDBOX_ASSETS "/packages", SANDBOX_PIP_COPIES, "bin"},
    [MANAGER_NPM] = {"/node_modules", SANDBOX_NPM_COPIES, ".bin"},
};

const char *place_of(ManagerKind manager) {
    return PLACES[manager].mount;
}

static void put_first(Strv *env, const char *name, const char *folder) {
    const char *rest = env_get(env, name);
    env_putf(env, "%s=%s%s%s", name, folder, rest ? ":" : "", rest ?: "");
}

void place_mount(ManagerKind manager, const char *files, Plan *plan) {
    const struct Place *place = &PLACES[manager];
    cleanup_free char *bin = path_join(place->mount, place->bin);
    layout_add_mount(&plan->layout, files, place->mount, MOUNT_SYSTEM);
    strv_add(&plan->setup.readable, place->mount);
    put_first(&plan->env, "PATH", bin);
    if (manager == MANAGER_PIP)
        put_first(&plan->env, "PYTHONPATH", place->mount);
}

void place_prepare_for_copies(Plan *plan) {
    const struct Place *npm = &PLACES[MANAGER_NPM];
    bool taken = false;
    for (size_t i = 0; i < plan->layout.mount_count; i++)
        taken |= path_within(plan->layout.mounts[i].target, npm->mount) != NULL;
    if (taken)
        put_first(&plan->env, "NODE_PATH", npm->copy);
    else
        layout_add_link(&plan->layout, npm->mount, npm->copy);
    put_first(&plan->env, "PYTHONPATH", PLACES[MANAGER_PIP].copy);
}

static void close_walk(FTS **walk) {
    if (*walk)
        fts_close(*walk);
}

static int too_many_files(Error *error) {
    return fail(error, E2BIG,
                "the packages have more than %d files; name them when the sandbox is made",
                COPIED_FILES_MAX);
}

int copies_list(ManagerKind manager, const char *files, Copies *out, Error *error) {
    cleanup_free char *top = realpath(files, NULL);
    cleanup(close_walk) FTS *walk =
        top ? fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    if (!walk)
        return fail_errno(error, "cannot read the package cache");
    for (const FTSENT *entry; !task_is_cancelled() && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
            return fail(error, entry->fts_errno, "cannot read the package cache: %s",
                        strerror(entry->fts_errno));
        if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
            continue;
        if (out->count >= COPIED_FILES_MAX)
            return too_many_files(error);
        InputFile *file = APPEND(out->files, out->count);
        *file = (InputFile){
            .path = path_join(PLACES[manager].copy, path_within(entry->fts_path, top)),
            .mode = entry->fts_statp->st_mode & (S_IFMT | 0755),
        };
        char link[PATH_MAX] = {0};
        if (entry->fts_info == FTS_F)
            file->source = xstrdup(entry->fts_path);
        else if (readlink(entry->fts_path, link, sizeof link - 1) < 0)
            return fail_errno(error, "cannot read the package cache");
        buf_add_text(&file->contents, link);
    }
    return 0;
}

int copies_move(Copies *copies, InputFile **files, size_t *count, Error *error) {
    if (*count + copies->count > COPIED_FILES_MAX)
        return too_many_files(error);
    for (size_t i = 0; i < copies->count; i++)
        *APPEND(*files, *count) = copies->files[i];
    copies->count = 0;
    return 0;
}

void copies_clear(Copies *copies) {
    for (size_t i = 0; i < copies->count; i++) {
        free(copies->files[i].path);
        free(copies->files[i].source);
        buf_clear(&copies->files[i].contents);
    }
    free(copies->files);
    *copies = (Copies){0};
}
