/* hutch-snapshot, which `hutch snapshot` becomes. The engine starts it too. */
#include <signal.h>
#include <stdio.h>

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/common/subcommand.h"
#include "run/session/helper_order.h"
#include "run/session/tree_pipe.h"
#include "snapshots/catalog.h"
#include "snapshots/exchange.h"
#include "snapshots/ordered.h"

#define OWNER_SIZE_MAX 64

static int record(const char *type, const char *id, const char *owner, Error *error) {
    Audit *audit;
    cleanup_json json_t *fields = json_pack("{ss ss}", "who", "cli", "owner", owner);
    TRY(audit_open(NULL, &audit, error));
    int result = audit_append(audit, type, id, fields, error);
    audit_close(audit);
    return result;
}

static int ls_main(int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch snapshot ls [--json]", "Lists the snapshots on this machine, oldest first.",
        (const Flag[]){{"json", 0, NULL, "print a JSON list", .on = &as_json}, {0}}};
    cleanup_json json_t *rows = NULL;
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    TRY(catalog_sweep(error));
    TRY(catalog_list(NULL, &rows, error));
    if (as_json)
        return json_dumpf(rows, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) < 0 || puts("") < 0;
    printf("%-20s  %-19s  %8s  %-10s  %s\n", "ID", "CREATED (UTC)", "MB", "OWNER", "NAME");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        printf("%-20s  %.19s  %8.1f  %-10s  %s\n", json_text_at(row, "id"),
               json_text_at(row, "created_at"),
               (double)json_integer_value(json_object_get(row, "size")) / MIB,
               json_text_at(row, "owner"), json_text_at(row, "name"));
    }
    return 0;
}

static int rm_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch snapshot rm NAME", "Removes a snapshot. Sandboxes that were started from it go on."};
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    TRY(snapshot_open(NULL, line.words.items[0], &snapshot, error));
    TRY(record("snapshot_removed", snapshot->id, json_text_at(snapshot->record, "who"), error));
    if (!snapshot_unlink(snapshot))
        return fail_errno(error, "cannot remove the snapshot");
    snapshot_unref(TAKE(snapshot));
    return catalog_sweep(error);
}

static int export_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear)
        CommandLine line = {"hutch snapshot export NAME FILE",
                            "Writes a snapshot to a new FILE, or with - to standard output."};
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    const char *path = line.words.items[1];
    bool piped = streq(path, "-");
    TRY(snapshot_open(NULL, line.words.items[0], &snapshot, error));
    if (piped && isatty(STDOUT_FILENO))
        return fail(error, EINVAL, "a snapshot is not for a terminal; give a FILE");
    TRY(record("snapshot_exported", snapshot->id, json_text_at(snapshot->record, "who"), error));
    cleanup_close int file =
        piped ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(error, "cannot create %s", path);
    int result = exchange_export(snapshot, file, error);
    if (result < 0 && !piped)
        unlink(path);
    return result;
}

static int import_main(int argc, char **argv, Error *error) {
    const char *owner = DEFAULT_OWNER;
    cleanup(command_line_clear) CommandLine line = {
        "hutch snapshot import FILE [NAME] [--owner TOKEN]",
        "Stores an exported snapshot, from FILE or with - from standard input, and prints its id.",
        (const Flag[]){{"owner", 0, "TOKEN", "the name of the server's token that may use it",
                        .string = &owner},
                       {0}}};
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (line.words.count < 1 || line.words.count > 2 || line.rest.count > 0)
        return fail(error, EINVAL, "usage: %s", line.usage);
    cleanup_free char *safe = text_escape(owner);
    if (!owner[0] || strlen(owner) > OWNER_SIZE_MAX || strpbrk(owner, "/=") || !streq(safe, owner))
        return fail(error, EINVAL, "--owner: that is no token's name");
    const char *path = line.words.items[0];
    cleanup_close int file =
        streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail_errno(error, "cannot read %s", path);
    int result = exchange_import(file, owner, line.words.items[1], &snapshot, error);
    if (result == 0 && (result = record("snapshot_imported", snapshot->id, owner, error)) < 0)
        snapshot_unlink(snapshot);
    catalog_sweep(&(Error){0});
    return result < 0 ? fail_prefix(error, "cannot import %s", path) : puts(snapshot->id) < 0;
}

int main(int argc, char **argv) {
    static const Subcommand commands[] = {
        {"ls", "list the snapshots on this machine", ls_main},
        {"rm", "remove one", rm_main},
        {"export", "write one to a file", export_main},
        {"import", "store one from a file", import_main},
        {0},
    };
    Error error;
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && (streq(argv[1], ORDER_OPTION) || streq(argv[1], PIPED_ORDER_OPTION)))
        return snapshots_for_engine(streq(argv[1], PIPED_ORDER_OPTION));
    return subcommand_exit_status(subcommand_run("hutch snapshot", commands, argc, argv, &error),
                                  &error);
}
