/* Starting host programs: no shell, no inherited descriptors, no inherited signal state. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

#define SPAWN_FDS_MAX 16

typedef struct Spawn {
    const char *const *argv; /* argv[0] is the program's path; ends with NULL */
    const char *const *env;  /* NULL for none */
    const int *fds;          /* fds[i] becomes descriptor i; -1 gives /dev/null */
    size_t fd_count;         /* 0, 1 and 2 are /dev/null if not given; all others are closed */
    bool new_session;        /* out of reach of the terminal's signals */
} Spawn;

/* Returns the child's id. */
pid_t spawn(const Spawn *request, Error *error);
/* For a program that will hold very many descriptors, before it does and before it has threads.
 * From then on a spawn costs the same however many it holds. */
void spawn_reserve_descriptors(void);

/* Runs a program to its end and returns its exit status, 128 + N for signal N. Blocks, so it is
 * for start-up and the CLI. `input`, `out` and `err` may be NULL; at most 16 MiB is collected. */
int spawn_and_wait(const char *const *argv, const char *const *env, const Buf *input, Buf *out,
                   Buf *err, unsigned timeout_ms, Error *error);

/* The first executable file called `name` in the absolute folders of `search`, a PATH; or NULL. */
char *find_program(const char *name, const char *search);

/* A descriptor that is readable once the process has ended, and through which it can be signalled
 * with no risk of hitting a later process with the same id. */
int process_handle(pid_t pid);
int process_handle_signal(int handle, int signal);
