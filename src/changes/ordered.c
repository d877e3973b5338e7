#include "changes/ordered.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/actions.h"
#include "changes/files.h"
#include "changes/summary.h"

#define ORDER_BYTES_MAX (16 * MIB)
#define INLINE_PATCH_MAX (2 * MIB) /* escaped as JSON, it still fits an answer */

static void selection_clear(ChangeSelection *selection) {
    strv_clear(&selection->paths);
}

static int print_patch(const Reviewer *reviewer, const ChangeSelection *selection, PatchForm form,
                       Error *error) {
    struct stat status;
    cleanup_json json_t *summary = NULL;
    cleanup_close int patch = changes_diff(reviewer, selection, form, &summary, error);
    TRY(patch);
    if (fstat(patch, &status) < 0 || copy_bytes(patch, STDOUT_FILENO, (uint64_t)status.st_size) < 0)
        return fail(error, EIO, "cannot write the patch");
    return 0;
}

/* The summary and the patch come from one reading, so that they agree while a sandbox runs. */
static int show_with_patch(const Reviewer *reviewer, const ChangeSelection *selection,
                           json_t **summary, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_close int patch = changes_diff(reviewer, selection, PATCH_TO_APPLY, summary, error);
    if (patch < 0 && patch != -EFBIG)
        return patch;
    bool fits = patch >= 0 && read_all(patch, INLINE_PATCH_MAX, &text) >= 0;
    json_object_set_new(*summary, "diff",
                        fits ? json_from_bytes(buf_data(&text), buf_size(&text)) : json_null());
    if (fits && !utf8_valid(buf_data(&text), buf_size(&text)))
        json_object_set_new(*summary, "diff_base64", json_base64(buf_data(&text), buf_size(&text)));
    return 0;
}

static int carry_out(json_t **answer, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_json json_t *order = NULL;
    if (read_all(STDIN_FILENO, ORDER_BYTES_MAX, &text) < 0)
        return fail(error, EINVAL, "the order is too large");
    TRY(json_parse(buf_data(&text), buf_size(&text), &order, error));
    const char *verb = json_text_at(order, "do");
    const json_t *audit = json_object_get(order, "audit"), *paths = json_object_get(order, "paths");
    bool all = json_is_true(json_object_get(order, "all"));
    Reviewer reviewer = {all ? NULL : json_text_at(order, "who"),
                         json_is_object(audit) ? audit : NULL};
    cleanup(selection_clear) ChangeSelection selection = {
        json_text_at(order, "id"), .version = json_c_string(json_object_get(order, "version")),
        .force = json_is_true(json_object_get(order, "force"))};
    for (size_t i = 0; i < json_array_size(paths); i++)
        strv_take(&selection.paths, path_normalize(json_c_string(json_array_get(paths, i)) ?: ""));
    if (streq(verb, "sweep")) {
        review_sweep();
        return 0;
    }
    if (streq(verb, "list"))
        return changes_list(&reviewer, answer, error);
    if (streq(verb, "diff") || streq(verb, "read"))
        return print_patch(&reviewer, &selection,
                           streq(verb, "diff") ? PATCH_TO_APPLY : PATCH_TO_READ, error);
    if (streq(verb, "review"))
        return show_with_patch(&reviewer, &selection, answer, error);
    if (streq(verb, "apply"))
        return changes_apply(&reviewer, &selection, answer, error);
    if (streq(verb, "discard"))
        return changes_discard(&reviewer, selection.id, error);
    return changes_show(&reviewer, selection.id, streq(verb, "seal"), SUMMARY_PATHS_MAX, answer,
                        error);
}

int changes_for_engine(void) {
    Error error;
    cleanup_json json_t *answer = NULL;
    if (carry_out(&answer, &error) >= 0)
        return answer && json_dumpf(answer, stdout, JSON_COMPACT) < 0 ? EIO : 0;
    fputs(error.message, stderr);
    return error.code;
}
