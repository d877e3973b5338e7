/* All that is particular to one virtual machine monitor: see qemu.c and firecracker.c. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

#define MONITOR_THREADS 32 /* besides one for each processor, with those of its helpers */
#define KVM_DEVICE "/dev/kvm"
#define KVM_FIX                                                                                    \
    "Use a host with hardware virtualisation and join the `kvm` group. --allow-emulation runs "    \
    "QEMU without it, which is slow and is no security boundary"
/* A panic, as when hutch-init ends, becomes a reset, and a reset ends the monitor. */
#define KERNEL_OPTIONS "panic=-1 quiet swiotlb=noforce i8042.noaux i8042.nokbd cryptomgr.notests"

/* In the jail. */
#define MONITOR_FILES "/boot"
#define MONITOR_KERNEL MONITOR_FILES "/kernel"
#define MONITOR_INITRD MONITOR_FILES "/initrd"
/* For a monitor that `takes_paths`. */
#define MONITOR_FOLDER "/tmp"
#define MONITOR_DISK MONITOR_FOLDER "/disk"
#define MONITOR_CONTROL MONITOR_FOLDER "/control" /* it listens there */
#define MONITOR_VSOCK MONITOR_FOLDER "/vsock"     /* it connects to this path, "_" and a port */

typedef struct Monitor Monitor;

/* The machine to make. Paths are the host's. */
typedef struct MonitorSetup {
    const Monitor *monitor;
    const char *program, *kernel, *initrd;
    bool kvm;
    uint64_t ram_bytes;
    unsigned cpus;
    int channel, boot; /* the ports of wire/boot.h */
    int disk;          /* speaks NBD; or -1 */
    int control;       /* for `save` and `restore`; or -1 */
    int share;         /* speaks vhost-user for virtio-fs; or -1 */
    int snapshot;      /* to resume instead of booting; or -1 */
    const char *snapshot_path;
    int saved[2]; /* empty files, if it `takes_paths` and may be saved; or -1 */
} MonitorSetup;

/* What decides whether a monitor can run a sandbox. */
typedef struct MonitorNeeds {
    const char *kernel;
    unsigned cpus;
    bool shares;   /* it has a writable mount */
    bool is_named; /* by the policy */
} MonitorNeeds;

struct Monitor {
    const char *name;
    bool emulates;
    bool needs_elf; /* it cannot unpack a kernel */
    /* It is given no sockets. Its disk is a file, its ports are on vsock, and relay.h carries those
     * and `control`. */
    bool takes_paths;

    /* The program's path, or what to install or change. */
    int (*find)(const MonitorNeeds *needs, char **out, Error *error);
    /* What it needs in MONITOR_FILES besides the kernel and RAM disk. May be NULL. */
    int (*add_files)(const MonitorSetup *setup, Layout *jail, Error *error);
    void (*arguments)(const MonitorSetup *setup, Strv *out);
    /* These block, for as long as `control` lets a read wait. */
    int (*save)(int control, const int saved[static 2], int file, Error *error);
    int (*restore)(int control, int file, Error *error);
};

extern const Monitor QEMU_MONITOR, FIRECRACKER_MONITOR;
