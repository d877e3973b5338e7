#include "cli/common/tree.h"

#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

uint32_t tree_copy_mode(uint32_t mode) {
    return (mode & (S_IFMT | 0777)) | (S_ISDIR(mode) ? S_IRWXU : S_IRUSR);
}

void tree_warn(const char *path, const char *why) {
    cleanup_free char *safe_path = text_escape(path), *safe_why = text_escape(why);
    fprintf(stderr, "hutch: left out %s: %s\n", safe_path, safe_why);
}

/* Going by the names alone is enough: inside a sandbox, a link reaches only what the code can. */
static bool stays_inside(const char *path, const char *link) {
    cleanup_free char *folder = path_dirname(path);
    cleanup_free char *joined = path_join(folder, link);
    cleanup_free char *target = path_normalize(joined);
    return path_check_relative(target, NULL) == 0;
}

static int visit_found(const FTSENT *found, size_t top_size, TreeVisit *visit, void *arg,
                       Error *error) {
    if (found->fts_info == FTS_NS || found->fts_info == FTS_DNR || found->fts_info == FTS_ERR)
        return fail(error, found->fts_errno, "cannot read %s: %s", found->fts_path,
                    strerror(found->fts_errno));
    if (found->fts_info == FTS_SLNONE)
        return fail(error, ENOENT, "%s is a link that leads nowhere", found->fts_path);
    if (found->fts_info == FTS_DC)
        return fail(error, ELOOP, "%s is mounted within itself", found->fts_path);
    if (found->fts_info == FTS_DP)
        return 0;
    const char *rest = found->fts_path + (found->fts_level > 0 ? top_size : found->fts_pathlen);
    TreeEntry entry = {found->fts_path, rest + strspn(rest, "/"),
                       tree_copy_mode(found->fts_statp->st_mode)};
    char link[PATH_MAX] = {0};
    if (S_ISLNK(entry.mode)) {
        if (readlink(entry.source, link, sizeof link - 1) < 0)
            return fail_errno(error, "cannot read %s", entry.source);
        entry.link = link;
    }
    if (entry.link ? stays_inside(entry.path, link)
                   : S_ISREG(entry.mode) || S_ISDIR(entry.mode) || found->fts_level == 0)
        return visit(arg, &entry, error);
    tree_warn(entry.source,
              entry.link ? "it is not a regular file, but a link that is absolute or leads out"
                         : "it is not a regular file");
    return 0;
}

static void close_walk(FTS **walk) {
    if (*walk)
        fts_close(*walk);
}

int tree_walk(const char *top, TreeVisit *visit, void *arg, Error *error) {
    cleanup(close_walk) FTS *walk =
        fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (const FTSENT *found; walk && (errno = 0, found = fts_read(walk));)
        TRY(visit_found(found, strlen(top), visit, arg, error));
    return !walk || errno ? fail_errno(error, "cannot read %s", top) : 0;
}
