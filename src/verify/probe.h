/* hutch-probe: the half of `hutch verify` that runs inside. It is static, so it needs nothing of
 * the image. Every probe is harmless where nothing stops it: it reads, touches only canaries, or
 * passes arguments that the kernel must reject.
 *
 *   hutch-probe survey FACT=VALUE...   prints BOUNDARY, VERDICT and NAME on a line for each probe
 *   hutch-probe STRAIN AMOUNT          uses up to AMOUNT of one limited resource */
#pragma once

#include "base/strv.h"

#define PROBE_PATH "/opt/hutch/probe"
/* Visible in the sandbox, but outside all that Landlock grants. */
#define UNGRANTED_PATH "/opt/ungranted"
#define CANARY_VARIABLE "HUTCH_VERIFY_CANARY"
#define SURVEY_END "end"

typedef enum Verdict { HELD = 'h', FAILED = 'f', NOT_ENFORCED = 'n' } Verdict;

/* What the host said of itself; "" if it said nothing. */
const char *fact(const char *name);
const Strv *all_facts(void);

printf_like(3, 4) void report(const char *boundary, Verdict verdict, const char *format, ...);

static inline Verdict held_if(bool held) {
    return held ? HELD : FAILED;
}

/* The start of a file, or "" if it cannot be read. Holds until the next call. */
const char *peek(const char *path);
bool can_open(const char *path, int flags);

void probe_kernel(void);
/* In place of the probes that expect no privileges and a read-only root. */
void probe_root(void);
bool can_trace(void);
void probe_tracing(void);
void probe_filesystem(void);
void probe_network(void);
void probe_credentials(void);
/* Returns the exit status. */
int probe_strain(const char *name, const char *argument);
