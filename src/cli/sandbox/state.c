/* hutch sandbox snapshot, fork, restore, pause and resume. */
#include <stdio.h>

#include "base/text.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/remote.h"

/* Takes `body`, which may be NULL. */
static int post(const CommandLine *line, const char *route, json_t *body, json_t **reply,
                Error *error) {
    cleanup_free char *path = remote_sandbox_path(line->words.items[0], route, "");
    int result = remote_ask(&(RemoteCall){"POST", path, body}, reply, error);
    json_decref(body);
    TRY(result);
    cleanup_free char *reason = text_escape(reply ? json_text_at(*reply, "reason") : "");
    if (reason[0])
        fprintf(stderr, "hutch: the files were saved, but %s\n", reason);
    return 0;
}

static void print_id(const json_t *object) {
    cleanup_free char *id = text_escape(json_text_at(object, "id"));
    puts(id);
}

int sandbox_snapshot_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox snapshot ID [NAME]", "Saves a sandbox's files and Python variables while it "
                                            "goes on, and prints the snapshot's id."};
    cleanup_json json_t *reply = NULL;
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (line.words.count < 1 || line.words.count > 2 || line.rest.count > 0)
        return fail(error, EINVAL, "usage: %s", line.usage);
    TRY(post(&line, "/snapshots", json_pack("{so}", "name", json_from_text(line.words.items[1])),
             &reply, error));
    print_id(reply);
    return 0;
}

int sandbox_fork_main(int argc, char **argv, Error *error) {
    const char *given = "1";
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox fork ID [-n COUNT]", "Makes copies of a sandbox, and prints their ids.",
        (const Flag[]){{"count", 'n', "COUNT", "how many; 1 by default", .string = &given}, {0}}};
    cleanup_json json_t *reply = NULL;
    uint64_t count;
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (!text_to_u64(given, INT32_MAX, &count))
        return fail(error, EINVAL, "-n: expected a number");
    TRY(post(&line, "/fork", json_pack("{si}", "count", (int)count), &reply, error));
    const json_t *children = json_object_get(reply, "sandboxes");
    for (size_t i = 0; i < json_array_size(children); i++)
        print_id(json_array_get(children, i));
    return 0;
}

int sandbox_restore_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear)
        CommandLine line = {"hutch sandbox restore ID SNAPSHOT",
                            "Takes a sandbox back to a snapshot. Its processes end."};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0)
                       : post(&line, "/restore",
                              json_pack("{so}", "snapshot", json_from_text(line.words.items[1])),
                              NULL, error);
}

int sandbox_pause_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear)
        CommandLine line = {"hutch sandbox pause ID", "Stops every process of a sandbox."};
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : post(&line, "/pause", NULL, NULL, error);
}

int sandbox_resume_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear)
        CommandLine line = {"hutch sandbox resume ID", "Lets a paused or saved sandbox go on."};
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : post(&line, "/resume", NULL, NULL, error);
}
