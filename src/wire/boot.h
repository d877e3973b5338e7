/* How a virtual machine's hutch-init is told what sandbox to build, before the channel is open.
 *
 * The machine has two ports and one disk. On the boot port the host sends packets, and the
 * guest answers each with an empty one, or with an Error's code and message. An empty packet only
 * asks whether the guest is there: until it gets a Boot, a guest is like any other, so that is when
 * a snapshot is taken. The port closes before any code can run. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

enum { PORT_CHANNEL = 1, PORT_BOOT };
/* They are virtio serial ports, unless the RAM disk has this file: then they are the host's ports
 * on vsock. Those connections do not outlive a snapshot, so the guest makes them again. */
#define VSOCK_MARK "vsock"

/* The disk's size is always the same, so that one snapshot suits any files. It is a row of
 * volumes. The first two are EROFS, whose top folder has an entry for each of its mounts. The last
 * is the ext4 of a layout with `disk_bytes`, and only that can be written. */
enum { VOLUME_USR, VOLUME_REST, VOLUME_SCRATCH, VOLUME_COUNT };
#define USR_ENTRY "usr"
/* In VOLUME_REST, for a writable root: all of the image's layers as one. */
#define ROOT_ENTRY "root"
/* With a writable root, what the guest's kernel calls the code's id 0. VOLUME_REST does so too. */
#define GUEST_ROOT_ID 0x100000U
#define VOLUME_BYTES ((uint64_t)1 << 42)
/* Writable mounts are likewise the entries of one virtio-fs share. */
#define SHARE_TAG "share"

/* Folders of the initial RAM disk, whose modules are loaded in the order of their names. */
#define BOOT_MODULES "modules"
#define SHARE_MODULES "share-modules"
#define DISK_MODULES "disk-modules"
#define ROOT_MODULES "root-modules"

typedef struct Boot {
    uint8_t entropy[64];
    uint64_t unix_ns;
    uint64_t memory_bytes, processes;
    Layout layout;
} Boot;

void put_boot(Buf *buf, const Boot *boot);
void get_boot(Reader *reader, Boot *boot);

/* Where a mount that is not writable lies. */
unsigned volume_of(const LayoutMount *mount);
/* What a layout's mount is called in its volume or the share. */
char *entry_name(const LayoutMount *mount, size_t number);

int packet_send(int fd, const Buf *packet);
/* -EPIPE if the stream ends first, and -EMSGSIZE for more than `max` bytes. */
int packet_receive(int fd, size_t max, Buf *out);
