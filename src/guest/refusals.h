/* Answers the system calls that the seccomp filter has refused. */
#pragma once

#include <stdint.h>

/* Takes one refused call from `listener`, passes its number to `report`, then fails it.
 *
 * A chmod of a folder is the exception. A set-gid folder is harmless and a set-id file is not, but
 * a filter cannot tell which of them a chmod names. So it refuses both, and this changes a folder's
 * mode on the caller's behalf. And sysinfo() comes here only to be told of `memory_bytes`. */
void refusal_answer(int listener, uint64_t memory_bytes, void (*report)(unsigned number));
