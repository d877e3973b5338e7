#include "changes/objects.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "changes/guard.h"

#define SUBMODULE_MODE "160000 "

#define EACH_STAGED(line, manifest)                                                                \
    for (const char *line = buf_data(&(manifest)->index); /* NOLINT(bugprone-macro-parentheses) */ \
         (line) < buf_data(&(manifest)->index) + buf_size(&(manifest)->index);                     \
         (line) += strlen(line) + 1)

size_t id_length(const char *text) {
    size_t size = strspn(text, "0123456789abcdef");
    return size == 40 || size == 64 ? size : 0;
}

bool is_id(const char *text) {
    return id_length(text) > 0 && !text[id_length(text)];
}

/* For git rev-list. Returns whether any ref has a new value. */
static bool list_revisions(const Manifest *manifest, json_t *host, Buf *out) {
    const char *name;
    json_t *value;
    for (const RefChange *at = manifest->refs; at < manifest->refs + manifest->ref_count; at++)
        if (is_id(at->after) && !streq(at->before, at->after))
            buf_printf(out, "%s%s\n", at->after, streq(at->name, "HEAD") ? "^{commit}" : "");
    bool any = buf_size(out) > 0;
    json_object_foreach (host, name, value)
        if (is_id(json_string_value(value)))
            buf_printf(out, "^%s\n", json_string_value(value));
    return any;
}

int objects_list_paths(Review *review, GitPlace place, const Manifest *manifest, json_t *host,
                       Strv *out, Error *error) {
    cleanup_buf Buf revisions = {0}, commits = {0};
    if (!list_revisions(manifest, host, &revisions))
        return 0;
    TRY(git_talk(review, place, GIT_ARGS("rev-list", "--ignore-missing", "--stdin"), &revisions,
                 &commits, error));
    /* Of a merge, only what none of its parents has. */
    return git_list(review, place,
                    GIT_ARGS("diff-tree", "--stdin", "-r", "-c", "--root", "--no-commit-id",
                             "--no-renames", "--name-only", "-z"),
                    &commits, '\0', out, error);
}

static bool judge_path(const Strv *settings, const char *path, json_t *seen, Strv *pointed_out) {
    if (json_object_get(seen, path))
        return false;
    json_object_set_nocheck(seen, path, json_true());
    if (guard_points_out(path))
        strv_add(pointed_out, path);
    return guard_covers(settings, path);
}

const char *objects_judge(const Manifest *manifest, const Strv *settings, const Strv *paths,
                          Strv *pointed_out) {
    cleanup_json json_t *seen = json_object();
    STRV_FOREACH (path, paths)
        if (judge_path(settings, path, seen, pointed_out))
            return path;
    EACH_STAGED(line, manifest) {
        const char *path = strchr(line, '\t') + 1;
        if (judge_path(settings, path, seen, pointed_out))
            return path;
    }
    return NULL;
}

static int transfer(Review *review, const Buf *revisions, Error *error) {
    cleanup_buf Buf objects = {0};
    TRY(git_talk(review, IN_VIEW_AT_LENGTH,
                 GIT_ARGS("rev-list", "--objects", "--ignore-missing", "--stdin"), revisions,
                 &objects, error));
    cleanup_close int list = memory_file("objects", buf_data(&objects), buf_size(&objects), error);
    TRY(list);
    cleanup_close int pack =
        git_run(review, IN_VIEW_AT_LENGTH, GIT_ARGS("pack-objects", "-q", "--stdout"), list, error);
    TRY(pack);
    if (!git_has_repository(review))
        TRY(git_talk(review, IN_PROJECT, GIT_ARGS("init", "-q"), NULL, NULL, error));
    if (buf_size(&objects) == 0)
        return 0;
    cleanup_close int said =
        git_run(review, IN_PROJECT, GIT_ARGS("index-pack", "--strict", "--stdin"), pack, error);
    return MIN(said, 0);
}

/* The code's settings can make git in the view say anything, so the host's is asked again. */
static int check_paths(Review *review, const Manifest *journal, json_t *host, Error *error) {
    cleanup_strv Strv settings = {0}, paths = {0}, pointed_out = {0};
    cleanup_json json_t *told = json_object();
    TRY(guard_find_settings(review, &settings, error));
    TRY(objects_list_paths(review, IN_PROJECT, journal, host, &paths, error));
    const char *untold = objects_judge(journal, &settings, &paths, &pointed_out);
    STRV_FOREACH (path, &journal->committed)
        json_object_set_nocheck(told, path, json_true());
    STRV_FOREACH (path, &pointed_out)
        untold = untold || json_object_get(told, path) ? untold : path;
    return untold ? fail(error, ECHILD, "they change %.200s, which the review did not show", untold)
                  : 0;
}

static int check_whole(Review *review, const Manifest *journal, const Buf *revisions,
                       Error *error) {
    for (const RefChange *at = journal->refs; at < journal->refs + journal->ref_count; at++)
        if (at->after[0] && !is_id(at->after))
            TRY(git_talk(review, IN_PROJECT, GIT_ARGS("check-ref-format", at->after), NULL, NULL,
                         error));
    return git_talk(review, IN_PROJECT, GIT_ARGS("rev-list", "--objects", "--quiet", "--stdin"),
                    revisions, NULL, error);
}

int objects_fetch(Review *review, const Manifest *journal, json_t *host, Error *error) {
    cleanup_buf Buf revisions = {0};
    list_revisions(journal, host, &revisions);
    EACH_STAGED(line, journal)
    if (!text_after(line, "0 ") && !text_after(line, SUBMODULE_MODE))
        buf_printf(&revisions, "%.*s\n", (int)id_length(line + 7), line + 7);
    int result = transfer(review, &revisions, error)
                     ?: check_whole(review, journal, &revisions, error)
                     ?: check_paths(review, journal, host, error);
    return result == -ECHILD
               ? fail_prefix(error,
                             "the code's commits are refused; the path . applies the files alone")
               : result;
}
