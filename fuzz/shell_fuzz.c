/* Bash command lines, through the parser, the wrappers and the patterns of `--commands safe`. A
 * script passes only if it parses and none of its commands is one that is not listed. */
#include "fuzz.h"
#include "policy/commands.h"
#include "policy/shell/shell.h"

#define POLICY                                                                                     \
    "{\"commands\": [\"safe\", \"env\", \"xargs\", \"find\", \"bash\", \"timeout\", \"nice\"]}"
#define SEARCH "/nonexistent"

static const Policy *restricted(void) {
    static Policy *policy;
    if (!policy) {
        cleanup_json json_t *object = json_loads(POLICY, 0, NULL);
        Error error;
        CHECK(policy_apply_json(policy = policy_new(), object, "/", &error) == 0);
        CHECK(policy_finish(policy, &error) == 0);
    }
    return policy;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup(shell_script_clear) ShellScript script = {0};
    cleanup_free char *refused = NULL;
    Error error = {0};
    const char *source = (const char *)data;
    bool parses = accepted(shell_parse(source, size, &script, &error), &error);
    if (!accepted(commands_check_script(restricted(), source, size, SEARCH, &refused, &error),
                  &error)) {
        CHECK(refused);
        return 0;
    }
    CHECK(parses && script.command_count <= SHELL_COMMANDS_MAX);
    for (size_t i = 0; i < script.command_count; i++) {
        const ShellCommand *command = script.commands[i];
        if (command->word_count == 0)
            continue;
        CHECK(!command->words[0].computed);
        CHECK(!streq(command->words[0].text, "nc") || strv_contains(&script.functions, "nc"));
    }
    return 0;
}
