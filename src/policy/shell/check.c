/* Every simple command that the parser finds, and every one that those would run in turn, must pass
 * the patterns and then the list. What cannot be known before the run is refused. */
#include "policy/shell/check.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/path.h"
#include "policy/shell/patterns.h"
#include "policy/shell/wrappers.h"

#define WRAPPERS_MAX 16
/* The code, the patterns and PATH each have a bound, but the work is their product. This is a few
 * seconds of it, and enough to try the most patterns on the names of the most commands. */
#define BUDGET 1000000000
/* Of each byte of PATH, whenever a name is looked for along it. */
#define SEARCH_COST 100

/* They only steer the shell, or run something that is checked in its own right. */
#define IMPLIED_BUILTINS                                                                           \
    ": [ break builtin cd command continue declare eval exec exit export false getopts let local " \
    "popd pushd read readonly return set shift shopt test trap true typeset umask unset wait"

typedef struct Checker {
    const CommandRules *rules;
    const char *search;
    Strv *patterns; /* the words of each */
    size_t pattern_count;
    Strv programs, builtins, functions;
    unsigned depth;
    size_t checked;
    CheckBudget budget;
    char **target;
    Error *error;
} Checker;

static void checker_clear(Checker *checker) {
    for (size_t i = 0; i < checker->pattern_count; i++)
        strv_clear(&checker->patterns[i]);
    free(checker->patterns);
    strv_clear(&checker->programs);
    strv_clear(&checker->builtins);
    strv_clear(&checker->functions);
}

static char *resolve_name(const char *name, const char *search) {
    cleanup_free char *path = name[0] == '/' ? xstrdup(name) : find_program(name, search);
    return path ? realpath(path, NULL) : NULL;
}

static void add_program(Strv *programs, const char *name, const char *search) {
    cleanup_free char *program = resolve_name(name, search);
    if (program && !strv_contains(programs, program))
        strv_take(programs, TAKE(program));
}

void shell_check_resolve(const Strv *allowed, const char *search, Strv *programs) {
    STRV_FOREACH (entry, allowed) {
        add_program(programs, entry, search);
        /* In a sandbox `python` is python3, even where the host has no such name. */
        if (streq(entry, "python"))
            add_program(programs, "python3", search);
    }
}

/* The program that a command's first word means, or NULL. Only the folders of PATH and the system's
 * are the same on the host as in the sandbox, so no other path is looked at. */
static char *resolve_command(const Checker *checker, const char *word) {
    if (!strchr(word, '/'))
        return resolve_name(word, checker->search);
    cleanup_free char *path = path_normalize(word), *dir = path_dirname(path);
    cleanup_strv Strv dirs = {0};
    strv_split(&dirs, checker->search, ":");
    bool shared = path[0] == '/' && (path_within(path, "/usr") || strv_contains(&dirs, dir));
    return shared ? realpath(path, NULL) : NULL;
}

static char *in_sandbox(const Checker *checker, const char *path) {
    cleanup_free char *joined = path_join(checker->rules->cwd, path);
    return path_normalize(joined);
}

printf_like(3, 4) static int refuse(const Checker *checker, const char *target, const char *format,
                                    ...) {
    va_list args;
    va_start(args, format);
    cleanup_free char *sentence = xvasprintf(format, args);
    va_end(args);
    *checker->target = xasprintf("%.200s", target);
    return fail_as(checker->error, ERROR_DENIED, "%s", sentence);
}

static int refuse_by_pattern(const Checker *checker, size_t index) {
    const char *pattern = checker->rules->deny_patterns->items[index];
    return refuse(checker, pattern,
                  "The command matches the denied pattern `%s`. Do without it, or change "
                  "deny_patterns (--commands safe adds some).",
                  pattern);
}

static int refuse_unlisted(const Checker *checker, const char *name) {
    cleanup_free char *allowed = strv_join(checker->rules->allowed, ", ");
    return refuse(
        checker, name,
        "`%.100s` is not an allowed command. Add it to --commands, or use those allowed: %.500s.",
        name, allowed[0] ? allowed : "none");
}

static int refuse_computed(const Checker *checker, const char *text) {
    return refuse(checker, text,
                  "`%.100s` is only known once it runs, so the command policy cannot check it. "
                  "Write the command out.",
                  text);
}

static int check_budget(const Checker *checker) {
    if (!checker->budget.exceeded)
        return 0;
    return refuse(checker, "command line",
                  "The command line is too costly to check against the command policy. Shorten "
                  "it or PATH, or use fewer deny_patterns.");
}

static int pay_for_searches(Checker *checker, size_t count) {
    check_budget_spend(&checker->budget,
                       (uint64_t)count * SEARCH_COST * strlen(checker->search ?: ""));
    return check_budget(checker);
}

static bool matches(Checker *checker, size_t index, const char *name, const ShellCommand *command) {
    return pattern_matches_command(&checker->patterns[index], name, command->words,
                                   command->word_count, command->piped, &checker->budget);
}

