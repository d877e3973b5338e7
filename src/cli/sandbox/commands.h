/* The subcommands of `hutch sandbox` that have files of their own. */
#pragma once

#include "base/error.h"

int sandbox_exec_main(int argc, char **argv, Error *error);
int sandbox_cp_main(int argc, char **argv, Error *error);
int sandbox_ps_main(int argc, char **argv, Error *error);
int sandbox_logs_main(int argc, char **argv, Error *error);
int sandbox_attach_main(int argc, char **argv, Error *error);
int sandbox_kill_main(int argc, char **argv, Error *error);
int sandbox_forward_main(int argc, char **argv, Error *error);
int sandbox_snapshot_main(int argc, char **argv, Error *error);
int sandbox_fork_main(int argc, char **argv, Error *error);
int sandbox_restore_main(int argc, char **argv, Error *error);
int sandbox_pause_main(int argc, char **argv, Error *error);
int sandbox_resume_main(int argc, char **argv, Error *error);
