/* Compiles a seccomp profile in Docker's JSON format to BPF, for this machine's own ABI. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

int profile_compile(const char *text, size_t size, Buf *out, Error *error);
