/* The subcommands of `hutch`. Each gets its own name as argv[0] and returns the exit status. A
 * negative return is a failure of hutch's own: main() prints `error` and exits with 125. */
#pragma once

#include "base/error.h"

int run_main(int argc, char **argv, Error *error);
int exec_main(int argc, char **argv, Error *error);
int sandbox_main(int argc, char **argv, Error *error);
int console_main(int argc, char **argv, Error *error);
int policy_main(int argc, char **argv, Error *error);
int policy_check_main(int argc, char **argv, Error *error);
int audit_main(int argc, char **argv, Error *error);
int verify_main(int argc, char **argv, Error *error);
int doctor_main(int argc, char **argv, Error *error);
int image_main(int argc, char **argv, Error *error);
int store_main(int argc, char **argv, Error *error);
int changes_main(int argc, char **argv, Error *error);
int snapshot_main(int argc, char **argv, Error *error);

/* How a run with a project starts hutch-changes at its end: this, then a word that is empty unless
 * the changes are to be applied, then one that is empty unless nothing is to be printed or asked.
 * The descriptor holds the result's `changes`. */
#define OFFER_OPTION "--offer"
#define OFFER_FD 3
