#include "cli/changes/offer.h"

#include <termios.h>

#include "base/io.h"
#include "base/text.h"
#include "changes/summary.h"
#include "cli/changes/print.h"

#define SUMMARY_BYTES_MAX (64 * MIB)
#define LINES_SHOWN 20

int apply_and_tell(const ChangeSelection *selection, bool quiet, Error *error) {
    cleanup_json json_t *applied = NULL;
    int result = changes_apply(&(Reviewer){0}, selection, &applied, error);
    cleanup_free char *text =
        text_escape(result < 0 ? error->message : json_text_at(applied, "project"));
    if (result == -EEXIST)
        fprintf(stderr, "hutch: %s\n", text);
    else if (result == 0 && !quiet)
        fprintf(stderr, "hutch: applied to %s\n", text);
    return result == -EEXIST ? 1 : result;
}

/* What tools would run is never cut. */
static void shorten(json_t *summary) {
    const char *key;
    json_t *list;
    json_object_foreach (summary, key, list)
        while (json_array_size(list) > LINES_SHOWN && !streq(key, "run_by_tools")) {
            json_array_remove(list, json_array_size(list) - 1);
            json_object_set_new(summary, "truncated", json_true());
        }
}

/* What was typed for the code, or what it made the terminal answer, must not answer this. */
static int ask(void) {
    char line[64];
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("hutch: [s]how, [a]pply, [k]eep or [d]iscard? ", stderr);
    ssize_t size = read(STDIN_FILENO, line, sizeof line);
    return size <= 0 || line[0] == '\n' ? 'k' : line[0];
}

static int converse(const ChangeSelection *selection, Error *error) {
    bool asks =
        isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    for (int answer; asks && (answer = ask()) != 'k';) {
        if (answer == 'd')
            return changes_discard(&(Reviewer){0}, selection->id, error);
        int result = answer == 's'   ? print_diff(selection, false, error)
                     : answer == 'a' ? apply_and_tell(selection, false, error)
                                     : 0;
        if (result < 0 || (answer == 'a' && result == 0))
            return result;
    }
    fprintf(stderr, "hutch: kept for %d days: hutch changes diff|apply|discard %s\n",
            CHANGES_KEPT_DAYS, selection->id);
    return 0;
}

int offer_changes(int summary_fd, bool applies, bool quiet, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_json json_t *summary = NULL;
    if (read_all(summary_fd, SUMMARY_BYTES_MAX, &text) < 0)
        return fail(error, EINVAL, "the summary of the changes is missing");
    TRY(json_parse(buf_data(&text), buf_size(&text), &summary, error));
    ChangeSelection selection = {json_text_at(summary, "id")};
    bool empty = summary_is_empty(summary);
    cleanup_free char *project = text_escape(json_text_at(summary, "project"));
    if (!quiet && (!empty || json_array_size(json_object_get(summary, "left_out")) > 0)) {
        fprintf(stderr, "hutch: changes to %s\n", project);
        shorten(summary);
        summary_print(summary, true, stderr);
    }
    if (empty)
        return 0;
    return applies ? apply_and_tell(&selection, quiet, error)
           : quiet ? 0
                   : converse(&selection, error);
}
