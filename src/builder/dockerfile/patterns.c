/* A match keeps the set of places in the path that the pattern so far can reach, so its time is
 * the product of the two lengths whatever the pattern is. */
#include "builder/dockerfile/patterns.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/path.h"
#include "builder/dockerfile/lines.h"

typedef struct Match {
    const char *path;
    size_t size;
    bool reached[PATH_MAX + 2];
} Match;

/* The bytes of one UTF-8 character as a number, which keeps their order. */
static uint32_t take_character(const char **text) {
    uint32_t character = (uint8_t)*(*text)++;
    for (int i = 1; i < 4 && character >= 0xc0 && (**text & 0xc0) == 0x80; i++)
        character = character << 8 | (uint8_t)*(*text)++;
    return character;
}

static uint32_t take_escaped(const char **pattern) {
    *pattern += (*pattern)[0] == '\\' && (*pattern)[1];
    return take_character(pattern);
}

/* Takes ?, a class or a plain character from the pattern, and says whether it accepts `character`.
 * A class that is not closed leaves NULL. */
static bool take_single(const char **pattern, uint32_t character) {
    if (**pattern == '?')
        return take_character(pattern) && character != '/';
    if (**pattern != '[')
        return take_escaped(pattern) == character;
    bool negated = *++*pattern == '^', found = false;
    for (*pattern += negated; **pattern && **pattern != ']';) {
        uint32_t low = take_escaped(pattern), high = low;
        if (**pattern == '-' && !strchr("]", (*pattern)[1])) {
            ++*pattern;
            high = take_escaped(pattern);
        }
        found |= low <= character && character <= high;
    }
    *pattern = **pattern ? *pattern + 1 : NULL;
    return found != negated;
}

/* Each step returns the rest of the pattern, or NULL if no place is left. */
static const char *step_single(Match *match, const char *pattern) {
    const char *rest = NULL;
    for (size_t i = match->size + 1; i-- > 0;) {
        if (!match->reached[i])
            continue;
        match->reached[i] = false;
        const char *after = match->path + i, *next = pattern;
        if (i < match->size && take_single(&next, take_character(&after))) {
            match->reached[after - match->path] = true;
            rest = next;
        }
    }
    return rest;
}

static const char *step_stars(Match *match, const char *pattern) {
    bool crosses = pattern[1] == '*', whole_folders = crosses && pattern[2] == '/';
    bool open = false;
    for (size_t i = 0; i <= match->size; i++) {
        bool after_slash = i > 0 && match->path[i - 1] == '/';
        open = open && (crosses || !after_slash);
        bool arrives = open && (after_slash || !whole_folders);
        open |= match->reached[i];
        match->reached[i] |= arrives;
    }
    return pattern + 1 + crosses + whole_folders;
}

/* With `partly`, it is enough that the path leads to where the pattern could match. */
static bool match_path(const char *pattern, const char *path, bool partly) {
    Match match;
    match.path = path;
    match.size = strnlen(path, PATH_MAX);
    memset(match.reached, 0, match.size + 1);
    match.reached[0] = true;
    while (pattern && *pattern) {
        pattern = *pattern == '*' ? step_stars(&match, pattern) : step_single(&match, pattern);
        if (partly && match.reached[match.size])
            return true;
    }
    for (size_t i = 1; pattern && i <= match.size; i++)
        if (match.reached[i] && (i == match.size || path[i] == '/'))
            return true;
    return false;
}

bool glob_matches(const char *pattern, const char *path) {
    return match_path(pattern, path, false);
}

bool glob_has_wildcard(const char *pattern) {
    return strpbrk(pattern, "*?[") != NULL;
}

int glob_check(const char *pattern, Error *error) {
    if (strlen(pattern) > PATTERN_BYTES_MAX)
        return fail(error, E2BIG, "a pattern is longer than %d bytes", PATTERN_BYTES_MAX);
    const char *at = pattern;
    while (at && *at)
        take_single(&at, 0);
    return at ? 0 : fail(error, EINVAL, "a closing ] is missing in \"%.200s\"", pattern);
}

int patterns_add(Strv *patterns, const char *pattern, Error *error) {
    bool excepts = pattern[0] == '!';
    const char *body = skip_blanks(pattern + excepts);
    if (!body[0])
        return fail(error, EINVAL, "a pattern is empty");
    if (patterns->count == PATTERNS_MAX)
        return fail(error, E2BIG, "there are more than %d patterns", PATTERNS_MAX);
    cleanup_free char *clean = path_normalize(body);
    TRY(glob_check(clean, error));
    const char *relative = clean + (clean[0] == '/');
    strv_addf(patterns, "%s%s", excepts ? "!" : relative[0] == '!' ? "\\" : "", relative);
    return 0;
}

int patterns_parse_file(Strv *patterns, const void *data, size_t size, Error *error) {
    Lines lines;
    TRY(lines_open(&lines, data, size, error));
    for (;;) {
        cleanup_free char *line = lines_take(&lines);
        if (!line)
            return 0;
        const char *pattern = trim_blanks(line);
        if (line[0] != '#' && pattern[0] && patterns_add(patterns, pattern, error) < 0)
            return fail_prefix(error, "line %u", lines.number);
    }
}

bool patterns_exclude(const Strv *patterns, const char *path) {
    for (size_t i = patterns->count; i-- > 0;) {
        bool excepts = patterns->items[i][0] == '!';
        if (glob_matches(patterns->items[i] + excepts, path))
            return !excepts;
    }
    return false;
}

bool patterns_reach_into(const Strv *patterns, const char *folder) {
    cleanup_free char *prefix = xasprintf("%s/", folder);
    STRV_FOREACH (pattern, patterns)
        if (pattern[0] == '!' &&
            (match_path(pattern + 1, prefix, true) || match_path(pattern + 1, folder, false)))
            return true;
    return false;
}
