/* `hutch policy`: what a policy comes to, without running anything. */
#include <stdio.h>

#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "policy/flags.h"
#include "policy/mounts.h"

static int print_json(json_t *taken) {
    cleanup_json json_t *value = taken;
    cleanup_buf Buf text = {0};
    json_append(&text, value, JSON_INDENT(2));
    puts(buf_data(&text));
    return 0;
}

static int show_main(int argc, char **argv, Error *error) {
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch policy show [POLICY]",
        .summary = "Prints the effective policy as JSON, which --policy reads back.",
        .policy = policy,
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    for (size_t i = 0; i < policy->mount_count; i++) {
        cleanup_free char *resolved = NULL;
        TRY(mount_check_source(policy->mounts[i].source, policy->mounts[i].writable, &resolved,
                               error));
    }
    return print_json(policy_to_json(policy, POLICY_FULL));
}

static int schema_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch policy schema",
        .summary = "Prints the JSON Schema of a policy file.",
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0) : print_json(policy_schema(false));
}

int policy_main(int argc, char **argv, Error *error) {
    static const Subcommand subcommands[] = {
        {"show", "print the effective policy as JSON", show_main},
        {"check", "say whether a URL could be reached, and why", policy_check_main},
        {"schema", "print the JSON Schema of a policy file", schema_main},
        {0},
    };
    return subcommand_run("hutch policy", subcommands, argc, argv, error);
}
