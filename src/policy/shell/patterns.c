#include "policy/shell/patterns.h"

#include <fnmatch.h>

#include "base/path.h"
#include "base/text.h"

/* Beyond this, "-abcd" is one option, as -exec and -delete are. */
#define FLAG_LETTERS_MAX 3
/* Of looking at a word at all. */
#define WORD_COST 20

bool check_budget_spend(CheckBudget *budget, uint64_t cost) {
    budget->exceeded |= cost > budget->left;
    budget->left -= MIN(cost, budget->left);
    return !budget->exceeded;
}

/* After a star, the rest of the glob may be tried at every place in the text. */
static bool glob_matches(const char *glob, const char *text, CheckBudget *budget) {
    uint64_t size = strlen(text), places = strchr(glob, '*') ? size : 1;
    return check_budget_spend(budget, WORD_COST + size / 16 + places * strlen(glob)) &&
           fnmatch(glob, text, 0) == 0;
}

bool is_shell_name(const char *name) {
    static const char *const shells[] = {"sh",  "bash", "rbash", "dash",
                                         "ash", "ksh",  "mksh",  "zsh"};
    for (size_t i = 0; i < COUNT(shells); i++)
        if (streq(name, shells[i]))
            return true;
    return false;
}

int pattern_check(const char *pattern, Error *error) {
    cleanup_strv Strv words = {0};
    strv_split(&words, pattern, " \t");
    size_t first = words.count > 0 && streq(words.items[0], "|");
    if (words.count == first)
        return fail(error, EINVAL, "the pattern names no command");
    if (streq(words.items[0], ">"))
        return words.count == 2 && words.items[1][0] == '/'
                   ? 0
                   : fail(error, EINVAL, "\">\" takes one absolute path, as in \"> /dev/*\"");
    if (words.items[first][0] == '-')
        return fail(error, EINVAL, "a pattern begins with a command; for any, write \"* %s\"",
                    pattern);
    /* These could never match, and a pattern that silently does nothing is worse than none. */
    for (size_t i = first; i < words.count; i++)
        if (strpbrk(words.items[i], "|<>;&'\"\n"))
            return fail(
                error, EINVAL,
                "\"%s\" must be plain words: \"COMMAND WORDS\", \"| COMMAND\" or \"> PATH\"",
                pattern);
    return 0;
}

static bool is_flag_group(const char *word) {
    return word[0] == '-' && word[1] && word[1] != '-';
}

static bool has_flag_letter(char letter, const ShellWord *words, size_t count,
                            CheckBudget *budget) {
    for (size_t i = 1; i < count && !budget->exceeded; i++)
        if (is_flag_group(words[i].text) && strchr(words[i].text + 1, letter))
            return true;
    return false;
}

/* "if=" stands for if=ANYTHING, and "-rf" for those flags however they are grouped. */
static bool has_argument(const char *wanted, const ShellWord *words, size_t count,
                         CheckBudget *budget) {
    for (size_t i = 1; i < count && !budget->exceeded; i++)
        if (glob_matches(wanted, words[i].text, budget) ||
            (text_ends_with(wanted, "=") && text_after(words[i].text, wanted)))
            return true;
    if (!is_flag_group(wanted) || strlen(wanted + 1) > FLAG_LETTERS_MAX)
        return false;
    for (const char *letter = wanted + 1; *letter; letter++)
        if (!has_flag_letter(*letter, words, count, budget))
            return false;
    return true;
}

bool pattern_matches_command(const Strv *pattern, const char *name, const ShellWord *words,
                             size_t count, bool piped, CheckBudget *budget) {
    bool needs_pipe = streq(pattern->items[0], "|");
    if (streq(pattern->items[0], ">") || (needs_pipe && !piped))
        return false;
    const char *command = path_basename(pattern->items[needs_pipe]);
    bool any_shell = needs_pipe && streq(command, "sh");
    if (any_shell ? !is_shell_name(name) : !glob_matches(command, name, budget))
        return false;
    for (size_t i = needs_pipe + 1U; i < pattern->count; i++)
        if (!has_argument(pattern->items[i], words, count, budget))
            return false;
    return true;
}

bool pattern_matches_write(const Strv *pattern, const char *path, CheckBudget *budget) {
    /* The code's own streams and scratch files, although they are in /dev. */
    static const char *const no_devices[] = {"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd",
                                             "/dev/shm"};
    if (!check_budget_spend(budget, WORD_COST) || !streq(pattern->items[0], ">"))
        return false;
    for (size_t i = 0; i < COUNT(no_devices); i++)
        if (path_within(path, no_devices[i]) && !path_within(pattern->items[1], no_devices[i]))
            return false;
    return glob_matches(pattern->items[1], path, budget);
}
