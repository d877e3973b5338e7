/* `hutch audit`. Records hold what hostile code wrote, so all that is printed is escaped. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/search.h"
#include "audit/verify.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"

#define DEFAULT_LIMIT "20"
#define LIMIT_MAX 1000000
#define WHAT_SIZE 48
#define ROW_FORMAT "%-12.12s  %-19.19s  %-12s  %-17s  %4s  %s\n"

/* ASCII only: JSON by itself leaves C1 controls and direction overrides as they are. */
static void print_json(const json_t *value, size_t flags) {
    cleanup_buf Buf text = {0};
    json_append(&text, value, flags | JSON_ENSURE_ASCII);
    for (const char *at = buf_data(&text); *at; at++)
        if (*at == '\x7f')
            fputs("\\u007f", stdout);
        else
            putchar(*at);
    putchar('\n');
}

static void warn_of(uint64_t unreadable) {
    if (unreadable > 0)
        fprintf(stderr,
                "hutch: left out %" PRIu64 " unreadable line(s); run `hutch audit verify`\n",
                unreadable);
}

/* ls */

/* The start of the code or command. */
static json_t *describe(const json_t *record) {
    cleanup_buf Buf text = {0};
    const json_t *command = json_object_get(record, "command");
    for (size_t i = 0; i < json_array_size(command); i++)
        if (json_is_string(json_array_get(command, i)))
            buf_printf(&text, "%s%s", i > 0 ? " " : "",
                       json_string_value(json_array_get(command, i)));
    buf_add_text(&text, json_text_at(record, "command"));
    if (buf_size(&text) == 0)
        buf_add_text(&text, json_text_at(record, "language"));
    if (json_text_at(record, "code")[0])
        buf_printf(&text, ": %.*s", WHAT_SIZE, json_text_at(record, "code"));
    if (buf_size(&text) <= WHAT_SIZE)
        return json_from_text(buf_data(&text));
    return json_sprintf("%.*s...", (int)utf8_whole(buf_data(&text), WHAT_SIZE), buf_data(&text));
}

static json_t *make_row(const json_t *start, const json_t *end) {
    static const char *const copied[] = {"who", "sandbox", "status", "exit_code", "duration_ms"};
    const char *type = json_text_at(start, "type");
    json_t *row = json_pack("{ss ss ss so}", "id", json_text_at(start, "id"), "time",
                            json_text_at(start, "time"), "kind",
                            streq(type, "start") ? "run" : type, "what", describe(start));
    for (size_t i = 0; i < COUNT(copied); i++) {
        json_t *value = json_object_get(end, copied[i]) ?: json_object_get(start, copied[i]);
        json_object_set(row, copied[i], value ?: json_null());
    }
    return row;
}

static char *cell(const json_t *row, const char *key, const char *absent) {
    const json_t *value = json_object_get(row, key);
    if (json_is_null(value))
        return xstrdup(absent);
    cleanup_buf Buf text = {0};
    if (json_is_string(value))
        buf_add_text(&text, json_string_value(value));
    else
        json_append(&text, value, 0);
    return text_escape(buf_data(&text));
}

static void print_row(const json_t *row) {
    bool is_run = streq(json_text_at(row, "kind"), "run");
    cleanup_free char *id = cell(row, "id", ""), *time = cell(row, "time", "");
    cleanup_free char *who = cell(row, "who", "-"), *code = cell(row, "exit_code", "-");
    cleanup_free char *status = cell(row, "status", is_run ? "unfinished" : "-");
    cleanup_free char *what = cell(row, is_run ? "what" : "kind", "");
    printf(ROW_FORMAT, id, time, who, status, code, what);
}

static int ls_main(int argc, char **argv, Error *error) {
    bool as_json = false;
    const char *limit = DEFAULT_LIMIT;
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch audit ls [-n N] [--json]",
        .summary = "Lists the latest runs and sandboxes, oldest first.",
        .flags =
            (const Flag[]){
                {"limit", 'n', "N", "how many to list (default " DEFAULT_LIMIT ")",
                 .string = &limit},
                {"json", 0, NULL, "print a JSON object on each line", .on = &as_json},
                {0},
            },
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *rows = json_array();
    uint64_t count, unreadable = 0;
    if (!text_to_u64(limit, LIMIT_MAX, &count) || count == 0)
        return fail(error, EINVAL, "--limit: expected a number between 1 and %d", LIMIT_MAX);
    TRY(audit_list_latest(count, make_row, rows, &unreadable, error));
    warn_of(unreadable);

    if (!as_json)
        printf(ROW_FORMAT, "ID", "TIME (UTC)", "WHO", "STATUS", "EXIT", "WHAT");
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        if (as_json)
            print_json(row, 0);
        else
            print_row(row);
    }
    return 0;
}

/* show */

static void show_record(void *flags, const json_t *record) {
    print_json(record, *(size_t *)flags);
}

static int show_main(int argc, char **argv, Error *error) {
    bool as_lines = false;
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch audit show ID [--json]",
        .summary = "Prints the records of a run, or of a sandbox and all that ran in it. The start "
                   "of an id will do.",
        .flags = (const Flag[]){{"json", 0, NULL, "print each record on one line", .on = &as_lines},
                                {0}},
    };
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    size_t flags = as_lines ? 0 : JSON_INDENT(2);
    uint64_t unreadable = 0;
    TRY(audit_find(line.words.items[0], show_record, &flags, &unreadable, error));
    warn_of(unreadable);
    return 0;
}

/* verify */

static void print_summary(const AuditSummary *summary) {
    printf("ok: %" PRIu64 " record%s\n", summary->records, summary->records == 1 ? "" : "s");
    if (summary->first_seq > 1)
        printf("removed by retention: %" PRIu64 "\n",
               summary->first_seq - 1 - MIN(summary->kept, summary->first_seq - 1));
    if (summary->kept > 0)
        printf("in kept files: %" PRIu64 "\n", summary->kept);
    if (summary->torn > 0)
        printf("torn writes: %" PRIu64 "\n", summary->torn);
    if (summary->records > 0)
        printf("last hash: %s\n", summary->last.hash);
}

static int verify_log_main(int argc, char **argv, Error *error) {
    const char *anchor = NULL;
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch audit verify [--anchor HASH]",
        .summary = "Checks the hash chain across all files. Exits with 1 if it is broken.",
        .flags =
            (const Flag[]){
                {"anchor", 0, "HASH", "a last hash noted earlier, which must still be there",
                 .string = &anchor},
                {0},
            },
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    AuditSummary summary;
    int result = audit_verify(anchor, &summary, error);
    if (result == -EBADMSG) {
        cleanup_free char *why = text_escape(error->message);
        printf("broken: %s\n", why);
        return 1;
    }
    TRY(result);
    print_summary(&summary);
    return 0;
}

int audit_main(int argc, char **argv, Error *error) {
    static const Subcommand subcommands[] = {
        {"ls", "list the latest runs and sandboxes", ls_main},
        {"show", "print the records of one of them", show_main},
        {"verify", "check the hash chain", verify_log_main},
        {0},
    };
    return subcommand_run("hutch audit", subcommands, argc, argv, error);
}
