/* The form of each instruction: its flags and operands. */
#pragma once

#include "builder/dockerfile/parse.h"

/* Fills in the keyword, flags, `rest` and words from `text`. */
int instruction_read(Instruction *instruction, char escape, Error *error);
/* Once its here-documents have been read. */
int instruction_check(const Instruction *instruction, Error *error);
int instruction_check_sources(const Instruction *instruction, const Strv *sources, Error *error);
