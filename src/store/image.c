#include "store/image.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "store/stack.h"
#include "store/step.h"
#include "store/tree.h"
#include "wire/places.h"

#define OPEN_TRIES 3

static int format_of(const json_t *record) {
    return (int)json_integer_value(json_object_get(record, "version"));
}

int image_record_layers(const json_t *record, const char *id, Strv *out, Error *error) {
    TRY(store_check_version(record, IMAGE_FORMAT, error));
    if (format_of(record) > 1)
        return store_record_layers(record, out, error);
    strv_add(out, id);
    return 0;
}

static int read_record(Image *image, Error *error) {
    TRY(store_read_record(image->lock, IMAGE_RECORD, &image->record, error));
    TRY(image_record_layers(image->record, image->id, &image->layers, error));
    image->config = format_of(image->record) == 1
                        ? json_pack("{sO*}", "Env", json_object_get(image->record, "env"))
                        : json_incref(json_object_get(image->record, "config"));
    if (!json_is_object(image->config))
        return fail(error, EBADMSG, "its configuration is damaged");
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(image->config, "Env"), index, item) {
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
        return fail(
            error, ENOENT,
            "there is no image called %s; see `hutch image ls`, and add it with `hutch "
            "image pull` or `hutch image import`; `hutch image base` makes the one called base",
            name);
    if (!dir)
        return fail_errno(error, "cannot open the image %s", name);

    cleanup(image_close_p) Image *image = NEW(Image);
    *image =
        (Image){xstrdup(name), path_join(dir, IMAGE_ROOT), -1, -1, xstrdup(path_basename(dir))};
    image->lock = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (image->lock < 0 || flock(image->lock, LOCK_SH | LOCK_NB) < 0)
        return fail_errno(error, "cannot open the image %s", name);
    if (read_record(image, error) < 0)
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
    TRY(store_path(&store, error));
    cleanup_free char *link_name = store_link_name(name);
    cleanup_free char *link = xasprintf("%s/names/%s", store, link_name);
    /* An import may move the name to a new image, and collect the old one, meanwhile. */
    int result, tries = OPEN_TRIES;
    do
        result = open_at_link(name, link, out, error);
    while ((result == -ENOENT || result == -EWOULDBLOCK) && --tries > 0);
    return result;
}

int image_of_layers(const char *name, const Strv *layers, const char *root, Image **out,
                    Error *error) {
    Image *image = *out = NEW(Image);
    *image = (Image){xstrdup(name), xstrdup(root), -1, -1, .config = json_object()};
    strv_extend(&image->layers, layers);
    image->root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return image->root_fd < 0 ? fail_errno(error, "cannot open %s", root) : 0;
}

void image_close(Image *image) {
    if (!image)
        return;
    free(image->name);
    free(image->root);
    close_fd(&image->root_fd);
    close_fd(&image->lock);
    json_decref(image->record);
    json_decref(image->config);
    strv_clear(&image->env);
    strv_clear(&image->layers);
    strv_clear(&image->layer_paths);
    free(image->id);
    free(image);
}

bool image_needs_conversion(const Image *image) {
    cleanup(stack_clear) LayerStack stack = {0};
    Error error;
    return format_of(image->record) == 1 && stack_hold(&stack, image->id, &error) == -ENOENT;
}

static int convert(const Image *image, LayerStack *stack, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(store_open(&store, error));
    TRY(draft_open(&store, &draft, error));
    TRY(step_run(STEP_CONVERT, &draft, &image->layers, NULL, error));
    return stack_add_draft(stack, &store, &draft, image->id, error);
}

int image_load_layers(Image *image, Error *error) {
    cleanup(stack_clear) LayerStack stack = {0};
    if ((image_needs_conversion(image) ? convert(image, &stack, error)
                                       : stack_hold_all(&stack, &image->layers, error)) < 0)
        return fail_prefix(error, "cannot use the image %s", image->name);
    strv_clear(&image->layer_paths);
    strv_extend(&image->layer_paths, &stack.paths);
    return 0;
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
