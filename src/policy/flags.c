/* Policy flags are collected first and applied last, so that they override --policy FILE wherever
 * it stands on the line. Flags are never abbreviated: a later one could change what that meant. */
#include "policy/flags.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/field.h"

#define HELP_COLUMN 28
/* --gpu X is short for --device gpu=X. */
#define GPU_FLAG "gpu"

typedef struct Setting {
    const Field *field;
    const char *text;
} Setting;

typedef struct Parser {
    CommandLine *line;
    int argc, at;
    char **argv;
    const char *policy_file;
    Setting *settings;
    size_t setting_count;
    Strv expanded; /* the values that shorthands stand for */
} Parser;

static void parser_clear(Parser *parser) {
    free(parser->settings);
    strv_clear(&parser->expanded);
}

static void print_flag(char letter, const char *name, const char *value, const char *help) {
    int used = letter ? printf("  -%c", letter) : printf("    ");
    if (name)
        used += printf("%s --%s", letter ? "," : " ", name);
    if (value)
        used += printf(" %s", value);
    if (used >= HELP_COLUMN + 2) {
        putchar('\n');
        used = 0;
    }
    printf("%*s%s\n", HELP_COLUMN + 3 - used, "", help);
}

static bool is_flag(const Flag *flag) {
    return flag && (flag->name || flag->letter);
}

static void print_help(const CommandLine *line) {
    printf("usage: %s\n\n%s\n\nOptions:\n", line->usage, line->summary);
    for (const Flag *flag = line->flags; is_flag(flag); flag++)
        print_flag(flag->letter, flag->name, flag->value, flag->help);
    print_flag('h', "help", NULL, "show this help");
    if (!line->policy)
        return;
    printf("\nPOLICY:\n");
    print_flag(0, "policy", "FILE", "a JSON policy, which flags override or add to");
    FIELD_FOREACH (field) {
        if (!field->flag)
            continue;
        cleanup_free char *name = xasprintf("%s%s", field->value ? "" : "[no-]", field->flag);
        print_flag(0, name, field->value, field->help);
    }
    print_flag(0, GPU_FLAG, "all|N", "GPUs of the one vendor in /etc/cdi, as devices");
}

static int refuse_flag(const CommandLine *line, const char *name, Error *error) {
    cleanup_strv Strv known = {0};
    for (const Flag *flag = line->flags; is_flag(flag); flag++)
        if (flag->name)
            strv_add(&known, flag->name);
    strv_add(&known, "help");
    if (line->policy) {
        strv_add(&known, "policy");
        strv_add(&known, GPU_FLAG);
        FIELD_FOREACH (field) {
            if (field->flag)
                strv_add(&known, field->flag);
            if (field->flag && !field->value)
                strv_addf(&known, "no-%s", field->flag);
        }
    }
    const char *nearest = text_nearest(name, &known);
    if (nearest)
        return fail(error, EINVAL, "unknown flag --%.100s; did you mean --%s?", name, nearest);
    return fail(error, EINVAL, "unknown flag --%.100s; --help lists the flags", name);
}

/* `*value` comes in as what was attached to the flag, if anything. `wanted` is NULL for a switch.
 */
static int take_value(Parser *parser, const char *spelled, const char *wanted, const char **value,
                      Error *error) {
    if (!wanted)
        return *value ? fail(error, EINVAL, "%s takes no value", spelled) : 0;
    if (*value)
        return 0;
    if (parser->at == parser->argc || streq(parser->argv[parser->at], "--"))
        return fail(error, EINVAL, "%s needs a value: %s", spelled, wanted);
    *value = parser->argv[parser->at++];
    return 0;
}

static int take_own_flag(Parser *parser, const Flag *flag, const char *spelled, const char *value,
                         Error *error) {
    TRY(take_value(parser, spelled, flag->value, &value, error));
    if (flag->on)
        *flag->on = true;
    else if (flag->string)
        *flag->string = value;
    else
        strv_add(flag->list, value);
    return 0;
}

