/* Takes a fork of a template interpreter as the code's process: step 3 of wire/fork.h. */
#pragma once

#include "base/error.h"
#include "wire/messages.h"
#include "wire/mux.h"

/* Takes Handover.fork_socket. The sandbox's code then runs in a fork, and in nothing else. */
void adopt_expect(int socket);
/* As exec_command(), but for the fork. */
pid_t adopt_fork(const Command *command, const int fds[static MUX_LANES], Error *error);
