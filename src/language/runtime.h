/* Finds the program that runs some code, and says what a sandbox needs in order to hold it. */
#pragma once

#include "language/needs.h"

/* `interpreter` is the operator's choice, or NULL for the system's. A missing runtime is -ENOENT,
 * with what to install. */
int runtime_for_language(const Language *language, const char *interpreter, const Policy *policy,
                         Runtime *out, Error *error);
/* For `hutch exec`: looks on `callers_path` too, which is NULL for a server's clients. A command
 * that is not found is no error here, since it may be among the files or mounts. */
int runtime_for_command(const char *name, const char *callers_path, const Policy *policy,
                        Runtime *out, Error *error);
/* For a long-lived sandbox: what the languages that have drivers need, as far as they are
 * installed. Unless the policy asks for the caller's, toolchains outside /usr are left out, as too
 * large to inspect for a sandbox that may not compile. */
void runtime_for_any(const Languages *languages, const Policy *policy, Runtime *out);
/* For a server, before it serves. Each of `interpreters` becomes this process's program for the
 * language that it runs, and goes first on the PATH of every sandbox that has no image. Version
 * managers are asked where every language is; each answer is waited for and then kept. */
int runtime_prepare_server(const Languages *languages, const Strv *interpreters,
                           const Policy *policy, Error *error);

/* Adds what the runtimes need: shims, launchers, and `runtime`'s prefixes, checked like any mount.
 * Here and below, a NULL `runtime` stands for the system's runtimes alone. */
int runtime_add_to_layout(const Runtime *runtime, const Policy *policy, Layout *layout,
                          Error *error);
/* Sets PATH, thread counts that follow `cpus`, and the rest that the runtimes need. */
void runtime_add_to_env(const Runtime *runtime, const Policy *policy, Strv *env);
/* For after other variables have been laid over ours: puts `ours` back on PYTHONPATH. */
void runtime_keep_python_path(Strv *env, const char *ours);

enum {
    DRIVE_CONTEXTS = 1 << 0,
    DRIVE_POOLED = 1 << 1,
    DRIVE_TEMPLATE = 1 << 2,
    DRIVE_SAVED = 1 << 3
};

/* Adds the drivers for those uses. */
void runtime_add_drivers(unsigned uses, Layout *layout);
/* What starts a persistent interpreter for a language that has a `driver`. `own_dir` is a folder
 * inside that is the driver's alone. */
void runtime_driver_command(const Runtime *runtime, const Policy *policy, const char *own_dir,
                            Strv *argv);

/* `source` is the code's path inside. `build_dir` is where its compiler is to write;
 * it is made only for a recipe of more than one step. */
int runtime_recipe(const Runtime *runtime, const Policy *policy, const char *source,
                   const Buf *code, const char *build_dir, const Strv *args, Recipe *out,
                   Error *error);

/* How many threads can be kept busy: `cpus`, rounded up. */
unsigned runtime_threads(const Policy *policy);
