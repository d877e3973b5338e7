/* A sandbox's storage on the host's disk, as the engine sees it. All the work is done by a process
 * of the disk's own, hutch-disk, so the loop never waits for a filesystem, the bound holds whatever
 * the loop is doing, and the files are removed even if hutch is killed. */
#pragma once

#include "limits/limiter.h"

typedef struct Disks Disks;
typedef struct Disk Disk;

/* Starts to sweep away what was left when a keeper was killed. */
Disks *disks_new(struct event_base *base);
/* Whether nothing is being kept or removed. */
bool disks_are_idle(const Disks *disks);
/* Once they are idle. Accepts NULL. */
void disks_free(Disks *disks);
/* Whether the state folder can hold a disk. The error names the fix. */
int disk_check_host(Error *error);

typedef struct DiskSpec {
    uint64_t bytes;
    /* An empty folder to use instead of a new disk, or NULL. Its bound is sampled and its contents
     * are left for the caller, who must keep other users out with a 0700 folder above it. */
    const char *folder;
    /* Each is called from the loop, at most once. `path` is for LaunchRequest. `failed` may follow
     * `ready`: nothing bounds the disk then, so the sandbox must be killed. */
    void (*ready)(void *arg, const char *path, bool hard);
    void (*failed)(void *arg, const Error *why);
    void *arg;
} DiskSpec;

int disk_new(Disks *disks, const DiskSpec *spec, Disk **out, Error *error);
/* Names the sandbox's PID 1, which the keeper kills when the disk is overdrawn. */
int disk_guard(Disk *disk, pid_t init, Error *error);
/* Why the keeper has killed it, if it has. Accepts NULL. */
DiskExcess disk_excess(Disk *disk);
/* Returns at once; the files are removed in the background. Accepts NULL. */
void disk_release(Disk *disk);
