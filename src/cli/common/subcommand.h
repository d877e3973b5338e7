/* Commands that have commands of their own, such as `hutch audit ls`. */
#pragma once

#include "policy/flags.h"

typedef struct Subcommand {
    const char *name, *summary;
    int (*main)(int argc, char **argv, Error *error); /* as in cli.h */
} Subcommand;

/* Runs the one that argv[1] names, or prints the list for --help. `table` ends with a zeroed entry.
 */
int subcommand_run(const char *parent, const Subcommand *table, int argc, char **argv,
                   Error *error);
/* command_line_parse() for a command that takes exactly `word_count` words. */
int subcommand_parse(CommandLine *line, size_t word_count, int argc, char **argv, Error *error);
/* What main() returns for a subcommand's outcome. A failure is printed. */
int subcommand_exit_status(int status, Error *error);
