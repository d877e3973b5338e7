/* A process's memory as a folder. save.c writes it from inside the process, and restore.c turns
 * itself into that process again. Both run in the sandbox with the code's rights, so neither need
 * distrust the files, and the host never parses them.
 *
 * The folder has a sparse file for each MEMORY_CHUNK of addresses that is in use, named by its
 * number in decimal, so that two snapshots can share the chunks that are alike. At RESTORER_START,
 * where the process has nothing, are a MemoryHeader and its Regions, Extents and paths. Only x86-64
 * has this. */
#pragma once

#include <linux/prctl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It changes with this format, and with what the engine asks of the Python driver in the image. */
#define MEMORY_VERSION 1

#define PAGE 4096UL
#define REGIONS_MAX 16384
#define EXTENTS_MAX 65536
#define PATHS_BYTES_MAX (2 << 20)
#define KERNEL_PARTS_MAX 4
#define ARRIVAL_BYTES_MAX (512 << 10)
/* Where the restorer is linked: far from all that the kernel or a C library would choose. */
#define RESTORER_START 0x200000000000UL
#define RESTORER_SIZE 0x10000000UL

/* Pages whose contents are in the chunks. */
typedef struct Extent {
    uint64_t start, size;
} Extent;

enum { REGION_SHARED = 1, REGION_GROWS_DOWN = 2, REGION_WIPED_ON_FORK = 4, REGION_MAY_WRITE = 8 };

/* A mapping. Apart from its extents it has the contents of its file, or zeros. */
typedef struct Region {
    uint64_t start, end;
    uint32_t protection, flags;
    uint32_t extent_count; /* they follow those of the regions before it */
    uint32_t path;         /* an offset in the paths; 0 for no file */
    uint64_t file_offset, file_inode, file_size, file_modified_ns;
} Region;

/* What the restorer was started with. */
typedef struct Arrival {
    uint32_t argument_count, size;
    char text[ARRIVAL_BYTES_MAX]; /* the arguments and then the variables, each with its NUL */
} Arrival;

typedef struct MemoryHeader {
    uint64_t version, machine;
    uint64_t region_count, extent_count, paths_size;
    uint64_t thread_pointer;
    void (*resume)(void);
    Arrival *arrival;
    /* The vDSO and its data, which cannot be made, only moved. */
    uint64_t vdso, kernel_part_count;
    Extent kernel_parts[KERNEL_PARTS_MAX];
    struct prctl_mm_map bounds; /* of the heap, the arguments and the like */
} MemoryHeader;

static inline uint64_t memory_tables_size(const MemoryHeader *header) {
    return sizeof *header + header->region_count * sizeof(Region) +
           header->extent_count * sizeof(Extent) + header->paths_size;
}
