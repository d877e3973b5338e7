/* All that is particular to one virtual machine monitor. qemu.c is the only implementation. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define MONITOR_THREADS 32 /* besides one for each processor, with those of its helpers */
#define KVM_DEVICE "/dev/kvm"
#define KVM_FIX                                                                                    \
    "Use a host with hardware virtualisation and join the `kvm` group. --allow-emulation runs "    \
    "without it, which is slow and is no security boundary"

/* The machine to make. Paths are as the monitor sees them, and descriptors are its own. */
typedef struct MonitorSetup {
    const char *program, *kernel, *initrd;
    bool kvm;
    uint64_t ram_bytes;
    unsigned cpus;
    int channel, boot; /* the ports of wire/boot.h */
    int disk;          /* speaks NBD */
    int control;       /* for the two functions below; or -1 */
    int share;         /* speaks vhost-user for virtio-fs; or -1 */
    int snapshot;      /* to resume instead of booting; or -1 */
} MonitorSetup;

/* The program's path, or what to install. */
int monitor_find(char **out, Error *error);
void monitor_arguments(const MonitorSetup *setup, Strv *out);

/* These block, for as long as the other end of `control` lets a read wait. */
int monitor_save(int control, int file, Error *error);
int monitor_restore(int control, int file, Error *error);
