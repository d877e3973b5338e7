/* `hutch sandbox`, and those of its commands that are one call or two. */
#include <stdio.h>

#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/remote.h"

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
    const char *ttl = NULL, *from = NULL, *on_expiry = NULL;
    bool as_json = false, persists = false;
    cleanup_strv Strv packages = {0};
    const Flag flags[] = {
        {"ttl", 0, "TIME", "end it this long after its last call: 90, 10m, 2h", .string = &ttl},
        {"package", 0, "NAME", "have a package installed; may be repeated", .list = &packages},
        {"from", 0, "SNAPSHOT", "start from a snapshot", .string = &from},
        {"persist", 0, NULL, "save it when the server stops", .on = &persists},
        {"on-expiry", 0, "ACTION", "delete, or pause to save it instead", .string = &on_expiry},
        {"json", 0, NULL, "print all about it, and not only its id", .on = &as_json},
        {0},
    };
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        .usage =
            "hutch sandbox create [POLICY] [--ttl TIME] [--from SNAPSHOT] [--persist] [--json]",
        .summary = "Creates a sandbox and prints its id. POLICY must be within the server's max.",
        .flags = flags,
        .policy = policy,
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *body =
        json_pack("{so so* so* so*}", "packages", json_from_strv(&packages), "snapshot",
                  from ? json_from_text(from) : NULL, "persist", persists ? json_true() : NULL,
                  "on_expiry", on_expiry ? json_from_text(on_expiry) : NULL);
    cleanup_json json_t *created = NULL;
    TRY(remote_add_policy(body, &line, error));
    if (ttl)
        TRY(add_ttl(body, ttl, error));
    TRY(remote_ask(&(RemoteCall){"POST", "/v1/sandboxes", body}, &created, error));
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
    TRY(remote_ask(&(RemoteCall){"GET", "/v1/sandboxes"}, &reply, error));
    const json_t *list = json_object_get(reply, "sandboxes");
    int width = (int)MIN(json_string_length(json_object_get(json_array_get(list, 0), "id")), 80);
    if (!as_json && !quiet)
        printf("%-*s  %-24s  %-24s  %s\n", width, "ID", "CREATED", "EXPIRES", "STATE");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *sandbox = json_array_get(list, i);
        cleanup_free char *id = cell(sandbox, "id"), *created = cell(sandbox, "created_at");
        cleanup_free char *expires = cell(sandbox, "expires_at"), *state = cell(sandbox, "state");
        if (as_json)
            remote_print(sandbox);
        else if (quiet)
            puts(id);
        else
            printf("%s  %s  %-24s  %s\n", id, created, expires, state);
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
        if (remote_ask(&(RemoteCall){"DELETE", path}, NULL, error) < 0)
            status = subcommand_exit_status(-1, error);
    }
    return status;
}

static int allow_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox allow ID HOST[:PORT]",
        "Lets a running sandbox reach a further host, within the server's max."};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_free char *path = remote_sandbox_path(line.words.items[0], "", "");
    cleanup_json json_t *sandbox = NULL;
    TRY(remote_ask(&(RemoteCall){"GET", path}, &sandbox, error));
    json_t *rules =
        json_object_get(json_object_get(json_object_get(sandbox, "policy"), "network"), "allow");
    json_array_append_new(rules, json_from_text(line.words.items[1]));
    cleanup_json json_t *body = json_pack("{s{s{sO?}}}", "policy", "network", "allow", rules);
    return remote_ask(&(RemoteCall){"PATCH", path, body}, NULL, error);
}

static int print_piece(void *arg, const void *data, size_t size, Error *error) {
    if (!isatty(STDOUT_FILENO))
        return fwrite(data, 1, size, stdout) == size ? 0
                                                     : fail_errno(error, "cannot write the output");
    for (const char *at = data, *end = at + size; at < end; at++)
        putchar(*at == '\n' || *at == '\t' || (*at >= ' ' && *at <= '~') ? *at : '?');
    return 0;
}

static int patch_main(int argc, char **argv, Error *error) {
    bool applies = false, as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox changes ID [--json] [--apply]",
        "Prints what a sandbox has changed in its project so far, as a patch. On the server's own\n"
        "machine, `hutch changes` takes the sandbox's id too.",
        (const Flag[]){{"json", 0, NULL, "print the summary instead", .on = &as_json},
                       {"apply", 0, NULL, "apply them, and print the summary", .on = &applies},
                       {0}}};
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_free char *path =
        remote_sandbox_path(line.words.items[0], applies ? "/changes/apply" : "/changes", "");
    cleanup_json json_t *summary = NULL;
    if (!applies && !as_json)
        return remote_ask(&(RemoteCall){"GET", path, .accept = "text/x-diff", .data = print_piece},
                          NULL, error);
    TRY(remote_ask(&(RemoteCall){applies ? "POST" : "GET", path}, &summary, error));
    remote_print(summary);
    return 0;
}

int sandbox_main(int argc, char **argv, Error *error) {
    static const Subcommand commands[] = {
        {"create", "create a long-lived sandbox on the server at HUTCH_URL", create_main},
        {"ls", "list sandboxes", ls_main},
        {"exec", "run code or a command in one", sandbox_exec_main},
        {"cp", "copy files into or out of one", sandbox_cp_main},
        {"ps", "list its background processes", sandbox_ps_main},
        {"logs", "print the output of one", sandbox_logs_main},
        {"attach", "join this terminal to one", sandbox_attach_main},
        {"kill", "end or signal one", sandbox_kill_main},
        {"forward", "reach a port inside", sandbox_forward_main},
        {"allow", "let it reach a further host", allow_main},
        {"changes", "show what it has changed in its project", patch_main},
        {"snapshot", "save its files and variables", sandbox_snapshot_main},
        {"fork", "make copies of it", sandbox_fork_main},
        {"restore", "take it back to a snapshot", sandbox_restore_main},
        {"pause", "stop its processes", sandbox_pause_main},
        {"resume", "let it go on", sandbox_resume_main},
        {"rm", "delete sandboxes", rm_main},
        {0},
    };
    return subcommand_run("hutch sandbox", commands, argc, argv, error);
}
