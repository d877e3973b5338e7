#include "policy/shell/wrappers.h"

#include "policy/shell/patterns.h"

typedef enum Payload {
    PAYLOAD_PROGRAM, /* the remaining words */
    PAYLOAD_BUILTIN, /* the same, run by the shell itself */
    PAYLOAD_JOINED,  /* the remaining words, joined, are source */
    PAYLOAD_FIRST,   /* the first of them is source, if more follow */
    PAYLOAD_NONE,
} Payload;

typedef struct Wrapper {
    const char *name;
    Payload payload;
    const char *letters; /* short options that take a value */
    const char *options; /* long ones, between spaces */
    unsigned operands;   /* words between the options and the command */
    char source_letter;  /* the option whose value is a command line */
    const char *source_option;
} Wrapper;

static const Wrapper WRAPPERS[] = {
    {"builtin", PAYLOAD_BUILTIN, "", ""},
    {"busybox", PAYLOAD_PROGRAM, "", ""},
    {"chrt", PAYLOAD_PROGRAM, "TPD", "sched-runtime sched-period sched-deadline", 1},
    {"command", PAYLOAD_BUILTIN, "", ""},
    {"doas", PAYLOAD_PROGRAM, "uC", ""},
    {"env", PAYLOAD_PROGRAM, "auCS", "argv0 unset chdir split-string", 0, 'S', "split-string"},
    {"eval", PAYLOAD_JOINED, "", ""},
    {"exec", PAYLOAD_PROGRAM, "a", ""},
    {"flock", PAYLOAD_PROGRAM, "wEc", "wait timeout conflict-exit-code command", 1, 'c', "command"},
    {"ionice", PAYLOAD_PROGRAM, "cn", "class classdata"},
    {"nice", PAYLOAD_PROGRAM, "n", "adjustment"},
    {"nohup", PAYLOAD_PROGRAM, "", ""},
    {"setsid", PAYLOAD_PROGRAM, "", ""},
    {"stdbuf", PAYLOAD_PROGRAM, "ioe", "input output error"},
    {"su", PAYLOAD_NONE, "cgGsw", "command group shell", 1, 'c', "command"},
    {"sudo", PAYLOAD_PROGRAM, "CDghpRTUu", "chdir group host prompt chroot user"},
    {"taskset", PAYLOAD_PROGRAM, "", "", 1},
    {"time", PAYLOAD_PROGRAM, "fo", "format output"},
    {"timeout", PAYLOAD_PROGRAM, "sk", "signal kill-after", 1},
    {"trap", PAYLOAD_FIRST, "", ""},
    {"watch", PAYLOAD_JOINED, "nq", "interval equexit"},
    {"xargs", PAYLOAD_PROGRAM, "adEILnPs",
     "arg-file delimiter max-args max-procs max-chars process-slot-var"},
};

typedef struct Option {
    bool takes_value, is_source;
    const char *attached; /* the value, if it is in the same word */
} Option;

/* getopt_long() takes any start of an option's name. */
static Option read_long_option(const Wrapper *wrapper, const char *name) {
    size_t size = strcspn(name, "=");
    cleanup_strv Strv options = {0};
    strv_split(&options, wrapper->options, " ");
    STRV_FOREACH (option, &options)
        if (strncmp(option, name, size) == 0)
            return (Option){true, wrapper->source_option && streq(option, wrapper->source_option),
                            name[size] ? name + size + 1 : NULL};
    return (Option){0};
}

static Option read_option(const Wrapper *wrapper, const char *word) {
    if (word[1] == '-')
        return read_long_option(wrapper, word + 2);
    const char *letter = strpbrk(word + 1, wrapper->letters);
    if (!letter)
        return (Option){0};
    return (Option){true, *letter == wrapper->source_letter, letter[1] ? letter + 1 : NULL};
}

static int report_joined(const char *first, const ShellWord *words, size_t count, bool computed,
                         bool piped, const Wrapped *found) {
    cleanup_buf Buf text = {0};
    buf_add_text(&text, first);
    for (size_t i = 0; i < count; i++) {
        buf_printf(&text, "%s%s", buf_size(&text) > 0 ? " " : "", words[i].text);
        computed |= words[i].computed;
    }
    return found->script(found->arg, &(ShellWord){(char *)buf_data(&text), computed}, piped);
}

