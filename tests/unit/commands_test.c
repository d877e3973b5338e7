/* The check of command lines. Nothing here is ever run. */
#include "unit.h"

#include "base/alloc.h"
#include "policy/commands.h"
#include "policy/shell/shell.h"
#include "wire/places.h"

typedef struct Case {
    const char *script;
    const char *target; /* of the refusal; NULL if it is allowed */
} Case;

#define UNREADABLE "command line"

static Policy *policy_of(const char *text) {
    cleanup_json json_t *object = json_loads(text, 0, NULL);
    Policy *policy = policy_new();
    Error error;
    if (policy_apply_json(policy, object, NULL, &error) < 0)
        fail_msg("%s", error.message);
    return policy;
}

static void check_cases(const char *policy_text, const Case *cases, size_t count) {
    cleanup(policy_unref_p) Policy *policy = policy_of(policy_text);
    size_t wrong = 0;
    for (const Case *c = cases; c < cases + count; c++) {
        cleanup_free char *target = NULL;
        Error error = {0};
        int result = commands_check_script(policy, c->script, strlen(c->script), SANDBOX_PATH,
                                           &target, &error);
        if (c->target ? result < 0 && error.kind == ERROR_DENIED && streq(target, c->target)
                      : result == 0)
            continue;
        print_error("%s\n  wanted %s, got: %s\n", c->script, c->target ? c->target : "no refusal",
                    error.message);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

static void ordinary_scripts_pass(void **state) {
    static const Case cases[] = {
        {""},
        {"#!/bin/bash\n# id\nls -l # it's; id\n"},
        {"ls | sort -r | head -3 > out.txt 2>&1; cat <out.txt &>/dev/null"},
        {"echo 'a; id | $(id) `id`' \"\\$(id) \\`id\\` ; id\" a\\;id a#b"},
        {"cd /tmp && A=1 B=\"x y\" ls || exit 1"},
        {"for f in *.txt \"$@\"; do wc -l \"$f\"; done > counts"},
        {"for ((i = 0; i < (1 << 2); i++)); do echo $((i << 1)) $[i<<1]; done"},
        {"while read -r a; do echo \"${a%%.*}\" ${#a} ${a:-'}'}; done < <(ls)"},
        {"if [ -f x ]; then cat x; elif [[ $a =~ ^(b|#c)$ && 1 < 2 ]]; then :; else ls; fi"},
        {"case $1 in\n a|b) ls;;\n (c) ;&\n *) echo $(case x in x) ls;; esac)\nesac"},
        {"greet() { local a=(1 \"2\"\n 3); a[1<<1]=x; echo \"${a[@]}\"; }\ngreet"},
        {"function greet\n{\n echo hi\n}\ntime -p greet"},
        {"cat <<'A' <<-B | wc\n$(id)\nA\n\tid \\$(id) it's\n\tB\nls"},
        {"echo \"$(cat <<E\n)\nE\n)\""},
        {"ls \\\n  -l &&\n  ! l\\\ns"},
        {"find . -name '*.py' -exec grep -l x {} + -exec wc {} \\;"},
        {"awk '{print $1 > \"/dev/stderr\"}' x; echo $ $'a\\'; id' >/dev/stderr"},
        {"python x.py; python3 x.py; /bin/ls; /usr/bin/../bin/cat; bash -c 'ls | wc'"},
        {"command -v id; trap 'echo bye' EXIT; trap - EXIT; ls @(a|b)"},
        /* Patterns are whole words, and begin at the command. */
        {"cat /etc/passwd settings.env; grep -rf set su; echo sudo rm -rf; sort -u"},
    };
    check_cases("{\"commands\": \"safe\"}", cases, COUNT(cases));
}

static void every_command_is_found(void **state) {
    static const char *const scripts[] = {
        "id",
        "ls; id",
        "ls\nid",
        "ls & id",
        "ls && id",
        "ls || id",
        "ls | id",
        "ls |& id",
        "! id",
        "(id)",
        "{ id; }",
        "time id",
        "A=1 id",
        ">x 2>&1 id",
        "'i'\"d\"",
        "\\id",
        "i\\\nd",
        "$'id'",
        "$\"id\"",
        "ls $(id)",
        "ls \"a $(ls \"$(id)\")\"",
        "ls `id`",
        "ls `ls \\`id\\``",
        "A=$(id)",
        "A=(x $(id))",
        "ls <(id)",
        "ls > >(id)",
        "ls > $(id)",
        "ls ${a:-$(id)}",
        "ls \"${a:-'$(id)'}\"",
        "ls ${a:-<(id)}",
        "ls $((1 + $(id)))",
        "(( $(id) ))",
        "[[ $(id) ]]",
        "[[ a =~ (#) ]] && id",
        "ls a#b; id",
        "ls <<E\n$(id)\nE",
        "ls <<E\n'`id`'\nE",
        "ls <<E\nx\nE\nid",
        "ls <<EF\nE\\\nF\nid\nEF",
        "ls <<< $(id)",
        "ls $[1<<2]\nid\n2]",
        "a[1<<2]=1\nid\n2]=1",
        "ls # \\\nid",
        "if id; then :; fi",
        "if :; then :; else id; fi",
        "while :; do id; done",
        "until id; do :; done",
        "for a in $(id); do :; done",
        "select a in b; do id; done",
        "case $(id) in a) ;; esac",
        "case a in a) id;; esac",
        "f() { id; }",
        "false && id() { :; }; id",
        "exec id",
        "command -p id",
        "builtin command id",
        "eval 'ls;' id",
        "trap id EXIT",
        "bash -c id",
        "bash -eo pipefail -c -- 'ls; id'",
        "sh -c \"sh -c id\"",
        "bash <<E\nid\nE",
        "bash <<< id",
        "env -i -u A B=1 id",
        "env -S 'id -u'",
        "env --chdir /tmp id",
        "timeout -s KILL 5 nice -n1 id",
        "timeout --kill=1 5 id",
        "ls | xargs -0 -I {} id {}",
        "find . -exec ls {} \\; -execdir id {} +",
        "flock f -c id",
    };
    Case cases[COUNT(scripts)];
    for (size_t i = 0; i < COUNT(scripts); i++)
        cases[i] = (Case){scripts[i], "id"};
    check_cases("{\"commands\": [\"ls\", \"sh\", \"env\", \"timeout\", \"nice\", \"xargs\", "
                "\"find\", \"flock\"]}",
                cases, COUNT(cases));
    check_cases("{\"deny_patterns\": [\"id\"]}", cases, COUNT(cases));
}

static void the_safe_preset_denies_its_patterns(void **state) {
    static const Case cases[] = {
        {"rm -rf x", "rm -rf"},
        {"/bin/rm x -vf -r", "rm -rf"},
        {"rm -R --force x", "rm -R --force"},
        {"rm -r x"},
        {"rm -f ./-r"},
        {"mkfs x", "mkfs"},
        {"mkfs.ext4 x", "mkfs.*"},
        {"dd of=x if=y", "dd if="},
        {"dd of=x"},
        {"chmod -R 777 x", "chmod 777"},
        {"chmod 644 1777"},
        {"cat x | bash", "| sh"},
        {"cat x | (cd /; /bin/sh)", "| sh"},
        {"cat x > >(bash)", "| sh"},
        {"cat x || bash y"},
        {"echo > /dev/canary", "> /dev/*"},
        {"{ ls; } 2>>../dev//canary", "> /dev/*"},
        {"echo >/dev/null/../canary", "> /dev/*"},
        {"echo >/dev/null 2>/dev/shm/x </dev/zero"},
        {"eval ls", "eval"},
        {"export A=1", "export"},
        {"set", "set"},
        {"env", "env"},
        {"printenv", "printenv"},
        {"sudo ls", "sudo"},
        {"su", "su"},
        {"passwd", "passwd"},
    };
    check_cases("{\"commands\": [\"safe\", \"rm\", \"dd\", \"chmod\"]}", cases, COUNT(cases));
}

static void own_patterns(void **state) {
    static const Case cases[] = {
        {"git -C x push origin", "git push"},
        {"git pushy"},
        {"legit push"},
        {"echo git push"},
        {"cat a.pem", "* *.pem"},
        {"find . -delete", "find -delete"},
        {"find . -depth -ls"},
    };
    check_cases("{\"deny_patterns\": [\"git push\", \"* *.pem\", \"find -delete\"]}", cases,
                COUNT(cases));
}

static void what_cannot_be_known_is_refused(void **state) {
    static const Case cases[] = {
        {"$A", "$A"},
        {"$(ls) x", "$(ls)"},
        {"/bin/i?", "/bin/i?"},
        {"{id,-u}", "{id,-u}"},
        {"i[d]", "i[d]"},
        {"$'i\\x64'", "i\\x64"},
        {"bash -c \"ls $A\"", "ls $A"},
        {"eval $A", "$A"},
        {"find -exec {} +", "{}"},
        {"ls 'a", UNREADABLE},
        {"ls \"a", UNREADABLE},
        {"ls $(ls", UNREADABLE},
        {"ls `ls", UNREADABLE},
        {"ls ${a", UNREADABLE},
        {"ls |", UNREADABLE},
        {"ls )", UNREADABLE},
        {"if ls; then", UNREADABLE},
        {"ls <<E\nx", UNREADABLE},
        {"ls <<E", UNREADABLE},
        {"coproc ls", UNREADABLE},
        {"ls ${ id; }", UNREADABLE},
        {"ls $((id) )", UNREADABLE},
        {"ls \"$\\\n(id)\"", UNREADABLE},
        {"ls >", UNREADABLE},
    };
    check_cases("{\"deny_patterns\": [\"id\"]}", cases, COUNT(cases));
}

static void paths_are_not_names(void **state) {
    static const Case cases[] = {
        {"./ls", "./ls"}, {"/tmp/ls", "/tmp/ls"}, {"./tool"}, {"/workspace/tool"},
        {"cat"},          {"echo", "echo"},
    };
    check_cases("{\"commands\": [\"ls\", \"/workspace/tool\", \"/bin/cat\"]}", cases, COUNT(cases));
}

static void nesting_and_size_are_bounded(void **state) {
    static const char *const pieces[][2] = {
        {"( ", UNREADABLE},   {"\"${a:-", UNREADABLE}, {"a=(", UNREADABLE},
        {"f() ", UNREADABLE}, {"ls;", UNREADABLE},     {"command ", "command"},
    };
    for (size_t i = 0; i < COUNT(pieces); i++) {
        cleanup_buf Buf script = {0};
        for (size_t j = 0; j < 20000; j++)
            buf_add_text(&script, pieces[i][0]);
        check_cases("{\"commands\": [\"ls\"]}", &(Case){buf_data(&script), pieces[i][1]}, 1);
    }
}

static void arguments_are_never_source(void **state) {
    static const Case cases[] = {
        {"ls,$(id),;,id"},  {"true", "true"},      {"bash,-c,ls", "bash"},
        {"sh,-c,ls; true"}, {"sh,-c,ls|id", "id"},
    };
    cleanup(policy_unref_p) Policy *policy = policy_of("{\"commands\": [\"ls\", \"sh\"]}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_strv Strv argv = {0};
        cleanup_free char *target = NULL;
        Error error;
        strv_split(&argv, cases[i].script, ",");
        assert_int_equal(commands_check_argv(policy, &argv, SANDBOX_PATH, &target, &error),
                         cases[i].target ? -EPERM : 0);
        if (cases[i].target)
            assert_string_equal(target, cases[i].target);
    }
}

static void no_policy_reads_nothing_and_an_empty_list_denies(void **state) {
    check_cases("{}", &(Case){"$A 'unclosed"}, 1);
    check_cases("{\"commands\": []}", &(Case){"ls", "ls"}, 1);
}

/* `count` patterns for ls that match nothing, and `ls` with `words` arguments, `commands` times. */
static int check_product(size_t count, size_t words, size_t commands, const char *search,
                         Error *error) {
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup_buf Buf script = {0};
    cleanup_free char *target = NULL;
    for (size_t i = 0; i < count; i++)
        strv_addf(&policy->deny_patterns, "ls *%0200zu", i);
    for (size_t i = 0; i < commands; i++) {
        buf_add_text(&script, "\nls");
        for (size_t k = 0; k < words; k++)
            buf_printf(&script, " %0100d", 0);
    }
    return commands_check_script(policy, buf_data(&script), buf_size(&script), search, &target,
                                 error);
}

static void the_work_of_a_check_is_bounded(void **state) {
    Error error;
    assert_int_equal(check_product(250, 10, 1, SANDBOX_PATH, &error), 0);
    assert_int_equal(check_product(250, 9000, 1, SANDBOX_PATH, &error), -EPERM);
    assert_contains(error.message, "too costly");

    cleanup_free char *long_path = xasprintf("/usr/bin:/%0100000d", 0);
    assert_int_equal(check_product(1, 0, SHELL_COMMANDS_MAX, SANDBOX_PATH, &error), 0);
    assert_int_equal(check_product(1, 0, SHELL_COMMANDS_MAX, long_path, &error), -EPERM);
    assert_contains(error.message, "too costly");
}

static void repeats_count_towards_a_lists_bound(void **state) {
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup_json json_t *object = json_pack("{s[]}", "commands");
    Error error;
    for (int i = 0; i < 1025; i++)
        json_array_append_new(json_object_get(object, "commands"), json_string("safe"));
    assert_int_equal(policy_apply_json(policy, object, NULL, &error), -EINVAL);
    assert_contains(error.message, "at most 1024");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_scripts_pass),
        cmocka_unit_test(every_command_is_found),
        cmocka_unit_test(the_safe_preset_denies_its_patterns),
        cmocka_unit_test(own_patterns),
        cmocka_unit_test(what_cannot_be_known_is_refused),
        cmocka_unit_test(paths_are_not_names),
        cmocka_unit_test(nesting_and_size_are_bounded),
        cmocka_unit_test(the_work_of_a_check_is_bounded),
        cmocka_unit_test(repeats_count_towards_a_lists_bound),
        cmocka_unit_test(arguments_are_never_source),
        cmocka_unit_test(no_policy_reads_nothing_and_an_empty_list_denies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
