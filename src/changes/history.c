#include "changes/history.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/git.h"
#include "changes/objects.h"
#include <fnmatch.h>

#define HEAD "HEAD"
#define BRANCHES "refs/heads/"
#define REFS_MAX 100000
#define REASON "hutch changes apply"

static int read_head(Review *review, GitPlace place, json_t *refs, Error *error) {
    cleanup_strv Strv lines = {0};
    int result =
        git_list(review, place, GIT_ARGS("symbolic-ref", "-q", HEAD), NULL, '\n', &lines, error);
    TRY(result == -ECHILD
            ? git_list(review, place, GIT_ARGS("rev-parse", HEAD), NULL, '\n', &lines, error)
            : result);
    const char *value = lines.count == 1 ? lines.items[0] : "";
    if (strlen(value) >= PATH_MAX || (!is_id(value) && !text_after(value, BRANCHES)))
        return fail(error, ECHILD, "HEAD is neither a branch nor a commit");
    return json_object_set_new(refs, HEAD, json_string_nocheck(value));
}

/* Fills an object of name to value. A project without a repository has none. */
static int read_refs(Review *review, GitPlace place, json_t *refs, Error *error) {
    cleanup_strv Strv lines = {0};
    if (place == IN_PROJECT && !git_has_repository(review))
        return 0;
    TRY(git_list(review, place, GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname)"), NULL,
                 '\n', &lines, error));
    STRV_FOREACH (line, &lines) {
        size_t size = id_length(line);
        if (size == 0 || !text_after(line + size, " refs/") || strlen(line) >= PATH_MAX)
            return fail(error, ECHILD, "git listed a ref that is malformed");
        json_object_set_new_nocheck(refs, line + size + 1, json_stringn(line, size));
    }
    return read_head(review, place, refs, error);
}

/* The host's own paths, as `git rev-parse` gives them. Their change times tell what it has moved.
 */
enum { PATH_OF_HEAD, PATH_OF_INDEX, PATH_OF_COMMON, PATH_COUNT };

static uint64_t written_ns(const Review *review, const Strv *paths, size_t which,
                           const char *name) {
    struct stat status;
    if (paths->count != PATH_COUNT)
        return 0;
    cleanup_free char *start = path_join(review->set.project, paths->items[which]);
    cleanup_free char *path = name ? path_join(start, name) : xstrdup(start);
    return stat(path, &status) == 0 ? stamp_of(&status).changed_ns : 0;
}

static bool host_moved(const Review *review, const Strv *paths, const Manifest *known,
                       const char *name, const char *value) {
    for (size_t i = 0; i < known->ref_count; i++)
        if (streq(known->refs[i].name, name) && streq(known->refs[i].after, value))
            return false;
    uint64_t loose = streq(name, HEAD) ? written_ns(review, paths, PATH_OF_HEAD, NULL)
                                       : written_ns(review, paths, PATH_OF_COMMON, name);
    uint64_t packed = value[0] ? written_ns(review, paths, PATH_OF_COMMON, "packed-refs") : 0;
    return (written_ns(review, paths, PATH_OF_COMMON, "reftable/tables.list") ?: loose ?: packed) > review->set.started_ns;
}

/* Other refs could steer git, as refs/replace does, or say what a remote holds. */
static bool comes_out(const char *name) {
    return streq(name, HEAD) || text_after(name, BRANCHES) || text_after(name, "refs/tags/");
}

static int compare_refs(Review *review, const Strv *paths, json_t *host, json_t *view,
                        Error *error) {
    cleanup_manifest Manifest known = {0};
    cleanup_json json_t *all = json_copy(host);
    const char *name;
    json_t *either;
    TRY(manifest_load(review->dir, KNOWN, &known, error));
    json_object_update(all, view);
    json_object_foreach (all, name, either) {
        RefChange change = {(char *)name, (char *)json_text_at(host, name),
                            (char *)json_text_at(view, name)};
        if (streq(change.before, change.after) && !streq(name, HEAD))
            continue;
        if (review->manifest.ref_count == REFS_MAX)
            return fail(error, EFBIG, "over %d refs were changed", REFS_MAX);
        change.changed_on_host = host_moved(review, paths, &known, name, change.before);
        if (comes_out(name))
            manifest_add_ref(&review->manifest, &change);
        else
            manifest_leave_out(&review->manifest, name);
    }
    return 0;
}

