/* hutch-changes, which `hutch changes` becomes. The engine and `hutch run` start it too. */
#include <signal.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/ordered.h"
#include "changes/summary.h"
#include "cli/changes/offer.h"
#include "cli/changes/print.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "run/session/helper_order.h"

typedef struct Operands {
    CommandLine line;
    char *id;
    ChangeSelection selection;
} Operands;

static void operands_clear(Operands *operands) {
    command_line_clear(&operands->line);
    strv_clear(&operands->selection.paths);
    free(operands->id);
}

/* The start of an id will do, if only one has it. */
static int complete_id(const char *start, char **out, Error *error) {
    cleanup_strv Strv ids = {0};
    TRY(review_ids(&ids, error));
    STRV_FOREACH (id, &ids) {
        if (!start[0] || !text_after(id, start))
            continue;
        if (*out)
            return fail(error, EINVAL, "more than one id starts with %.80s", start);
        *out = xstrdup(id);
    }
    *out = *out ?: xstrdup(start);
    return 0;
}

/* Returns 1 after --help. */
static int parse(Operands *operands, bool takes_paths, int argc, char **argv, Error *error) {
    Strv *words = &operands->line.words;
    int parsed = command_line_parse(&operands->line, argc, argv, error);
    if (parsed != 0)
        return parsed;
    strv_extend(words, &operands->line.rest);
    if (words->count == 0 || (words->count > 1 && !takes_paths))
        return fail(error, EINVAL, "usage: %s; `hutch changes ls` lists the ids",
                    operands->line.usage);
    for (size_t i = 1; i < words->count; i++)
        strv_take(&operands->selection.paths, path_normalize(words->items[i]));
    TRY(complete_id(words->items[0], &operands->id, error));
    operands->selection.id = operands->id;
    return 0;
}

static int print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    return puts("") < 0;
}

static int ls_main(int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch changes ls [--json]",
        "Lists the changes that wait to be applied or discarded, oldest first.",
        (const Flag[]){{"json", 0, NULL, "print a JSON list", .on = &as_json}, {0}}};
    cleanup_json json_t *rows = NULL;
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    TRY(changes_list(&(Reviewer){0}, &rows, error));
    if (as_json)
        return print_json(rows);
    printf("%-20s  %-19s  %7s  %s\n", "ID", "STARTED (UTC)", "FILES", "PROJECT");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *files = json_object_get(row, "files");
        cleanup_free char *count =
            json_is_null(files)
                ? xstrdup(json_is_true(json_object_get(row, "running")) ? "running" : "-")
                : xasprintf("%lld", json_integer_value(files));
        cleanup_free char *id = text_escape(json_text_at(row, "id")),
                          *project = text_escape(json_text_at(row, "project")),
                          *problem = text_escape(json_text_at(row, "error"));
        printf("%-20s  %.19s  %7s  %s%s%s\n", id, json_text_at(row, "started_at"), count, project,
               problem[0] ? ": " : "", problem);
    }
    return 0;
}

static int show_main(int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(operands_clear) Operands operands = {
        {"hutch changes show ID [--json]", "Lists all that was changed.",
         (const Flag[]){{"json", 0, NULL, "print the summary as JSON", .on = &as_json}, {0}}}};
    cleanup_json json_t *summary = NULL;
    int parsed = parse(&operands, false, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    TRY(changes_show(&(Reviewer){0}, operands.id, false, SIZE_MAX, &summary, error));
    if (as_json)
        return print_json(summary);
    summary_print(summary, true, stdout);
    return 0;
}

static int diff_main(int argc, char **argv, Error *error) {
    bool statistics = false;
    cleanup(operands_clear) Operands operands = {
        {"hutch changes diff ID [--stat] [PATH...]",
         "Prints a patch that `git apply` takes. A file that git ignores is in it only if a PATH, "
         "which\n"
         "is relative to the project, holds it.",
         (const Flag[]){{"stat", 0, NULL, "count the changed lines instead", .on = &statistics},
                        {0}}}};
    int parsed = parse(&operands, true, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : print_diff(&operands.selection, statistics, error);
}

static int apply_main(int argc, char **argv, Error *error) {
    cleanup(operands_clear) Operands operands = {
        {"hutch changes apply ID [PATH...] [--force]",
         "Applies all of the changes, or those in each PATH without the commits. If the host has "
         "changed\n"
         "one of the files since the run began, it applies none and exits with 1.",
         (const Flag[]){{"force", 0, NULL, "overwrite what the host has changed",
                         .on = &operands.selection.force},
                        {0}}}};
    int parsed = parse(&operands, true, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : apply_and_tell(&operands.selection, false, error);
}

static int discard_main(int argc, char **argv, Error *error) {
    cleanup(operands_clear)
        Operands operands = {{"hutch changes discard ID", "Deletes the changes."}};
    int parsed = parse(&operands, false, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : changes_discard(&(Reviewer){0}, operands.id, error);
}

int main(int argc, char **argv) {
    static const Subcommand commands[] = {
        {"ls", "list the changes that wait", ls_main},
        {"show", "list what one run changed", show_main},
        {"diff", "print that as a patch", diff_main},
        {"apply", "make the project so", apply_main},
        {"discard", "delete the changes", discard_main},
        {0},
    };
    Error error;
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && streq(argv[1], ORDER_OPTION))
        return changes_for_engine();
    int status = argc == 4 && streq(argv[1], OFFER_OPTION)
                     ? offer_changes(OFFER_FD, argv[2][0], argv[3][0], &error)
                     : subcommand_run("hutch changes", commands, argc, argv, &error);
    return subcommand_exit_status(status, &error);
}
