#include "builder/images.h"

#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/text.h"

#define DEFAULT_REGISTRY "docker.io"
#define DEFAULT_TAG ":latest"

static int open_stored(const char *name, Image **out, Error *error) {
    int result = image_open(name, out, error);
    if (result != -ENOENT)
        return result;
    cleanup_free char *other = text_ends_with(name, DEFAULT_TAG)
                                   ? xmemdup(name, strlen(name) - strlen(DEFAULT_TAG))
                                   : xasprintf("%s" DEFAULT_TAG, name);
    return image_open(other, out, &(Error){0}) == 0 ? 0 : result;
}

/* As Docker reads a reference: its first part is a host if it could not be an account's name. */
static char *registry_of(const char *name) {
    cleanup_free char *first = xmemdup(name, strcspn(name, "/"));
    bool is_host = strchr(name, '/') &&
                   (strpbrk(first, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") || streq(first, "localhost"));
    return xstrdup(is_host ? first : DEFAULT_REGISTRY);
}

/* A pull is made from the host, so a Dockerfile that could choose any registry could reach any
 * address, and send its build arguments there in the name. */
static int check_pull(const BuildRequest *request, const char *name, Error *error) {
    cleanup_free char *registry = registry_of(name);
    if (request->no_pull)
        return fail(error, ENOENT, "there is no image called %s, and --no-pull was given", name);
    if (streq(registry, DEFAULT_REGISTRY) || strv_contains(&request->registries, registry))
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "there is no image called %s; add it with `hutch image pull`, or let the build "
                   "pull it with --registry %s",
                   name, registry);
}

static int pull(const BuildRequest *request, const char *name, Error *error) {
    cleanup_free char *program = NULL;
    TRY(check_pull(request, name, error));
    TRY(helper_path("hutch-image", &program, error));
    const char *argv[] = {program, "pull", name, request->insecure ? "--insecure" : NULL, NULL};
    const int fds[] = {-1, -1, STDERR_FILENO};
    pid_t pid = spawn(&(Spawn){argv, (const char *const *)environ, fds, COUNT(fds)}, error);
    int status;
    TRY(pid);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return fail(error, ENOENT, "there is no image called %s, and it could not be pulled", name);
    return 0;
}

int stage_load_image(const Build *build, Stage *stage, Error *error) {
    if (streq(stage->name, SCRATCH_IMAGE)) {
        stage->config = json_object();
        return 0;
    }
    /* That check also keeps the name from reading as an option. */
    TRY(image_check_name(stage->name, error));
    const Strv *offered = build->request->offered_images;
    if (offered && !image_is_offered(offered, stage->name))
        return fail_as(error, ERROR_DENIED,
                       "image \"%s\" is not offered; max.images would allow it", stage->name);
    int result = (offered ? image_open : open_stored)(stage->name, &stage->image, error);
    if (result == -ENOENT && !offered) {
        TRY(pull(build->request, stage->name, error));
        result = image_open(stage->name, &stage->image, error);
    }
    TRY(result);
    TRY(image_load_layers(stage->image, error));
    stage->base = stage->image;
    stage->config = json_incref(stage->image->config);
    strv_extend(&stage->env, &stage->image->env);
    return stack_hold_all(&stage->layers, &stage->image->layers, error);
}
