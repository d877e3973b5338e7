/* Java in a long-lived sandbox is either a whole program or a cell for JShell. */
#pragma once

#include "language/language.h"

bool language_is_java(const Language *language);
/* Whether the code declares `void main` and ends with a brace, comments and semicolons aside. */
bool java_is_program(const Buf *code);
