/* What the engine asks of hutch-vm, the program that prepares, confines and supervises one
 * machine. */
#pragma once

#include "backend/microvm/monitor.h"
#include "limits/limiter.h"
#include "wire/layout.h"

/* Its descriptors. The channel is 0, and 2 is for progress. */
enum {
    VM_PLAN_FD = 3, /* a file holding the VmPlan */
    VM_REPORT_FD,   /* a pipe for VmReports, which ends when nothing of the machine is left */
    VM_CGROUPS_FD,  /* the first of the limit group's cgroup descriptors */
};

typedef struct VmPlan {
    const Monitor *monitor;
    char *program, *kernel;           /* paths */
    char *disk_folder;                /* for a layout with `disk_bytes` */
    uint64_t memory_bytes, processes; /* for the code */
    uint64_t ram_bytes;
    unsigned cpus;
    unsigned trial_s; /* how long a trial boot on KVM may take */
    bool may_emulate;
    bool pooled;
    bool cgroup2; /* the one cgroup descriptor is a v2 folder, not a v1 `tasks` file */
    unsigned cgroup_fd_count;
    Layout layout;
} VmPlan;

void put_vm_plan(Buf *buf, const VmPlan *plan);
void get_vm_plan(Reader *reader, VmPlan *plan);
void vm_plan_clear(VmPlan *plan);

/* One comes when the machine is up, before it has its Boot, and one with an error if it fails. */
typedef struct VmReport {
    pid_t root; /* all that is in the limit group descends from it */
    bool kvm, restored;
    Error error;
} VmReport;