/* Fills an object of path to a list of its lines: MODE ID STAGE, a tab, and the path. */
static int read_index(Review *review, GitPlace place, json_t *index, Error *error) {
    cleanup_strv Strv lines = {0};
    if (place == IN_VIEW || git_has_repository(review))
        TRY(git_list(review, place, GIT_ARGS("ls-files", "-s", "-z"), NULL, '\0', &lines, error));
    STRV_FOREACH (line, &lines) {
        const char *path = strchr(line, '\t');
        if (!path++ || !path[0] || fnmatch("1[026]0[067][045][045] * [0-3]\t*", line, 0) != 0 ||
            line + 7 + id_length(line + 7) + 3 != path)
            return fail(error, ECHILD, "git listed a staged file that is malformed");
        if (!json_object_get(index, path))
            json_object_set_new_nocheck(index, path, json_array());
        json_array_append_new(json_object_get(index, path), json_string_nocheck(line));
    }
    return 0;
}

/* With its NUL, as git's -z wants it. "" adds nothing. */
static void add_field(Buf *out, const char *text) {
    buf_add(out, text, text[0] ? strlen(text) + 1 : 0);
}

/* `kept` has the paths that stay as the host has them. */
static void compare_indexes(json_t *host, json_t *view, const json_t *kept, Buf *out) {
    const char *path;
    json_t *lines;
    json_object_foreach (host, path, lines) {
        if (json_equal(lines, json_object_get(view, path)) || json_object_get(kept, path))
            continue;
        const char *first = json_string_value(json_array_get(lines, 0));
        buf_printf(out, "0 %0*d\t", (int)id_length(first + 7), 0);
        add_field(out, path);
    }
    json_object_foreach (view, path, lines) {
        if (json_equal(lines, json_object_get(host, path)) || json_object_get(kept, path))
            continue;
        for (size_t i = 0; i < json_array_size(lines); i++)
            add_field(out, json_string_value(json_array_get(lines, i)));
    }
}

static const char *commit_of_head(const json_t *refs) {
    const char *head = json_text_at(refs, HEAD);
    return is_id(head) ? head : json_text_at(refs, head);
}

/* Merely looking at a repository copies its index. If the host has written its own since, that copy
 * is out of date. It then counts only for the files that the code has changed or committed; and if
 * the code has moved HEAD, also for those of which the host has staged nothing. */
static int find_staged(Review *review, bool copy_is_stale, bool moved_head, const Strv *committed,
                       Error *error) {
    Manifest *manifest = &review->manifest;
    cleanup_json json_t *host = json_object(), *view = json_object(), *kept = json_object();
    cleanup_strv Strv staged = {0};
    TRY(read_index(review, IN_PROJECT, host, error));
    TRY(read_index(review, IN_VIEW, view, error));
    if (copy_is_stale && moved_head) {
        TRY(git_list(review, IN_PROJECT,
                     GIT_ARGS("diff", "--cached", "--name-only", "--no-renames", "-z"), NULL, '\0',
                     &staged, error));
    } else if (copy_is_stale) {
        json_object_update(kept, host);
        json_object_update(kept, view);
    }
    STRV_FOREACH (path, &staged)
        json_object_set_nocheck(kept, path, json_true());
    STRV_FOREACH (path, committed)
        json_object_del(kept, path);
    for (size_t i = 0; i < manifest->file_count; i++)
        json_object_del(kept, manifest->files[i].path);
    compare_indexes(host, view, kept, &manifest->index);
    return 0;
}

static void forget_refs(Manifest *manifest) {
    Manifest refs = {.refs = TAKE(manifest->refs), .ref_count = manifest->ref_count};
    manifest_clear(&refs);
    manifest->ref_count = 0;
    buf_clear(&manifest->index);
    strv_clear(&manifest->committed);
}

