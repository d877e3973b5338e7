/* Gives the code an affinity mask of as many CPUs as its limit, since that is how most programs
 * count them, and moves it when others take those CPUs. This is no limit: the code may change its
 * mask, and a failure here only leaves it wider. hutch-init itself runs anywhere. */
#pragma once

#include <sys/types.h>

/* Takes the host's own /proc/stat, or -1, with which the code is never moved. */
void affinity_keep_host_stat(int fd);
/* Before a process is started. If the sandbox has no other, its CPUs are chosen anew. */
void affinity_renew(unsigned count);
/* For a process that has one thread so far, or for the caller if `pid` is 0. */
void affinity_apply(pid_t pid);
/* The code may be about to work: look soon at whether it has to wait for its CPUs. */
void affinity_watch(void);
