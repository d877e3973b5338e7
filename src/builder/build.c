#include "builder/build.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/dockerfile/patterns.h"
#include "builder/sandboxed.h"
#include "builder/stages.h"
#include "store/commit.h"
#include "store/tree.h"

#define IGNORE_NAME ".dockerignore"

static void build_clear(Build *build) {
    sandboxed_close(build);
    for (size_t i = 0; i < build->stage_count; i++)
        stage_free(build->stages[i]);
    free(build->stages);
    dockerfile_clear(&build->file);
    close_fd(&build->context);
    strv_clear(&build->ignore);
    strv_clear(&build->global_args);
    strv_clear(&build->declared_args);
    if (build->left_garbage)
        store_free_garbage(&(Error){0});
}

/* A file that the folder's author may have made a link, or a FIFO. */
static int read_within(int folder, const char *path, Buf *out, Error *error) {
    struct stat status;
    cleanup_close int fd = open_in_root(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd == -ENOENT && fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return fail(error, EXDEV, "%s is a link to nothing within the context", path);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
        return fail(error, EINVAL, "%s is not a regular file", path);
    int result = fd < 0 ? fd : read_all(fd, DOCKERFILE_BYTES_MAX, out);
    if (result == -EFBIG)
        return fail(error, EFBIG, "%s is larger than 1 MB", path);
    return result < 0 ? fail(error, -result, "cannot read %s: %s", path, strerror(-result)) : 0;
}

/* A path that the caller gave is the caller's choice, but what lies in the context is not. */
static int read_given(const Build *build, const char *path, Buf *out, Error *error) {
    cleanup_free char *context = NULL, *absolute = NULL;
    TRY(user_path(build->request->context, NULL, &context, error));
    TRY(user_path(path, NULL, &absolute, error));
    const char *inner = path_within(absolute, context);
    if (inner && !streq(context, "/"))
        return read_within(build->context, inner, out, error);
    return read_file(AT_FDCWD, path, DOCKERFILE_BYTES_MAX, out, error);
}

/* Gives the name by which messages call it. */
static int read_dockerfile(const Build *build, char **path, Buf *out, Error *error) {
    static const char *const names[] = {"Dockerfile", "dockerfile", "Containerfile"};
    const BuildRequest *request = build->request;
    if (request->dockerfile && streq(request->dockerfile, "-")) {
        *path = xstrdup("standard input");
        int result = read_all(STDIN_FILENO, DOCKERFILE_BYTES_MAX, out);
        return result < 0 ? fail(error, -result, "cannot read a Dockerfile of at most 1 MB: %s",
                                 strerror(-result))
                          : 0;
    }
    if (request->dockerfile)
        return read_given(build, *path = xstrdup(request->dockerfile), out, error);
    for (size_t i = 0; i < COUNT(names); i++) {
        int result = read_within(build->context, names[i], out, error);
        if (result != -ENOENT) {
            cleanup_free char *joined = path_join(request->context, names[i]);
            *path = path_normalize(joined);
            return result;
        }
    }
    if (request->tenant)
        return fail(error, ENOENT, "give \"dockerfile\", or a file called Dockerfile");
    return fail(error, ENOENT, "%s has no Dockerfile; name one with -f", request->context);
}

/* One that is named after the Dockerfile goes before the context's. */
static int read_ignore_file(Build *build, const char *dockerfile, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_free char *own = xasprintf("%s" IGNORE_NAME, dockerfile);
    const char *path = own;
    int result = read_given(build, own, &text, error);
    if (result == -ENOENT)
        result = read_within(build->context, path = IGNORE_NAME, &text, error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (patterns_parse_file(&build->ignore, buf_data(&text), buf_size(&text), error) < 0)
        return fail_prefix(error, "%s", path);
    return 0;
}

static void warn(const Build *build) {
    STRV_FOREACH (assignment, &build->request->args) {
        cleanup_free char *name = xmemdup(assignment, strcspn(assignment, "="));
        cleanup_free char *safe = text_escape(name);
        if (!env_get(&build->declared_args, name))
            fprintf(stderr, "hutch: no ARG took --build-arg %s\n", safe);
    }
    if (build->lost_owners)
        fputs("hutch: every file is root's, since this account has no subordinate ids\n", stderr);
}

static int commit(Build *build, const Stage *stage, Error *error) {
    cleanup_json json_t *config = json_deep_copy(stage->config);
    json_object_set_new(config, "Env", json_from_strv(&stage->env));
    STRV_FOREACH (name, &build->request->names) {
        Commit image = {name, &stage->layers, config, "build"};
        cleanup(image_close_p) Image *earlier = NULL;
        image_open(name, &earlier, &(Error){0});
        TRY(image_commit(&image, error));
        build->left_garbage |=
            earlier && !streq(json_text_at(earlier->record, "digest"), image.digest);
        memcpy(build->result->digest, image.digest, sizeof image.digest);
    }
    return 0;
}

int build_image(const BuildRequest *request, BuildResult *result, Error *error) {
    cleanup(build_clear) Build build = {request, result, .context = -1};
    cleanup_free char *path = NULL;
    cleanup_buf Buf text = {0};
    const Stage *stage = NULL;
    STRV_FOREACH (name, &request->names)
        TRY(image_check_name(name, error));
    build.context = open(request->context, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (build.context < 0)
        return fail_errno(error, "cannot open the context %s", request->context);
    TRY(read_dockerfile(&build, &path, &text, error));
    TRY(read_ignore_file(&build, path, error));
    if (dockerfile_parse(buf_data(&text), buf_size(&text), &build.file, error) < 0 ||
        stages_build(&build, &stage, error) < 0)
        return fail_prefix(error, "%s", request->tenant ? path_basename(path) : path);
    warn(&build);
    return commit(&build, stage, error);
}
