/* `hutch sandbox`, and its create, ls and rm. */
#include <stdio.h>

#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/remote.h"

static int ask(const RemoteCall *call, json_t **reply, Error *error) {
    cleanup(remote_clear) Remote remote = {0};
    TRY(remote_open(&remote, error));
    TRY(remote_call(&remote, call, reply, error));
    return reply && !*reply ? fail(error, EPROTO, "the server did not answer with JSON") : 0;
}

static char *cell(const json_t *object, const char *key) {
    return text_escape(json_string_value(json_object_get(object, key)) ?: "-");
}

static int add_ttl(json_t *body, const char *text, Error *error) {
    char *unit;
    double amount = strtod(text, &unit);
    double scale = streq(unit, "h") ? 3600 : streq(unit, "m") ? 60 : !*unit || streq(unit, "s");
    if (!(amount * scale > 0) || json_object_set_new(body, "ttl_s", json_real(amount * scale)) < 0)
        return fail(error, EINVAL, "--ttl: expected a time such as 90, 10m or 2h");
    return 0;
}

static int create_main(int argc, char **argv, Error *error) {
    const char *ttl = NULL;
    bool as_json = false;
    cleanup_strv Strv packages = {0};
    const Flag flags[] = {
        {"ttl", 0, "TIME", "end it this long after its last call: 90, 10m, 2h", .string = &ttl},
        {"package", 0, "NAME", "have a package installed; may be repeated", .list = &packages},
        {"json", 0, NULL, "print all about it, and not only its id", .on = &as_json},
        {0},
    };
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch sandbox create [POLICY] [--ttl TIME] [--package NAME] [--json]",
        .summary = "Creates a sandbox and prints its id. POLICY must be within the server's max.",
        .flags = flags,
        .policy = policy,
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *body = json_pack("{so}", "packages", json_from_strv(&packages));
    cleanup_json json_t *created = NULL;
    TRY(remote_add_policy(body, &line, error));
    if (ttl)
        TRY(add_ttl(body, ttl, error));
    TRY(ask(&(RemoteCall){"POST", "/v1/sandboxes", body}, &created, error));
    cleanup_free char *id = cell(created, "id");
    if (as_json)
        remote_print(created);
    else
        puts(id);
    return 0;
}

static int ls_main(int argc, char **argv, Error *error) {
    bool as_json = false, quiet = false;
    const Flag flags[] = {
        {"quiet", 'q', NULL, "print only ids", .on = &quiet},
        {"json", 0, NULL, "print a JSON object on each line", .on = &as_json},
        {0},
    };
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch sandbox ls [-q] [--json]",
        .summary = "Lists this token's sandboxes, oldest first.",
        .flags = flags,
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *reply = NULL;
    TRY(ask(&(RemoteCall){"GET", "/v1/sandboxes"}, &reply, error));
    const json_t *list = json_object_get(reply, "sandboxes");
    int width = (int)MIN(json_string_length(json_object_get(json_array_get(list, 0), "id")), 80);
    if (!as_json && !quiet)
        printf("%-*s  %-24s  %s\n", width, "ID", "CREATED", "EXPIRES");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *sandbox = json_array_get(list, i);
        cleanup_free char *id = cell(sandbox, "id"), *created = cell(sandbox, "created_at");
        cleanup_free char *expires = cell(sandbox, "expires_at");
        if (as_json)
            remote_print(sandbox);
        else if (quiet)
            puts(id);
        else
            printf("%s  %s  %s\n", id, created, expires);
    }
    return 0;
}

static int rm_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch sandbox rm ID...",
        .summary = "Deletes sandboxes, with all that is in them.",
    };
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    strv_extend(&line.words, &line.rest);
    if (line.words.count == 0)
        return fail(error, EINVAL, "usage: %s", line.usage);
    int status = 0;
    STRV_FOREACH (id, &line.words) {
        cleanup_free char *path = remote_sandbox_path(id, "", "");
        if (ask(&(RemoteCall){"DELETE", path}, NULL, error) < 0)
            status = subcommand_exit_status(-1, error);
    }
    return status;
}

int sandbox_main(int argc, char **argv, Error *error) {
    static const Subcommand commands[] = {
        {"create", "create a long-lived sandbox on the server at HUTCH_URL", create_main},
        {"ls", "list sandboxes", ls_main},
        {"exec", "run code or a command in one", sandbox_exec_main},
        {"cp", "copy files into or out of one", sandbox_cp_main},
        {"rm", "delete sandboxes", rm_main},
        {0},
    };
    return subcommand_run("hutch sandbox", commands, argc, argv, error);
}
