/* Reading a Dockerfile: instructions, variables, patterns and modes. */
#include "unit.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "builder/copy/mode.h"
#include "builder/dockerfile/expand.h"
#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/patterns.h"

/* The last instruction as LINE {FLAGS} REST [WORDS] <NAME:TEXT>..., or else the error. */
static char *parsed(const char *text) {
    cleanup(dockerfile_clear) Dockerfile file = {0};
    cleanup_buf Buf out = {0};
    Error error;
    if (dockerfile_parse(text, strlen(text), &file, &error) < 0)
        return xstrdup(error.message);
    const Instruction *last = &file.instructions[file.count - 1];
    cleanup_free char *flags = strv_join(&last->flags, "|"), *words = strv_join(&last->words, "|");
    buf_printf(&out, "%u {%s} %s [%s]", last->line, flags, last->rest, words);
    for (const Heredoc *at = last->heredocs; at < last->heredocs + last->heredoc_count; at++)
        buf_printf(&out, " <%s%s:%s>", at->expands ? "$" : "", at->name, at->text);
    return buf_take(&out);
}

static char *as_saved_on_windows(const char *text) {
    cleanup_buf Buf out = {0};
    buf_add_text(&out, "\xef\xbb\xbf");
    for (; *text; text++)
        buf_printf(&out, "%s%c", *text == '\n' ? "\r" : "", *text);
    return buf_take(&out);
}

