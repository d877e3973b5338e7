#include "cli/common/subcommand.h"

#include <stdio.h>

#include "base/text.h"
#include "run/result.h"

int subcommand_run(const char *parent, const Subcommand *table, int argc, char **argv,
                   Error *error) {
    const char *word = argc > 1 ? argv[1] : "";
    if (streq(word, "--help") || streq(word, "-h")) {
        printf("usage: %s COMMAND\n\n", parent);
        for (; table->name; table++)
            printf("  %-10s%s\n", table->name, table->summary);
        return 0;
    }
    cleanup_strv Strv names = {0};
    for (; table->name; table++) {
        if (streq(word, table->name))
            return table->main(argc - 1, argv + 1, error);
        strv_add(&names, table->name);
    }
    cleanup_free char *all = strv_join(&names, ", ");
    if (argc < 2)
        return fail(error, EINVAL, "`%s` needs a command: %s", parent, all);
    const char *nearest = text_nearest(word, &names);
    if (nearest)
        return fail(error, EINVAL, "unknown command `%s %.100s`; did you mean `%s %s`?", parent,
                    word, parent, nearest);
    return fail(error, EINVAL, "unknown command `%s %.100s`; the commands are %s", parent, word,
                all);
}

int subcommand_parse(CommandLine *line, size_t word_count, int argc, char **argv, Error *error) {
    int parsed = command_line_parse(line, argc, argv, error);
    if (parsed != 0)
        return parsed;
    strv_extend(&line->words, &line->rest);
    if (line->words.count > word_count)
        return fail(error, EINVAL, "unexpected argument \"%.100s\"; usage: %s",
                    line->words.items[word_count], line->usage);
    if (line->words.count < word_count)
        return fail(error, EINVAL, "an argument is missing; usage: %s", line->usage);
    return 0;
}

int subcommand_exit_status(int status, Error *error) {
    if (status >= 0 && fflush(stdout) != 0)
        status = fail_errno(error, "cannot write the output");
    if (status >= 0)
        return status;
    cleanup_free char *message = text_escape(error->message);
    fprintf(stderr, "hutch: %s\n", message);
    return EXIT_HUTCH;
}
