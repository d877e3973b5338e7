/* An interpreter that is started with the very command of a cold run, and that its driver holds
 * just before it opens the code's file. */
#pragma once

#include "language/runtime.h"
#include "wire/messages.h"

/* `script` is that file's name in the workspace, and `env` its sandbox's. */
int interpreter_command(const Runtime *runtime, const Policy *policy, const char *script,
                        const Strv *env, Command *out, Error *error);
/* Keeps the end of its standard error. */
void interpreter_note_words(Buf *words, const void *data, size_t size);
/* From the last line of that, and `exit`, which may be NULL. */
void interpreter_explain_end(const Buf *words, const Exit *exit, Error *error);
