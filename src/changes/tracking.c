#include "changes/tracking.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "changes/git.h"

#define EXCLUDE_BYTES_MAX MIB

static json_t *set_of(const Strv *names) {
    json_t *set = json_object();
    STRV_FOREACH (name, names)
        json_object_set_nocheck(set, name, json_true());
    return set;
}

/* The host's own, since the code's would let it hide a file from the diff unseen. */
static void copy_exclude_file(const Review *review) {
    cleanup_buf Buf text = {0};
    cleanup_free char *path = review->set.repository
                                  ? path_join(review->set.repository, "info/exclude")
                                  : path_join(review->set.project, ".git/info/exclude");
    cleanup_close int dir = make_dirs_beneath(review->dir, SCRATCH_GIT "/info", 0700);
    if (read_file(AT_FDCWD, path, EXCLUDE_BYTES_MAX, &text, NULL) == 0)
        write_new_file(dir, "exclude", 0600, buf_data(&text), buf_size(&text), NULL);
}

static bool is_folder(const FileChange *change) {
    return S_ISDIR(change->after.mode ?: change->before.mode);
}

/* The path up to `end`, as git is asked about it. "./" keeps a name from reading as a pattern. */
static char *question(const FileChange *change, const char *end) {
    return xasprintf("./%.*s%s", (int)(end - change->path), change->path,
                     *end || is_folder(change) ? "/" : "");
}

#define EACH_PART(end, path)                                                                       \
    for (const char *end = (path); *(end) && ((end) = strchrnul((end) + 1, '/'));) /* NOLINT */

/* Git also fails to say that it ignores none. After any failure, all are listed. */
static json_t *ask_ignored(Review *review, const char *tree, const Buf *questions) {
    cleanup_strv Strv answers = {0};
    cleanup_free char *path = path_join(review->set.path, tree);
    git_list(review, IN_SCRATCH,
             GIT_ARGS("-C", path, "check-ignore", "--no-index", "--stdin", "-z"), questions, '\0',
             &answers, &(Error){0});
    return set_of(&answers);
}

/* The code's own rules count only for what is wholly new, which the summary then names. */
static void mark_ignored(Review *review) {
    Manifest *manifest = &review->manifest;
    cleanup_json json_t *is_new = json_object();
    cleanup_buf Buf questions = {0};
    bool has_new_rules = false;
    for (FileChange *at = manifest->files; at < manifest->files + manifest->file_count; at++) {
        has_new_rules |= streq(path_basename(at->path), ".gitignore");
        EACH_PART(end, at->path) {
            cleanup_free char *text = question(at, end);
            if (json_object_get(is_new, text))
                continue;
            buf_add(&questions, text, strlen(text) + 1);
            json_object_set_nocheck(is_new, text, json_boolean(!*end && !at->before.mode));
        }
    }
    copy_exclude_file(review);
    cleanup_json json_t *by_host = ask_ignored(review, SCRATCH_HOST_TREE, &questions);
    cleanup_json json_t *by_code =
        has_new_rules ? ask_ignored(review, SCRATCH_TREE, &questions) : json_incref(by_host);
    for (FileChange *at = manifest->files; at < manifest->files + manifest->file_count; at++)
        EACH_PART(end, at->path) {
            cleanup_free char *text = question(at, end);
            if (!at->ignored && json_object_get(by_code, text) &&
                (json_object_get(by_host, text) || json_is_true(json_object_get(is_new, text))))
                at->ignored = (uint32_t)(end - at->path);
        }
}

int tracking_judge(Review *review, Error *error) {
    Manifest *manifest = &review->manifest;
    FileChange *end = manifest->files + manifest->file_count;
    if (manifest->file_count == 0)
        return 0;
    mark_ignored(review);
    /* Reading the index takes time in proportion to the project, so it needs a reason. */
    bool matters = false;
    for (const FileChange *at = manifest->files; at < end; at++)
        matters |= !is_folder(at) && (at->ignored ? at->before.mode != 0 : at->in_changed_folder);
    if (!matters || !git_has_repository(review))
        return 0;
    cleanup_strv Strv names = {0};
    TRY(git_list(review, IN_PROJECT, GIT_ARGS("ls-files", "-z"), NULL, '\0', &names, error));
    cleanup_json json_t *tracked = set_of(&names);
    for (FileChange *at = manifest->files; at < end; at++) {
        if (!json_object_get(tracked, at->path) || is_folder(at))
            continue;
        at->ignored = 0;
        at->changed_on_host |= at->in_changed_folder;
    }
    return 0;
}