static bool is_listed(const Checker *checker, const char *word, const char *program,
                      bool in_shell) {
    const Strv *entries = checker->rules->allowed;
    if (program && strv_contains(&checker->programs, program))
        return true;
    if (strchr(word, '/')) {
        cleanup_free char *path = in_sandbox(checker, word);
        return strv_contains(entries, path);
    }
    /* A function's definition may never be reached, so it cannot excuse a program of its name. */
    return strv_contains(entries, word) ||
           (in_shell && (strv_contains(&checker->builtins, word) ||
                         (!program && strv_contains(&checker->functions, word))));
}

static int check_source(void *arg, const ShellWord *source, bool piped);
static int check_words(void *arg, const ShellWord *words, size_t count, bool in_shell, bool piped);

static int check_command(Checker *checker, const ShellCommand *command, bool in_shell) {
    const char *word = command->words[0].text;
    if (command->words[0].computed || streq(word, "{}"))
        return refuse_computed(checker, word);
    if (checker->depth == WRAPPERS_MAX || ++checker->checked > SHELL_COMMANDS_MAX)
        return refuse(checker, word,
                      "The command policy checks at most %d commands, %d wrappers deep.",
                      SHELL_COMMANDS_MAX, WRAPPERS_MAX);

    TRY(pay_for_searches(checker, 1));
    cleanup_free char *program = resolve_command(checker, word);
    const char *name = path_basename(word), *real_name = program ? path_basename(program) : name;
    for (size_t i = 0; i < checker->pattern_count; i++) {
        if (matches(checker, i, name, command) ||
            (!streq(name, real_name) && matches(checker, i, real_name, command)))
            return refuse_by_pattern(checker, i);
        TRY(check_budget(checker));
    }
    if (checker->rules->restricted && !is_listed(checker, word, program, in_shell))
        return refuse_unlisted(checker, word);

    checker->depth++;
    TRY(wrapper_unwrap(is_shell_name(real_name) ? real_name : name, command,
                       &(Wrapped){check_words, check_source, checker}));
    checker->depth--;
    return 0;
}

static int check_words(void *arg, const ShellWord *words, size_t count, bool in_shell, bool piped) {
    return check_command(arg, &(ShellCommand){(ShellWord *)words, count, .piped = piped}, in_shell);
}

static int check_writes(Checker *checker, const ShellCommand *command) {
    STRV_FOREACH (written, &command->written) {
        cleanup_free char *path = in_sandbox(checker, written);
        for (size_t i = 0; i < checker->pattern_count; i++)
            if (pattern_matches_write(&checker->patterns[i], path, &checker->budget))
                return refuse_by_pattern(checker, i);
        TRY(check_budget(checker));
    }
    return 0;
}

static int check_text(Checker *checker, const char *text, size_t size, bool piped) {
    cleanup(shell_script_clear) ShellScript script = {0};
    Error why;
    if (shell_parse(text, size, &script, &why) < 0)
        return refuse(checker, "command line",
                      "The command policy cannot read the command line (%s). Write it more simply.",
                      why.message);
    strv_extend(&checker->functions, &script.functions);
    for (size_t i = 0; i < script.command_count; i++) {
        ShellCommand *command = script.commands[i];
        command->piped |= piped;
        TRY(check_writes(checker, command));
        if (command->word_count > 0)
            TRY(check_command(checker, command, true));
    }
    return 0;
}

static int check_source(void *arg, const ShellWord *source, bool piped) {
    if (source->computed)
        return refuse_computed(arg, source->text);
    return check_text(arg, source->text, strlen(source->text), piped);
}

static int checker_prepare(Checker *checker) {
    const CommandRules *rules = checker->rules;
    checker->budget.left = BUDGET;
    TRY(pay_for_searches(checker, rules->allowed->count));
    STRV_FOREACH (pattern, rules->deny_patterns)
        strv_split(APPEND(checker->patterns, checker->pattern_count), pattern, " \t");
    strv_split(&checker->builtins, IMPLIED_BUILTINS, " ");
    shell_check_resolve(rules->allowed, checker->search, &checker->programs);
    return 0;
}

int shell_check_argv(const CommandRules *rules, const Strv *argv, const char *search, char **target,
                     Error *error) {
    cleanup(checker_clear) Checker checker = {rules, search, .target = target, .error = error};
    if (argv->count == 0)
        return 0;
    TRY(checker_prepare(&checker));
    cleanup_free ShellWord *words = xcalloc(argv->count, sizeof *words);
    for (size_t i = 0; i < argv->count; i++)
        words[i].text = argv->items[i];
    return check_words(&checker, words, argv->count, false, false);
}

int shell_check_script(const CommandRules *rules, const char *script, size_t size,
                       const char *search, char **target, Error *error) {
    cleanup(checker_clear) Checker checker = {rules, search, .target = target, .error = error};
    TRY(checker_prepare(&checker));
    /* The language's own interpreter is implied. */
    add_program(&checker.programs, "bash", search);
    return check_text(&checker, script, size, false);
}
