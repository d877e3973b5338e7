/* The confinement that is the same on every backend. hutch-init applies it to itself, so it has no
 * more rights than the code, and everything that it starts inherits it. */
#pragma once

#include "guest/core/applied.h"
#include "guest/core/uplink.h"

StreamService setup_serve;

/* Before the setup: the code is to be a fork of a template, which confines itself. */
void setup_expect_fork(void);
bool setup_expects_fork(void);

/* Before the setup: takes Handover.proc. */
void setup_keep_proc(int fd);

bool setup_tried(void);
/* Answers the refused calls of this seccomp listener, or of none for -1, in place of the last. */
void setup_listen(int refusals);
/* A refused call is reported once. A new run begins, which must hear of its own. */
void setup_report_anew(void);
