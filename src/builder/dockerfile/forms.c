#include "builder/dockerfile/forms.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "builder/dockerfile/lines.h"
#include "builder/dockerfile/mount.h"

typedef int OperandReader(Instruction *instruction, char escape, Error *error);

static int read_text(Instruction *instruction, char escape, Error *error) {
    return 0;
}

static int read_words(Instruction *instruction, char escape, Error *error) {
    split_words(instruction->rest, escape, &instruction->words);
    return 0;
}

/* What is not JSON is a command line, as `[ -f x ] && y` is. */
static int read_command(Instruction *instruction, char escape, Error *error) {
    const char *rest = instruction->rest;
    cleanup_json json_t *list = rest[0] == '[' ? json_loads(rest, 0, NULL) : NULL;
    instruction->is_json = list != NULL;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_c_string(json_array_get(list, i));
        if (!word)
            return fail(error, EINVAL, "a JSON list here may hold only strings");
        strv_add(&instruction->words, word);
    }
    return 0;
}

static int read_list(Instruction *instruction, char escape, Error *error) {
    TRY(read_command(instruction, escape, error));
    return instruction->is_json ? 0 : read_words(instruction, escape, error);
}

static int read_shell(Instruction *instruction, char escape, Error *error) {
    TRY(read_command(instruction, escape, error));
    if (instruction->words.count == 0)
        return fail(error, EINVAL, "SHELL takes a JSON list, such as [\"/bin/bash\", \"-c\"]");
    return 0;
}

/* NAME=VALUE any number of times, or one NAME and all the rest as its value. */
static int read_pairs(Instruction *instruction, char escape, Error *error) {
    cleanup_strv Strv words = {0};
    split_words(instruction->rest, escape, &words);
    const char *first = words.items[0];
    if (!strchr(first, '=') && words.count > 1) {
        strv_add(&instruction->words, first);
        strv_add(&instruction->words, skip_blanks(instruction->rest + strlen(first)));
        return 0;
    }
    STRV_FOREACH (word, &words) {
        const char *equals = strchr(word, '=');
        if (!equals || equals == word)
            return fail(error, EINVAL, "expected NAME=VALUE, not \"%.100s\"", word);
        strv_take(&instruction->words, xmemdup(word, (size_t)(equals - word)));
        strv_add(&instruction->words, equals + 1);
    }
    return 0;
}

static int read_from(Instruction *instruction, char escape, Error *error) {
    cleanup_strv Strv words = {0};
    split_words(instruction->rest, escape, &words);
    if (words.count != 1 && (words.count != 3 || strcasecmp(words.items[1], "as") != 0))
        return fail(error, EINVAL, "expected FROM IMAGE, or FROM IMAGE AS NAME");
    strv_add(&instruction->words, words.items[0]);
    if (words.count == 1)
        return 0;
    char *name = words.items[2];
    for (char *at = name; *at; at++) {
        *at = (char)tolower((unsigned char)*at);
        if (!islower((unsigned char)*at) && (at == name || !strchr("0123456789._-", *at)))
            return fail(error, EINVAL,
                        "a stage's name is a letter, then letters, digits and ._-; not \"%.100s\"",
                        name);
    }
    strv_add(&instruction->words, name);
    return 0;
}

/* Leaves `rest` empty for NONE. */
static int read_healthcheck(Instruction *instruction, char escape, Error *error) {
    const char *rest = instruction->rest;
    size_t length = strcspn(rest, BLANKS);
    instruction->rest = skip_blanks(rest + length);
    if (strcasecmp(rest, "NONE") == 0)
        return 0;
    if (length != 3 || strncasecmp(rest, "CMD", 3) != 0 || !instruction->rest[0])
        return fail(error, EINVAL, "expected HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE");
    return read_command(instruction, escape, error);
}

/* In `flags`, a name that takes a value ends with =, and with =* if it may be repeated. */
static const struct {
    const char *name;
    OperandReader *read;
    const char *flags;
} FORMS[KEYWORD_COUNT] = {
    [KEYWORD_ADD] = {"ADD", read_list, "chown= chmod= exclude=* link unpack"},
    [KEYWORD_ARG] = {"ARG", read_words, ""},
    [KEYWORD_CMD] = {"CMD", read_command, ""},
    [KEYWORD_COPY] = {"COPY", read_list, "from= chown= chmod= exclude=* link parents"},
    [KEYWORD_ENTRYPOINT] = {"ENTRYPOINT", read_command, ""},
    [KEYWORD_ENV] = {"ENV", read_pairs, ""},
    [KEYWORD_EXPOSE] = {"EXPOSE", read_words, ""},
    [KEYWORD_FROM] = {"FROM", read_from, "platform="},
    [KEYWORD_HEALTHCHECK] = {"HEALTHCHECK", read_healthcheck,
                             "interval= timeout= start-period= start-interval= retries="},
    [KEYWORD_LABEL] = {"LABEL", read_pairs, ""},
    [KEYWORD_MAINTAINER] = {"MAINTAINER", read_text, ""},
    [KEYWORD_ONBUILD] = {"ONBUILD", read_text, ""},
    [KEYWORD_RUN] = {"RUN", read_command, "mount=* network="},
    [KEYWORD_SHELL] = {"SHELL", read_shell, ""},
    [KEYWORD_STOPSIGNAL] = {"STOPSIGNAL", read_text, ""},
    [KEYWORD_USER] = {"USER", read_text, ""},
    [KEYWORD_VOLUME] = {"VOLUME", read_list, ""},
    [KEYWORD_WORKDIR] = {"WORKDIR", read_text, ""},
};

