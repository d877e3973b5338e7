/* Starts one of the code's processes. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "guest/core/account.h"
#include "wire/messages.h"
#include "wire/mux.h"

/* Takes Handover.oom_score. */
void exec_keep_oom_score(int fd);

/* The process leads a new session and has `fds` as its only descriptors; -1 is none. Fails with
 * -ENOENT for a command that is not found and -ENOTDIR for a bad working folder. */
pid_t exec_command(const Command *command, const Account *account, const int fds[static MUX_LANES],
                   Error *error);
