#include "changes/summary.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/guard.h"

#define VERSION_DIGITS 20
#define SHORT_ID 10

static void add(json_t *summary, const char *key, json_t *value, size_t most) {
    json_t *list = json_object_get(summary, key);
    if (json_array_size(list) < most)
        json_array_append(list, value);
    else
        json_object_set_new(summary, "truncated", json_true());
    json_decref(value);
}

/* Within what is ignored, only the top counts: each package in node_modules has a package.json. */
static bool deserves_a_look(const FileChange *change) {
    const char *within = change->path + change->ignored;
    return change->after.mode && !S_ISDIR(change->after.mode) &&
           (!change->ignored || !within[0] || !strchr(within + 1, '/')) &&
           guard_points_out(change->path);
}

static void add_file(json_t *summary, const FileChange *change, bool holds_next, size_t most) {
    mode_t before = change->before.mode, after = change->after.mode;
    /* A folder that comes or goes with its files needs no entry, but a file in its place does. */
    if (holds_next && S_ISDIR(before) != S_ISDIR(after)) {
        before = S_ISDIR(before) ? 0 : before;
        after = S_ISDIR(after) ? 0 : after;
    }
    cleanup_free char *path = xasprintf("%s%s", change->path, S_ISDIR(after ?: before) ? "/" : "");
    if (before || after)
        add(summary,
            !before  ? "added"
            : !after ? "deleted"
                     : "modified",
            json_from_text(path), most);
}

static void count_ignored(json_t *counts, const FileChange *change) {
    bool folder = S_ISDIR(change->after.mode ?: change->before.mode);
    cleanup_free char *top = xasprintf("%.*s%s", (int)change->ignored, change->path,
                                       folder || change->path[change->ignored] ? "/" : "");
    json_object_set_new_nocheck(
        counts, top, json_integer(json_integer_value(json_object_get(counts, top)) + !folder));
}

static void add_files(json_t *summary, const Manifest *manifest, size_t most) {
    cleanup_json json_t *counts = json_object(), *pointed_out = json_object();
    const FileChange *end = manifest->files + manifest->file_count;
    for (const FileChange *at = manifest->files; at < end; at++) {
        if (deserves_a_look(at)) {
            add(summary, "run_by_tools", json_from_text(at->path), most);
            json_object_set_nocheck(pointed_out, at->path, json_true());
        }
        if (at->ignored)
            count_ignored(counts, at);
        else
            add_file(summary, at, at + 1 < end && path_within(at[1].path, at->path), most);
    }
    const char *top;
    json_t *count;
    json_object_foreach (counts, top, count) {
        if (text_ends_with(top, "/") && guard_points_out(top))
            add(summary, "run_by_tools", json_from_text(top), most);
        add(summary, "ignored", json_pack("{so sO}", "path", json_from_text(top), "files", count),
            most);
    }
    STRV_FOREACH (path, &manifest->committed)
        if (!json_object_get(pointed_out, path))
            add(summary, "run_by_tools", json_from_text(path), most);
}

static json_t *value_of_ref(const char *value) {
    return json_from_text(value[0] ? value : NULL);
}

json_t *summary_of(const Review *review, const Manifest *manifest, size_t most) {
    cleanup_buf Buf bytes = {0};
    char digest[SHA256_HEX_SIZE];
    put_manifest(&bytes, manifest);
    for (size_t i = 0; i < manifest->file_count; i++)
        put_string(&bytes, manifest->files[i].digest);
    json_t *summary = json_pack(
        "{ss ss ss# s[] s[] s[] s[] s[] sb s[] s[] sb}", "id", review->set.id, "project",
        review->set.project, "version", sha256_hex(buf_data(&bytes), buf_size(&bytes), digest),
        VERSION_DIGITS, "added", "modified", "deleted", "ignored", "refs", "staged",
        buf_size(&manifest->index) > 0, "run_by_tools", "left_out", "truncated", false);
    add_files(summary, manifest, most);
    for (const RefChange *at = manifest->refs; at < manifest->refs + manifest->ref_count; at++)
        if (!streq(at->before, at->after))
            add(summary, "refs",
                json_pack("{so so so}", "name", json_from_text(at->name), "before",
                          value_of_ref(at->before), "after", value_of_ref(at->after)),
                most);
    STRV_FOREACH (name, &manifest->left_out)
        add(summary, "left_out", json_from_text(name), most);
    return summary;
}

bool summary_is_empty(const json_t *summary) {
    static const char *const lists[] = {"added", "modified", "deleted", "ignored", "refs"};
    size_t count = json_is_true(json_object_get(summary, "staged"));
    for (size_t i = 0; i < COUNT(lists); i++)
        count += json_array_size(json_object_get(summary, lists[i]));
    return count == 0;
}

static char *describe(const json_t *entry) {
    if (json_is_string(entry))
        return xstrdup(json_string_value(entry));
    json_int_t files = json_integer_value(json_object_get(entry, "files"));
    const char *path = json_text_at(entry, "path"), *before = json_text_at(entry, "before"),
               *after = json_text_at(entry, "after");
    if (path[0])
        return text_ends_with(path, "/")
                   ? xasprintf("%s (%lld file%s)", path, files, files == 1 ? "" : "s")
                   : xstrdup(path);
    return xasprintf("%s: %.*s -> %.*s", json_text_at(entry, "name"),
                     strchr(before, '/') ? PATH_MAX : SHORT_ID, before[0] ? before : "new",
                     strchr(after, '/') ? PATH_MAX : SHORT_ID, after[0] ? after : "deleted");
}

void summary_print(const json_t *summary, bool with_files, FILE *out) {
    static const struct {
        const char *key, *label;
        bool in_patch;
    } lists[] = {
        {"added", "added", true},
        {"modified", "modified", true},
        {"deleted", "deleted", true},
        {"ignored", "git ignores"},
        {"refs", "moved"},
        {"left_out", "left out"},
        {"run_by_tools", "tools run this"},
    };
    for (size_t i = 0; i < COUNT(lists); i++) {
        const json_t *list = json_object_get(summary, lists[i].key);
        for (size_t k = 0; k < json_array_size(list) && (with_files || !lists[i].in_patch); k++) {
            cleanup_free char *text = describe(json_array_get(list, k)), *safe = text_escape(text);
            fprintf(out, "  %-15s %s\n", lists[i].label, safe);
        }
    }
    if (json_is_true(json_object_get(summary, "staged")))
        fprintf(out, "  %-15s %s\n", "modified", "git's index");
    if (json_is_true(json_object_get(summary, "truncated")))
        fprintf(out, "  and more, which `hutch changes show %s` lists\n",
                json_text_at(summary, "id"));
}