static int take_policy_flag(Parser *parser, const char *spelled, const char *value, Error *error) {
    const char *name = spelled + 2, *negated = text_after(name, "no-");
    if (streq(name, "policy")) {
        if (parser->policy_file)
            return fail(error, EINVAL, "--policy can be given only once");
        parser->policy_file = value;
        return take_value(parser, spelled, "FILE", &parser->policy_file, error);
    }
    if (streq(name, GPU_FLAG)) {
        TRY(take_value(parser, spelled, "all|N", &value, error));
        strv_addf(&parser->expanded, "gpu=%s", value);
        value = parser->expanded.items[parser->expanded.count - 1];
        name = "device";
    }
    FIELD_FOREACH (field) {
        bool off = field->flag && !field->value && negated && streq(negated, field->flag);
        if (!off && !(field->flag && streq(name, field->flag)))
            continue;
        TRY(take_value(parser, spelled, field->value, &value, error));
        if (!value)
            value = off ? "false" : "true";
        strv_add(&parser->line->policy_keys, field->key);
        *APPEND(parser->settings, parser->setting_count) = (Setting){field, value};
        return 0;
    }
    return refuse_flag(parser->line, name, error);
}

static int take_long(Parser *parser, const char *word, Error *error) {
    size_t size = strcspn(word, "=");
    cleanup_free char *spelled = xmemdup(word, size);
    const char *value = word[size] ? word + size + 1 : NULL;
    for (const Flag *flag = parser->line->flags; is_flag(flag); flag++)
        if (flag->name && streq(flag->name, spelled + 2))
            return take_own_flag(parser, flag, spelled, value, error);
    if (parser->line->policy)
        return take_policy_flag(parser, spelled, value, error);
    return refuse_flag(parser->line, spelled + 2, error);
}

/* Switches can share a word, as in -it. */
static int take_short(Parser *parser, const char *letters, Error *error) {
    const char spelled[] = {'-', letters[0], '\0'}, *rest = letters[1] ? letters + 1 : NULL;
    for (const Flag *flag = parser->line->flags; is_flag(flag); flag++) {
        if (flag->letter != letters[0])
            continue;
        bool shares = rest && !flag->value && rest[0] != '=';
        TRY(take_own_flag(parser, flag, spelled, shares ? NULL : rest, error));
        return shares ? take_short(parser, rest, error) : 0;
    }
    return fail(error, EINVAL, "unknown flag -%.*s; --help lists the flags",
                (int)MIN(strcspn(letters, "="), 100), letters);
}

static int fill_policy(const Parser *parser, Policy *policy, Error *error) {
    if (parser->policy_file)
        TRY(policy_apply_file(policy, parser->policy_file, error));
    for (size_t i = 0; i < parser->setting_count; i++) {
        const Field *field = parser->settings[i].field;
        if (field->type->from_flag(field, policy, parser->settings[i].text, error) < 0)
            return fail_prefix(error, "--%s", field->flag);
        field_mark_given(field, policy);
    }
    return policy_finish(policy, error);
}

int command_line_parse(CommandLine *line, int argc, char **argv, Error *error) {
    cleanup(parser_clear) Parser parser = {.line = line, .argc = argc, .argv = argv, .at = 1};
    while (parser.at < argc) {
        const char *word = argv[parser.at];
        bool plain = word[0] != '-' || !word[1];
        if (plain && line->words_end_flags)
            break;
        parser.at++;
        if (streq(word, "--"))
            break;
        if (streq(word, "--help") || streq(word, "-h")) {
            print_help(line);
            return 1;
        }
        if (plain)
            strv_add(&line->words, word);
        else
            TRY(word[1] == '-' ? take_long(&parser, word, error)
                               : take_short(&parser, word + 1, error));
    }
    while (parser.at < argc)
        strv_add(&line->rest, argv[parser.at++]);
    line->policy_file = parser.policy_file;
    return line->policy ? fill_policy(&parser, line->policy, error) : 0;
}

void command_line_clear(CommandLine *line) {
    strv_clear(&line->words);
    strv_clear(&line->rest);
    strv_clear(&line->policy_keys);
}
