#include "cli/changes/print.h"

#include "base/text.h"
#include "changes/summary.h"

static const char *colour_of(const char *line, bool *in_header) {
    *in_header = text_after(line, "diff --git ") || (*in_header && line[0] != '@');
    return *in_header       ? "1"
           : line[0] == '@' ? "36"
           : line[0] == '+' ? "32"
           : line[0] == '-' ? "31"
                            : "0";
}

/* A NUL would end the line early, and hide the rest of it. */
static void print_escaped(char *line, size_t size) {
    for (char *at = line, *end = line + size; at < end;) {
        size_t part = strcspn(at, "\t\n");
        char stop = at[part];
        at[part] = '\0';
        cleanup_free char *safe = text_escape(at);
        at += part + 1;
        printf("%s%s", safe, stop == '\t' ? "\t" : !stop && at <= end ? "\\x00" : "");
    }
}

static void print_patch(FILE *patch, bool on_terminal) {
    bool coloured = !(getenv("NO_COLOR") ?: "")[0], in_header = false;
    cleanup_free char *line = NULL;
    size_t room = 0;
    for (ssize_t size; (size = getline(&line, &room, patch)) > 0;) {
        if (!on_terminal) {
            fwrite(line, 1, (size_t)size, stdout);
            continue;
        }
        if (coloured)
            printf("\033[%sm", colour_of(line, &in_header));
        print_escaped(line, (size_t)size);
        puts(coloured ? "\033[0m" : "");
    }
}

int print_diff(const ChangeSelection *selection, bool statistics, Error *error) {
    bool on_terminal = isatty(STDOUT_FILENO);
    cleanup_json json_t *summary = NULL;
    int fd = changes_diff(&(Reviewer){0}, selection,
                          statistics    ? PATCH_STATISTICS
                          : on_terminal ? PATCH_TO_READ
                                        : PATCH_TO_APPLY,
                          &summary, error);
    TRY(fd);
    FILE *patch = fdopen(fd, "r");
    if (!patch)
        abort();
    print_patch(patch, on_terminal);
    fclose(patch);
    fflush(stdout);
    if (selection->paths.count == 0)
        summary_print(summary, false, stderr);
    return 0;
}
