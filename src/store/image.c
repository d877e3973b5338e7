#include "store/image.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "store/tree.h"
#include "wire/places.h"

#define OPEN_TRIES 3

int image_store_dir(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, "images");
    return 0;
}

static char *with_replaced(const char *text, char from, char to) {
    char *copy = xmemdup(text, strlen(text));
    for (char *at = copy; (at = strchr(at, from));)
        *at = to;
    return copy;
}

char *image_link_name(const char *name) {
    return with_replaced(name, '/', '+');
}

char *image_name_of_link(const char *link) {
    return with_replaced(link, '+', '/');
}

static int read_record(Image *image, const char *dir, Error *error) {
    cleanup_free char *path = path_join(dir, IMAGE_RECORD);
    TRY(json_parse_file(path, IMAGE_RECORD_MAX, &image->record, error));
    json_int_t version = json_integer_value(json_object_get(image->record, "version"));
    if (version != IMAGE_FORMAT)
        return fail(error, EPROTO,
                    "it is stored in format %lld and this hutch reads format %d; upgrade hutch or "
                    "import it again",
                    version, IMAGE_FORMAT);
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(image->record, "env"), index, item) {
        const char *text = json_c_string(item);
        if (text && text[0] != '=' && strchr(text, '='))
            env_put(&image->env, text);
    }
    return 0;
}

/* The store's collector takes an exclusive lock and deletes the record first. So a record that can
 * be read under a shared lock belongs to an image that is whole and will stay so. */
static int open_at_link(const char *name, const char *link, Image **out, Error *error) {
    cleanup_free char *dir = realpath(link, NULL);
    if (!dir && errno == ENOENT)
        return fail(error, ENOENT,
                    "there is no image called %s; see `hutch image ls`, and add it with `hutch "
                    "image pull` or `hutch image import`",
                    name);
    if (!dir)
        return fail_errno(error, "cannot open the image %s", name);

    cleanup(image_close_p) Image *image = NEW(Image);
    *image = (Image){xstrdup(name), path_join(dir, IMAGE_ROOT), -1, -1};
    image->lock = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (image->lock < 0 || flock(image->lock, LOCK_SH | LOCK_NB) < 0)
        return fail_errno(error, "cannot open the image %s", name);
    if (read_record(image, dir, error) < 0)
        return fail_prefix(error, "cannot use the image %s", name);
    image->root_fd = open(image->root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (image->root_fd < 0)
        return fail_errno(error, "the image %s is damaged; import it again", name);
    *out = TAKE(image);
    return 0;
}

int image_open(const char *name, Image **out, Error *error) {
    cleanup_free char *store = NULL;
    TRY(image_check_name(name, error));
    TRY(image_store_dir(&store, error));
    cleanup_free char *link_name = image_link_name(name);
    cleanup_free char *link = xasprintf("%s/names/%s", store, link_name);
    /* An import may move the name to a new image, and collect the old one, meanwhile. */
    int result, tries = OPEN_TRIES;
    do
        result = open_at_link(name, link, out, error);
    while ((result == -ENOENT || result == -EWOULDBLOCK) && --tries > 0);
    return result;
}

void image_close(Image *image) {
    if (!image)
        return;
    free(image->name);
    free(image->root);
    close_fd(&image->root_fd);
    close_fd(&image->lock);
    json_decref(image->record);
    strv_clear(&image->env);
    free(image);
}

const char *image_search_path(const Image *image) {
    const char *path = env_get(&image->env, "PATH");
    return path ? path : SANDBOX_PATH;
}

char *image_find_program(const Image *image, const char *name) {
    cleanup_strv Strv dirs = {0};
    strv_split(&dirs, image_search_path(image), ":");
    STRV_FOREACH (dir, &dirs) {
        cleanup_free char *path = path_join(dir, name);
        cleanup_close int fd = open_in_root(image->root_fd, path, O_PATH);
        struct stat status;
        if (path[0] == '/' && fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            (status.st_mode & 0111))
            return TAKE(path);
    }
    return NULL;
}

void image_add_to_env(const Image *image, Strv *env) {
    static const char *const ours[] = {"HOME=", "USER=", "LOGNAME=", "TMPDIR=", "SANDBOX"};
    cleanup_free char *modules = xstrdup(env_get(env, "PYTHONPATH"));
    STRV_FOREACH (assignment, &image->env) {
        bool taken = false;
        for (size_t i = 0; i < COUNT(ours); i++)
            taken |= text_after(assignment, ours[i]) != NULL;
        if (!taken)
            env_put(env, assignment);
    }
    if (modules && env_get(&image->env, "PYTHONPATH"))
        env_putf(env, "PYTHONPATH=%s:%s", env_get(&image->env, "PYTHONPATH"), modules);
    env_putf(env, "PATH=" SANDBOX_HOME "/.local/bin:%s:" SANDBOX_ASSETS "/bin",
             image_search_path(image));
}

void image_list_top(const Image *image, Strv *out) {
    cleanup_dir DIR *entries = open_dir_beneath(image->root_fd, ".");
    struct stat status;
    for (const char *name; entries && (name = next_entry(entries));)
        if (fstatat(image->root_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            !S_ISLNK(status.st_mode) && !streq(name, "sys"))
            strv_addf(out, "/%s", name);
}
