/* A running virtual machine, as hutch-vm talks to it. A process has one at a time. */
#pragma once

#include "backend/microvm/jail.h"

typedef struct Machine {
    int boot, control, log;
    int saved[2]; /* as in MonitorSetup */
    pid_t root;
} Machine;

#define MACHINE_NONE ((Machine){-1, -1, -1, {-1, -1}})

/* Returns once the guest answers. `spec` needs no `boot`, `control` or `log`, and its `channel` may
 * be -1. No single wait, here or later, is longer than `patience_s`. The machine needs stopping
 * even after a failure. */
int machine_start(Machine *machine, JailSpec spec, unsigned patience_s, Error *error);
/* Gives the guest its Boot, with the time and entropy filled in, and returns once it has built the
 * sandbox. */
int machine_boot(Machine *machine, Boot *boot, Error *error);
void machine_stop(Machine *machine);

/* These two may be called from a handler of SIGTERM. */
void machine_kill(void);
void machine_await_end(void);
