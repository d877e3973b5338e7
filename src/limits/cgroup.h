/* What cgroup v1 and v2 have in common: finding this process's own cgroup, and making, reading and
 * removing children of it. */
#pragma once

#include "base/buf.h"
#include "limits/limiter_method.h"

#define CGROUP_PERIOD_US 100000 /* the kernel's default */

struct CgroupView {
    Buf membership; /* /proc/self/cgroup */
    Buf mounts;     /* /proc/self/mountinfo */
};

int cgroup_view_read(CgroupView *view, Error *error);
void cgroup_view_clear(CgroupView *view);
/* `controller` names a v1 hierarchy, and "" the v2 one. Both return NULL if there is none. */
char *cgroup_own_path(const CgroupView *view, const char *controller);
char *cgroup_own_folder(const CgroupView *view, const char *controller);

/* A cgroup of the caller's, in which hutch makes its own. */
typedef struct CgroupHome {
    int dir;
    char *folder;
    uint32_t owner;
    Strv lingering; /* children that the kernel would not remove yet */
} CgroupHome;

/* A number for this process to mark its cgroups with. */
uint32_t cgroup_new_owner(void);
/* Claims `owner` for as long as this process lives, and sweeps up after owners that are gone. The
 * home needs closing even after a failure. */
int cgroup_home_open(CgroupHome *home, const char *folder, uint32_t owner, Error *error);
void cgroup_home_close(CgroupHome *home);

char *cgroup_child_name(uint32_t owner, const char *id);
int cgroup_make(const CgroupHome *home, const char *child, Error *error);
void cgroup_remove(CgroupHome *home, const char *child);

/* These take a file of a child; "." is the home itself. */
int cgroup_open_file(const CgroupHome *home, const char *child, const char *file, int flags);
printf_like(5, 6) int cgroup_set(const CgroupHome *home, const char *child, const char *file,
                                 Error *error, const char *format, ...);
/* The number after `key` at the start of a line, or with "" the file's first. */
bool cgroup_get(const CgroupHome *home, const char *child, const char *file, const char *key,
                uint64_t *out);
/* The part of `used` bytes that is not cached files, which the kernel can simply drop. */
uint64_t cgroup_uncached(const CgroupHome *home, const char *child, bool is_v1, uint64_t used);
/* Microseconds in each period. */
uint64_t cgroup_cpu_quota(double cpus);

typedef struct CgroupSet {
    LimitGroup limit_group;
    char *name;
    int peak;      /* v2: memory.peak, once it has been measured; else -1 */
    uint64_t ooms; /* v2: the times that its own limit has been hit */
} CgroupSet;

CgroupSet *cgroup_set_new(Limiter *limiter, uint32_t owner, const char *id);