static void instructions(void **state) {
    static const char *const cases[][2] = {
        {"from a as Build", "1 {} a as Build [a|build]"},
        {"FROM a\n\n  # no\n\trun echo # yes", "4 {} echo # yes []"},
        {"FROM a\nRUN a \\  \n# comment\n\n  b\\\nc\n", "2 {} a   bc []"},
        {"FROM a\nRUN a\\\\\nRUN b \\", "3 {} b []"},
        {"# syntax=docker/dockerfile:1\n# Escape = `\nFROM a\nRUN c:\\ `\nd", "4 {} c:\\ d []"},
        {"# note\n# escape=`\nFROM a\nRUN c\\\nd", "4 {} cd []"},
        {"FROM a\nRUN [\"a b\", \"\\u00e9\"]", "2 {} [\"a b\", \"\\u00e9\"] [a b|é]"},
        {"FROM a\nRUN [ -f x ] && y", "2 {} [ -f x ] && y []"},
        {"FROM a\nENV a=1 b=\"x y\" c=x\\ y=",
         "2 {} a=1 b=\"x y\" c=x\\ y= [a|1|b|\"x y\"|c|x\\ y=]"},
        {"FROM a\nENV a  b=c d", "2 {} a  b=c d [a|b=c d]"},
        {"FROM a\nCOPY --link --chown=\"a:b\" --parents=FALSE x y",
         "2 {link=true|chown=a:b|parents=false} x y [x|y]"},
        {"FROM a\nRUN <<E\n# kept \\\n\nE", "2 {} <<E [] <$E:# kept \\\n\n>"},
        {"FROM a\nCOPY <<-'A' x <<B /d/\n\ta\n\tA\n\tb\nB\n",
         "2 {} <<-'A' x <<B /d/ [x|/d/] <A:a\n> <$B:\tb\n>"},
        {"FROM a\nRUN cat << E >f\nx\nE", "2 {} cat << E >f [cat|>f] <$E:x\n>"},
        {"FROM a\nRUN a '<<E' <<<b $((1 << 2))\nUSER u", "3 {} u []"},
        {"FROM a\nONBUILD RUN <<E\nx\nE\nUSER u", "5 {} u []"},
        {"FROM a\nHEALTHCHECK --retries=3 cmd [\"x\"]", "2 {retries=3} [\"x\"] [x]"},
        {"# caf\xe9\nFROM a", "2 {} a [a]"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_free char *windows = as_saved_on_windows(cases[i][0]);
        assert_made(parsed(cases[i][0]), cases[i][1]);
        assert_made(parsed(windows), cases[i][1]);
    }
}

static void refusals(void **state) {
    static const char *const cases[][2] = {
        {"", "it has no FROM"},
        {"ARG a\nRUN b", "line 2: only ARG may come before"},
        {"FROM a\n\nCOPPY a b", "line 3: unknown instruction \"COPPY\"; did you mean COPY?"},
        {"# syntax=example/other\nFROM a", "line 1: the syntax \"example/other\" is not supported"},
        {"# escape=x\nFROM a", "line 1: the escape character"},
        {"FROM a b", "line 1: expected FROM IMAGE"},
        {"FROM a AS 1", "line 1: a stage's name"},
        {"FROM a AS x\nFROM b AS X", "line 2: another stage is named"},
        {"FROM a\nRUN", "line 2: RUN needs an argument"},
        {"FROM a\nRUN []", "line 2: RUN needs a command"},
        {"FROM a\nCMD [1]", "line 2: a JSON list here may hold only strings"},
        {"FROM a\nRUN --security=insecure x", "line 2: RUN --security is not supported"},
        {"FROM a\nRUN --network=host x", "line 2: RUN --network=host is not supported"},
        {"FROM a\nRUN --mount=type=secret,id=a x", "line 2: RUN --mount=type=secret is not"},
        {"FROM a\nRUN --mount=type=cache x", "line 2: a mount needs a target"},
        {"FROM a\nADD https://example.test/a /", "line 2: ADD from an address is not supported"},
        {"FROM a\nCOPY a", "line 2: COPY needs a source and a destination"},
        {"FROM a\nCOPY --from a b c", "line 2: --from needs a value"},
        {"FROM a\nCOPY --from=a --from=b c d", "line 2: --from is given twice"},
        {"FROM a\nENV a", "line 2: expected NAME=VALUE"},
        {"FROM a\nSHELL bash -c", "line 2: SHELL takes a JSON list"},
        {"FROM a\nRUN <<E\n E\n", "line 2: no line \"E\" ends"},
        {"FROM a\nONBUILD FROM b", "line 2: ONBUILD takes neither"},
        {"FROM a\nLABEL a=caf\xe9", "line 2: it is not UTF-8"},
        {"FROM a\rRUN b", "line 1: a carriage return stands alone"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_free char *message = parsed(cases[i][0]);
        assert_contains(message, cases[i][1]);
    }
}

static char *repeated(const char *start, const char *piece, size_t count) {
    cleanup_buf Buf text = {0};
    buf_add_text(&text, start);
    while (count-- > 0)
        buf_add_text(&text, piece);
    return buf_take(&text);
}

static char *expanded(const char *word) {
    cleanup_strv Strv variables = {0};
    char *out;
    Error error;
    strv_split(&variables, "a=foobarbaz|empty=|spaced=x y|odd=a*[b]$a", "|");
    strv_take(&variables, repeated("long=", "x", 100000));
    return expand_word(&(Scope){&variables, '\\'}, word, &out, &error) < 0 ? xstrdup(error.message)
                                                                           : out;
}

static void variables(void **state) {
    static const char *const cases[][2] = {
        {"$a/${a}_$none.", "foobarbaz/foobarbaz_."},
        {"'$a' \"$spaced\" \\$a \"\\$a\\n\" a\\ b", "$a x y $a $a\\n a b"},
        {"$ $odd 100$", "$ a*[b]$a 100$"},
        {"${none:-1}${empty:-2}${empty-3}${none-4}${a:-5}", "124foobarbaz"},
        {"${none:+1}${empty:+2}${empty+3}${a:+${none:-'}'}}", "3}"},
        {"${a#f*b} ${a##f*b} ${a%b*} ${a%%b*} ${a#x}", "arbaz az foobar foo foobarbaz"},
        {"${a/ba/fo} ${a//ba/fo} ${a//?a} ${a/o*a/-}", "fooforbaz fooforfoz foorz f-z"},
        {"${odd#a\\*[b]}", "$a"},
        {"${empty?}${empty:?give it}", "empty: give it"},
        {"${a", "a closing } is missing"},
        {"${a:-b", "a closing } is missing"},
        {"\"a", "a closing \" is missing"},
        {"${}", "a name must follow ${"},
        {"${a:1:2}", "${a:1...} is not supported"},
        {"$long$long", "a value is longer than 131071 bytes"},
        {"${long//*y/z}", "it takes too long to expand"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(expanded(cases[i][0]), cases[i][1]);
}

static void bounds(void **state) {
    static const struct {
        const char *start, *piece;
        size_t count;
        const char *message;
    } cases[] = {
        {"FROM a\n", "USER u\n", INSTRUCTIONS_MAX,
         "line 2001: there are more than 2000 instructions"},
        {"", "FROM a\n", STAGES_MAX + 1, "line 129: there are more than 128 stages"},
        {"FROM a\nCOPY", " a", WORDS_MAX + 1, "line 2: there are more than 1000 words"},
        {"FROM a\n", "#\n", MIB / 2, "it is larger than 1 MB"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_free char *text = repeated(cases[i].start, cases[i].piece, cases[i].count);
        assert_made(parsed(text), cases[i].message);
    }
    cleanup_free char *nested = repeated("", "${a:-", 100);
    assert_made(expanded(nested), "variables are nested more than 32 deep");
}

static void ignored_paths(void **state) {
    static const struct {
        const char *file, *path;
        bool excluded;
    } cases[] = {
        {"a", "a/b/c", true},
        {"a", "ab", false},
        {"a", "b/a", false},
        {"\xef\xbb\xbf /a/../b/ \r\n", "b", true},
        {"#a", "#a", false},
        {"*/t*", "a/tmp/x", true},
        {"*/t*", "a/b/tmp", false},
        {"t?", "té", true},
        {"a?b", "a/b", false},
        {"**/*.go", "x.go", true},
        {"**/*.go", "a/b/x.go", true},
        {"**/b", "ab", false},
        {"**.go", "a/x.go", true},
        {"a/**/b", "a/b", true},
        {"a/**", "a", false},
        {"a/**", "a/b/c", true},
        {"[a-c]x", "bx", true},
        {"[^a-c]x", "bx", false},
        {"\\*", "a", false},
        {"\\*", "*", true},
        {"*.md\n!R*.md\nR-secret.md", "R.md", false},
        {"*.md\n!R*.md\nR-secret.md", "R-secret.md", true},
        {"*\n!src", "src/a", false},
        {"*a*a*a*a*a*a*a*a*a*a*a*a*b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_strv Strv patterns = {0};
        Error error;
        assert_int_equal(
            patterns_parse_file(&patterns, cases[i].file, strlen(cases[i].file), &error), 0);
        if (patterns_exclude(&patterns, cases[i].path) != cases[i].excluded)
            fail_msg("\"%s\" is wrong about %s", cases[i].file, cases[i].path);
    }
}

static void exceptions_in_ignored_folders(void **state) {
    cleanup_strv Strv patterns = {0};
    Error error;
    assert_int_equal(patterns_parse_file(&patterns, "*\n!a/*/c\n[", 10, &error), -EINVAL);
    assert_contains(error.message, "line 3: a closing ] is missing");
    assert_true(patterns_reach_into(&patterns, "a"));
    assert_true(patterns_reach_into(&patterns, "a/b"));
    assert_false(patterns_reach_into(&patterns, "a/b/d"));
    assert_false(patterns_reach_into(&patterns, "b"));
}

static void modes(void **state) {
    static const struct {
        const char *text;
        mode_t before, after;
    } cases[] = {
        {"4750", S_IFREG | 0644, S_IFREG | 04750},
        {"+x", 0644, 0755},
        {"u=rwX,go=rX", 0600, 0644},
        {"u=rwX,go=rX", S_IFDIR, S_IFDIR | 0755},
        {"g=u,o-r+t", 0604, 01660},
        {"u+s", 0755, 04755},
    };
    Error error;
    for (size_t i = 0; i < COUNT(cases); i++) {
        mode_t mode = cases[i].before;
        assert_int_equal(mode_apply(cases[i].text, &mode, &error), 0);
        assert_int_equal(mode, cases[i].after);
    }
    for (const char *const *bad = (const char *[]){"", "8", "17777", "u", "u+x,", "+q", NULL}; *bad;
         bad++)
        assert_int_equal(mode_apply(*bad, &(mode_t){0}, &error), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions),  cmocka_unit_test(refusals),
        cmocka_unit_test(variables),     cmocka_unit_test(bounds),
        cmocka_unit_test(ignored_paths), cmocka_unit_test(exceptions_in_ignored_folders),
        cmocka_unit_test(modes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