int history_find(Review *review, const Strv *settings, Error *error) {
    Manifest *manifest = &review->manifest;
    cleanup_strv Strv paths = {0}, committed = {0};
    cleanup_json json_t *host = json_object(), *view = json_object();
    if (git_has_repository(review))
        TRY(git_list(
            review, IN_PROJECT,
            GIT_ARGS("rev-parse", "--git-path", HEAD, "--git-path", "index", "--git-common-dir"),
            NULL, '\n', &paths, error));
    TRY(read_refs(review, IN_PROJECT, host, error));
    int result = read_refs(review, IN_VIEW, view, error);
    if (result == 0)
        result = compare_refs(review, &paths, host, view, error);
    if (result == 0)
        result = objects_list_paths(review, IN_VIEW, manifest, host, &committed, error);
    if (result == 0)
        result = find_staged(
            review, written_ns(review, &paths, PATH_OF_INDEX, NULL) > review->set.started_ns,
            !streq(commit_of_head(host), commit_of_head(view)), &committed, error);
    /* The code has wrecked its repository. Its files are still worth having. */
    bool wrecked = result == -ECHILD;
    TRY(wrecked ? 0 : result);
    const char *guarded =
        wrecked ? NULL : objects_judge(manifest, settings, &committed, &manifest->committed);
    cleanup_free char *why =
        guarded ? xasprintf("commits and staged files, which change %s", guarded) : NULL;
    if (wrecked || guarded)
        manifest_leave_out(manifest, why ?: ".git");
    if (wrecked || guarded ||
        (manifest->ref_count == 1 && buf_size(&manifest->index) == 0 &&
         streq(manifest->refs[0].before, manifest->refs[0].after)))
        forget_refs(manifest);
    return 0;
}

int history_check(Review *review, Manifest *journal, bool force, Strv *conflicts, Error *error) {
    cleanup_json json_t *host = json_object();
    if (journal->ref_count > 0)
        TRY(read_refs(review, IN_PROJECT, host, error));
    for (RefChange *at = journal->refs; at < journal->refs + journal->ref_count; at++) {
        const char *now = json_text_at(host, at->name);
        if (!force && (at->changed_on_host || !streq(now, at->before)))
            strv_add(conflicts, at->name);
        free(at->before);
        at->before = xstrdup(now);
    }
    return 0;
}

int history_fetch(Review *review, const Manifest *journal, Error *error) {
    cleanup_json json_t *host = json_object();
    if (journal->ref_count == 0)
        return 0;
    TRY(read_refs(review, IN_PROJECT, host, error));
    return objects_fetch(review, journal, host, error);
}

int history_move_refs(Review *review, const Manifest *journal, Error *error) {
    cleanup_buf Buf commands = {0};
    cleanup_json json_t *host = json_object();
    if (journal->ref_count > 0)
        TRY(read_refs(review, IN_PROJECT, host, error));
    for (const RefChange *at = journal->refs; at < journal->refs + journal->ref_count; at++) {
        if (streq(at->name, HEAD) || streq(json_text_at(host, at->name), at->after))
            continue;
        const char *verb = !at->before[0] ? "create" : !at->after[0] ? "delete" : "update";
        buf_printf(&commands, "%s ", verb);
        add_field(&commands, at->name);
        add_field(&commands, at->after);
        add_field(&commands, at->before);
    }
    if (buf_size(&commands) == 0)
        return 0;
    return git_talk(review, IN_PROJECT,
                    GIT_ARGS("update-ref", "-m", REASON, "--no-deref", "-z", "--stdin"), &commands,
                    NULL, error);
}

int history_move_head(Review *review, const Manifest *journal, Error *error) {
    for (const RefChange *at = journal->refs; at < journal->refs + journal->ref_count; at++)
        if (streq(at->name, HEAD) && !streq(at->before, at->after))
            TRY(git_talk(review, IN_PROJECT,
                         is_id(at->after)
                             ? GIT_ARGS("update-ref", "-m", REASON, "--no-deref", HEAD, at->after)
                             : GIT_ARGS("symbolic-ref", "-m", REASON, HEAD, at->after),
                         NULL, NULL, error));
    if (buf_size(&journal->index) == 0)
        return 0;
    return git_talk(review, IN_PROJECT, GIT_ARGS("update-index", "-z", "--index-info"),
                    &journal->index, NULL, error);
}