static int report_payload(Payload payload, const ShellWord *words, size_t count, bool piped,
                          const Wrapped *found) {
    if (count == 0 || payload == PAYLOAD_NONE)
        return 0;
    if (payload == PAYLOAD_JOINED)
        return report_joined("", words, count, false, piped, found);
    if (payload == PAYLOAD_FIRST)
        return count > 1 && !streq(words[0].text, "-") ? found->script(found->arg, words, piped)
                                                       : 0;
    return found->command(found->arg, words, count, payload == PAYLOAD_BUILTIN, piped);
}

static int unwrap_by_table(const Wrapper *wrapper, const ShellCommand *command,
                           const Wrapped *found) {
    const ShellWord *word = command->words + 1, *end = command->words + command->word_count;
    bool assigns = streq(wrapper->name, "env") || streq(wrapper->name, "sudo");
    size_t operands = wrapper->operands;
    for (bool options = true; word < end; word++) {
        const char *text = word->text;
        if (options && streq(text, "--")) {
            options = false;
        } else if (options && text[0] == '-' && (text[1] || assigns)) {
            /* command -v only says what a name is. */
            if (streq(wrapper->name, "command") && strpbrk(text, "vV"))
                return 0;
            Option option = read_option(wrapper, text);
            if (option.takes_value && !option.attached && ++word == end)
                return 0;
            /* env puts the words that follow after those of -S. */
            if (option.is_source)
                return report_joined(option.attached ? option.attached : word->text, word + 1,
                                     assigns ? (size_t)(end - word) - 1 : 0, word->computed,
                                     command->piped, found);
        } else if (operands > 0) {
            operands--;
        } else if (!assigns || !strchr(text, '=')) {
            break;
        }
    }
    return report_payload(wrapper->payload, word, (size_t)(end - word), command->piped, found);
}

static int unwrap_find(const ShellCommand *command, const Wrapped *found) {
    const ShellWord *words = command->words;
    for (size_t i = 1; i < command->word_count; i++) {
        const char *text = words[i].text;
        if (!streq(text, "-exec") && !streq(text, "-execdir") && !streq(text, "-ok") &&
            !streq(text, "-okdir"))
            continue;
        size_t start = ++i;
        while (i < command->word_count && !streq(words[i].text, ";") &&
               !(streq(words[i].text, "+") && streq(words[i - 1].text, "{}")))
            i++;
        TRY(report_payload(PAYLOAD_PROGRAM, words + start, i - start, command->piped, found));
    }
    return 0;
}

/* A script in a file or on a pipe cannot be seen from here. */
static int unwrap_shell(const ShellCommand *command, const Wrapped *found) {
    bool has_source = false;
    size_t i = 1;
    for (; i < command->word_count && strspn(command->words[i].text, "-+") > 0; i++) {
        const char *text = command->words[i].text;
        if (streq(text, "--") || streq(text, "-")) {
            i++;
            break;
        }
        if (text[1] == '-') {
            i += streq(text, "--rcfile") || streq(text, "--init-file");
            continue;
        }
        for (const char *letter = text + 1; *letter; letter++) {
            has_source |= *letter == 'c';
            i += *letter == 'o' || *letter == 'O';
        }
    }
    if (has_source && i < command->word_count)
        return found->script(found->arg, &command->words[i], command->piped);
    bool reads_input = i >= command->word_count || streq(command->words[i - 1].text, "-s");
    return reads_input && command->input.text ? found->script(found->arg, &command->input, false)
                                              : 0;
}

int wrapper_unwrap(const char *name, const ShellCommand *command, const Wrapped *found) {
    if (is_shell_name(name))
        return unwrap_shell(command, found);
    if (streq(name, "find"))
        return unwrap_find(command, found);
    for (size_t i = 0; i < COUNT(WRAPPERS); i++)
        if (streq(name, WRAPPERS[i].name))
            return unwrap_by_table(&WRAPPERS[i], command, found);
    return 0;
}
