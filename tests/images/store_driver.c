/* Calls the store as a build does, with one stack of layers. Its arguments are commands:
 *
 *   from NAME        puts the image's layers on the stack
 *   run DIR SCRIPT   runs the host's shell in an overlay on the stack, and adds the upper folder.
 *                    DIR has the folders upper, work and merged, which are root's of the range
 *   put KEY, get KEY the build cache; get prints "hit VALUE" or "miss"
 *   commit NAME
 *   wait -           prints "waiting" and reads a line */
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/path.h"
#include "confine/ids/id_range.h"
#include "store/build_cache.h"
#include "store/commit.h"
#include "store/image.h"

static LayerStack stack;

static int exec_in_overlay(const char *dir, const char *script, Error *error) {
    IdRange range;
    cleanup_buf Buf options = {0};
    TRY(id_range_find(&range, error));
    TRY(id_range_enter(&range, error));
    buf_add_text(&options, "userxattr,upperdir=upper,workdir=work,lowerdir=");
    for (size_t i = stack.paths.count; i-- > 0;)
        buf_printf(&options, "/proc/self/fd/%d%s", open(stack.paths.items[i], O_PATH | O_CLOEXEC),
                   i ? ":" : "");
    if (chdir(dir) < 0)
        return fail_errno(error, "cannot enter %s", dir);
    TRY(id_range_become_root(&range, error));
    if (mount("overlay", "merged", "overlay", 0, buf_data(&options)) == 0 && chdir("merged") == 0)
        execl("/bin/sh", "sh", "-ec", script, NULL);
    return fail_errno(error, "cannot run in an overlay");
}

static int run(const char *dir, const char *script, Error *error) {
    int status;
    pid_t pid = fork();
    if (pid == 0) {
        exec_in_overlay(dir, script, error);
        fprintf(stderr, "%s\n", error->message);
        _exit(1);
    }
    if (waitpid(pid, &status, 0) < 0 || status != 0)
        return fail(error, EIO, "the script failed");
    cleanup_free char *upper = path_join(dir, "upper");
    return stack_add_upper(&stack, upper, error);
}

static int from(const char *name, Error *error) {
    cleanup(image_close_p) Image *image = NULL;
    TRY(image_open(name, &image, error));
    TRY(image_load_layers(image, error));
    return stack_hold_all(&stack, &image->layers, error);
}

static int get(const char *key, Error *error) {
    cleanup_json json_t *value = NULL;
    stack_clear(&stack);
    int hit = build_cache_get(key, &stack, &value, error);
    TRY(hit);
    return hit ? printf("hit %s\n", json_text_at(value, "User")) : puts("miss");
}

static int obey(char **words, Error *error) {
    cleanup_json json_t *config = json_pack("{ss s[s]}", "User", "app", "Env", "BUILT=1");
    if (streq(words[0], "from"))
        return from(words[1], error);
    if (streq(words[0], "run"))
        return run(words[1], words[2], error);
    if (streq(words[0], "put"))
        return build_cache_put(words[1], &stack, config, error);
    if (streq(words[0], "get"))
        return get(words[1], error);
    if (streq(words[0], "commit"))
        return image_commit(&(Commit){words[1], &stack, config, "build"}, error);
    puts("waiting");
    getchar();
    return 0;
}

int main(int argc, char **argv) {
    Error error;
    int result = 0;
    setlinebuf(stdout);
    for (int i = 1; i + 1 < argc && result >= 0; i += streq(argv[i], "run") ? 3 : 2)
        result = obey(argv + i, &error);
    if (result < 0)
        fprintf(stderr, "%s\n", error.message);
    stack_clear(&stack);
    return result < 0;
}
