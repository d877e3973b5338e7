#include "cli/run/inputs.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/common/tree.h"
#include "wire/places.h"

typedef struct InputWalk {
    RunRequest *request;
    const char *destination;
    size_t regular_files; /* in the request */
} InputWalk;

static int add_entry(void *arg, const TreeEntry *entry, Error *error) {
    InputWalk *walk = arg;
    RunRequest *request = walk->request;
    bool regular = S_ISREG(entry->mode);
    walk->regular_files += regular;
    if (walk->regular_files > RUN_FILES_MAX || request->file_count >= RUN_ENTRIES_MAX)
        return fail(error, E2BIG,
                    "that makes more than %d files, or %d with folders and links; use --mount",
                    RUN_FILES_MAX, RUN_ENTRIES_MAX);
    if (regular && access(entry->source, R_OK) < 0)
        return fail_errno(error, "cannot read %s", entry->source);
    cleanup_free char *path = path_join(walk->destination, entry->path);
    InputFile *file = APPEND(request->files, request->file_count);
    *file = (InputFile){path_normalize(path), entry->mode, regular ? xstrdup(entry->source) : NULL};
    if (entry->link)
        buf_add_text(&file->contents, entry->link);
    return 0;
}

static int choose_destination(const char *path, const char *given, bool folder, char **out,
                              Error *error) {
    cleanup_free char *normal = path_normalize(path);
    const char *name = streq(path_basename(normal), "..") ? "." : path_basename(normal);
    bool into = !given[0] || text_ends_with(given, "/") ||
                (!folder && (streq(given, ".") || streq(given, SANDBOX_WORKSPACE)));
    cleanup_free char *relative = path_join(given, into ? name : "");
    cleanup_free char *absolute = path_join(SANDBOX_WORKSPACE, relative);
    cleanup_free char *target = path_normalize(absolute);
    const char *rest = path_within(target, SANDBOX_WORKSPACE);
    if (!rest)
        return fail(error, EINVAL, "the destination %s is outside " SANDBOX_WORKSPACE, given);
    *out = xstrdup(rest[0] ? rest : ".");
    return 0;
}

static int add_argument(RunRequest *request, const char *argument, Error *error) {
    /* A file may have a colon in its name. */
    const char *colon = access(argument, F_OK) == 0 ? NULL : strrchr(argument, ':');
    cleanup_free char *path =
        xmemdup(argument, colon ? (size_t)(colon - argument) : strlen(argument));
    cleanup_free char *source = realpath(path, NULL), *destination = NULL;
    struct stat status;
    if (!source || stat(source, &status) < 0)
        return fail_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, EINVAL, "%s is neither a regular file nor a folder", path);
    TRY(choose_destination(path, colon ? colon + 1 : "", S_ISDIR(status.st_mode), &destination,
                           error));
    InputWalk walk = {request, destination};
    for (size_t i = 0; i < request->file_count; i++)
        walk.regular_files += S_ISREG(request->files[i].mode);
    return tree_walk(source, add_entry, &walk, error);
}

int inputs_add(RunRequest *request, const char *argument, Error *error) {
    size_t earlier = request->file_count;
    if (add_argument(request, argument, error) < 0)
        return fail_prefix(error, "--file");
    for (const InputFile *file = request->files + earlier;
         file < request->files + request->file_count; file++)
        for (size_t i = 0; i < earlier && !S_ISDIR(file->mode); i++)
            if (streq(request->files[i].path, file->path))
                return fail(error, EEXIST, "--file: two files would be %s; name one with PATH:DEST",
                            file->path);
    return 0;
}
