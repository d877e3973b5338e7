/* The fields `commands` and `deny_patterns`. shell/check.c applies them. */
#include "policy/commands.h"

#include "base/path.h"
#include "policy/field.h"
#include "policy/shell/check.h"
#include "policy/shell/patterns.h"

#define ENTRIES_MAX 1024
#define PATTERN_MAX 256

#define SAFE_PRESET "safe"
#define SAFE_COMMANDS                                                                              \
    "ls cat head tail wc grep find sort uniq cut awk jq echo date python node curl"

static const char *const SAFE_PATTERNS[] = {
    "rm -rf",
    "rm -Rf",
    "rm -r --force",
    "rm -R --force",
    "rm --recursive -f",
    "rm --recursive --force",
    "mkfs",
    "mkfs.*",
    "dd if=",
    "chmod 777",
    "chmod 0777",
    "| sh",
    "> /dev/*",
    "eval",
    "export",
    "set",
    "env",
    "printenv",
    "sudo",
    "su",
    "passwd",
};

static int add_entry(Strv *list, const char *entry, Error *error) {
    if (strv_contains(list, entry))
        return 0;
    if (list->count == ENTRIES_MAX)
        return fail(error, EINVAL, "there can be at most %d entries", ENTRIES_MAX);
    strv_add(list, entry);
    return 0;
}

static int add_safe_preset(Policy *policy, Error *error) {
    cleanup_strv Strv names = {0};
    strv_split(&names, SAFE_COMMANDS, " ");
    STRV_FOREACH (name, &names)
        TRY(add_entry(&policy->commands, name, error));
    for (size_t i = 0; i < COUNT(SAFE_PATTERNS); i++)
        TRY(add_entry(&policy->deny_patterns, SAFE_PATTERNS[i], error));
    return 0;
}

static int add_command(Policy *policy, const char *name, Error *error) {
    if (streq(name, SAFE_PRESET))
        return add_safe_preset(policy, error);
    if (strlen(name) >= PATH_MAX || (name[0] != '/' && strpbrk(name, "/ \t\n,")))
        return fail(error, EINVAL, "\"%.100s\" is neither a command's name nor an absolute path",
                    name);
    return add_entry(&policy->commands, name, error);
}

static int add_pattern(Policy *policy, const char *pattern, Error *error) {
    if (strlen(pattern) > PATTERN_MAX)
        return fail(error, EINVAL, "a pattern has at most %d bytes", PATTERN_MAX);
    TRY(pattern_check(pattern, error));
    return add_entry(&policy->deny_patterns, pattern, error);
}

static int add_each(Policy *policy, const json_t *list, int (*add)(Policy *, const char *, Error *),
                    Error *error) {
    /* Repeats count too, since each is compared with all the entries before it. */
    if (json_array_size(list) > ENTRIES_MAX)
        return fail(error, EINVAL, "there can be at most %d entries", ENTRIES_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text;
        if (field_string(json_array_get(list, i), &text, error) < 0 || add(policy, text, error) < 0)
            return fail_prefix(error, "item %zu", i + 1);
    }
    return 0;
}

static int commands_from_json(const Field *field, Policy *policy, const json_t *value,
                              const char *dir, Error *error) {
    const char *preset = json_c_string(value);
    if (!json_is_array(value) && !json_is_null(value) && !(preset && streq(preset, SAFE_PRESET)))
        return field_wrong_type(value, "a list, \"" SAFE_PRESET "\" or null", error);
    strv_clear(&policy->commands);
    policy->restrict_commands = !json_is_null(value);
    return preset ? add_safe_preset(policy, error) : add_each(policy, value, add_command, error);
}

static int commands_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    cleanup_strv Strv names = {0};
    strv_split(&names, text, ", ");
    policy->restrict_commands = true;
    STRV_FOREACH (name, &names)
        TRY(add_command(policy, name, error));
    return 0;
}

static json_t *commands_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return policy->restrict_commands ? json_from_strv(&policy->commands) : json_null();
}

static json_t *list_schema(const Field *field) {
    return json_pack("{ss si s{ss}}", "type", "array", "maxItems", ENTRIES_MAX, "items", "type",
                     "string");
}

static json_t *commands_schema(const Field *field) {
    return json_pack("{s[o {s[sn]}]}", "anyOf", list_schema(field), "enum", SAFE_PRESET);
}

/* Judged by the server's `policy`: no `max` lets a request widen this. */
static int commands_narrow(const Field *field, Policy *asked, const Ceiling *ceiling,
                           Error *error) {
    if (!ceiling->policy->restrict_commands)
        return 0;
    if (!asked->restrict_commands)
        return fail_as(
            error, ERROR_DENIED,
            "commands cannot be lifted by a request; the server's policy.commands sets it");
    STRV_FOREACH (name, &asked->commands)
        if (!strv_contains(&ceiling->policy->commands, name))
            return fail_as(
                error, ERROR_DENIED,
                "commands cannot add \"%.100s\"; the server's policy.commands would allow it",
                name);
    return 0;
}

const FieldType COMMANDS_TYPE = {commands_from_json,       commands_from_flag, commands_to_json,
                                 commands_schema,          field_copy_strv,    field_clear_strv,
                                 .narrow = commands_narrow};

/* Patterns are only ever added, so a request cannot shed the server's. */
static int patterns_from_json(const Field *field, Policy *policy, const json_t *value,
                              const char *dir, Error *error) {
    if (!json_is_array(value))
        return field_wrong_type(value, "a list", error);
    return add_each(policy, value, add_pattern, error);
}

static int patterns_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return add_pattern(policy, text, error);
}

static json_t *patterns_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_strv(&policy->deny_patterns);
}

const FieldType DENY_PATTERNS_TYPE = {
    patterns_from_json, patterns_from_flag, patterns_to_json,         list_schema,
    field_copy_strv,    field_clear_strv,   .narrow = field_any_value};

bool commands_are_checked(const Policy *policy) {
    return policy->restrict_commands || policy->deny_patterns.count > 0;
}

static CommandRules rules_of(const Policy *policy) {
    return (CommandRules){policy->restrict_commands, &policy->commands, &policy->deny_patterns,
                          policy->cwd};
}

int commands_check_argv(const Policy *policy, const Strv *argv, const char *search, char **target,
                        Error *error) {
    CommandRules rules = rules_of(policy);
    return commands_are_checked(policy) ? shell_check_argv(&rules, argv, search, target, error) : 0;
}

int commands_check_script(const Policy *policy, const char *script, size_t size, const char *search,
                          char **target, Error *error) {
    CommandRules rules = rules_of(policy);
    return commands_are_checked(policy)
               ? shell_check_script(&rules, script, size, search, target, error)
               : 0;
}
