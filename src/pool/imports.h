/* The standard modules that a Python program imports before it does anything else. A template that
 * has imported them already leaves the program just as it would have found itself. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

/* Adds them to `out`, in a fixed order. It reads only the start of the code. */
void imports_find(const Buf *code, Strv *out);
