/* Where the filter of a sandbox with a writable root differs from rules.h. */
#pragma once

#include "wire/messages.h"

/* Appends BPF that answers those calls, and goes on to what follows it with all others. */
void root_rules_compile(const Setup *setup, Buf *program);