const char *instruction_flag(const Instruction *instruction, const char *name) {
    return env_get(&instruction->flags, name);
}

static int read_keyword(Instruction *instruction, Error *error) {
    cleanup_strv Strv names = {0};
    cleanup_free char *word = xmemdup(instruction->text, strcspn(instruction->text, BLANKS));
    instruction->rest = skip_blanks(instruction->text + strlen(word));
    for (Keyword keyword = 0; keyword < KEYWORD_COUNT; keyword++) {
        instruction->keyword = keyword;
        if (strcasecmp(word, FORMS[keyword].name) == 0)
            return 0;
        strv_add(&names, FORMS[keyword].name);
    }
    const char *nearest = text_nearest(word, &names);
    if (nearest)
        return fail(error, EINVAL, "unknown instruction \"%.40s\"; did you mean %s?", word,
                    nearest);
    return fail(error, EINVAL, "unknown instruction \"%.40s\"", word);
}

/* What follows `name` in the instruction's entry of FORMS, which the caller frees; or NULL. */
static char *flag_kind(Keyword keyword, const char *name) {
    cleanup_strv Strv known = {0};
    strv_split(&known, FORMS[keyword].flags, " ");
    STRV_FOREACH (entry, &known) {
        const char *kind = text_after(entry, name);
        if (kind && (kind[0] == '=' || !kind[0]))
            return xstrdup(kind);
    }
    return NULL;
}

static int add_flag(Instruction *instruction, char *value, Error *error) {
    const char *name = strsep(&value, "=");
    cleanup_free char *kind = flag_kind(instruction->keyword, name);
    if (!kind)
        return fail(error, EOPNOTSUPP, "%s --%.40s is not supported",
                    FORMS[instruction->keyword].name, name);
    if (kind[0] && !value)
        return fail(error, EINVAL, "--%s needs a value, after =", name);
    if (!kind[0] && value && strcasecmp(value, "true") != 0 && strcasecmp(value, "false") != 0)
        return fail(error, EINVAL, "--%s is true or false, not \"%.40s\"", name, value);
    if (!streq(kind, "=*") && instruction_flag(instruction, name))
        return fail(error, EINVAL, "--%s is given twice", name);
    if (instruction->flags.count == WORDS_MAX)
        return fail(error, E2BIG, "there are more than %d flags", WORDS_MAX);
    const char *state = value && strcasecmp(value, "false") == 0 ? "false" : "true";
    strv_addf(&instruction->flags, "%s=%s", name, kind[0] ? value : state);
    return 0;
}

static int read_flags(Instruction *instruction, Error *error) {
    while (text_after(instruction->rest, "--")) {
        size_t length = word_length(instruction->rest, '\\');
        cleanup_free char *word = xmemdup(instruction->rest + 2, length - 2);
        cleanup_free char *flag = unquote(word);
        instruction->rest = skip_blanks(instruction->rest + length);
        if (!word[0])
            break;
        TRY(add_flag(instruction, flag, error));
    }
    return 0;
}

int instruction_read(Instruction *instruction, char escape, Error *error) {
    TRY(read_keyword(instruction, error));
    TRY(read_flags(instruction, error));
    if (!instruction->rest[0])
        return fail(error, EINVAL, "%s needs an argument", FORMS[instruction->keyword].name);
    TRY(FORMS[instruction->keyword].read(instruction, escape, error));
    if (instruction->words.count > WORDS_MAX)
        return fail(error, E2BIG, "there are more than %d words", WORDS_MAX);
    return 0;
}

int instruction_check_sources(const Instruction *instruction, const Strv *sources, Error *error) {
    STRV_FOREACH (source, sources)
        if (strstr(source, "://") ||
            (instruction->keyword == KEYWORD_ADD && text_after(source, "git@")))
            return fail(error, EOPNOTSUPP,
                        "%s from an address is not supported; download %.200s in a RUN, and "
                        "--allow its host",
                        FORMS[instruction->keyword].name, source);
    return 0;
}

static int check_run(const Instruction *instruction, Error *error) {
    const char *network = instruction_flag(instruction, "network");
    if (network && !streq(network, "none") && !streq(network, "default"))
        return fail(error, EOPNOTSUPP,
                    "RUN --network=%.40s is not supported; the policy decides what a step reaches",
                    network);
    if (instruction->is_json && instruction->words.count == 0)
        return fail(error, EINVAL, "RUN needs a command");
    STRV_FOREACH (flag, &instruction->flags) {
        cleanup(run_mount_clear) RunMount mount = {0};
        const char *options = text_after(flag, "mount=");
        if (options)
            TRY(run_mount_parse(options, &mount, error));
    }
    return 0;
}

int instruction_check(const Instruction *instruction, Error *error) {
    if (instruction->keyword == KEYWORD_RUN)
        return check_run(instruction, error);
    if (instruction->keyword != KEYWORD_COPY && instruction->keyword != KEYWORD_ADD)
        return 0;
    if (instruction->words.count == 0 || instruction->words.count + instruction->heredoc_count < 2)
        return fail(error, EINVAL, "%s needs a source and a destination",
                    FORMS[instruction->keyword].name);
    return instruction_check_sources(instruction, &instruction->words, error);
}
