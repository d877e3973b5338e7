/* Answers the system calls that the seccomp filter has refused. */
#pragma once

#include "confine/seccomp/refused.h"
#include "wire/messages.h"

/* Takes one refused call from `listener`, passes it to `report`, then fails it.
 *
 * A chmod of a folder is the exception. A set-gid folder is harmless and a set-id file is not, but
 * a filter cannot tell which of them a chmod names. So it refuses both, and this changes a folder's
 * mode on the caller's behalf. And sysinfo() comes here only to be told of the setup's memory. */
void refusal_answer(int listener, const Setup *setup, void (*report)(const RefusedCall *call));
