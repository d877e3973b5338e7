/* A library that writes the memory of the process that calls it, which must have one thread. As
 * with setjmp(), the call returns a second time, in each process that restore.c makes of it.
 *
 * It carries memory, registers, signal handlers and what the C library has told the kernel of its
 * thread. Descriptors and the rest are the caller's: see language/assets/hutch_memory.py. */
#include "guest/memory/image.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED Arrival hutch_arrival;
EXPORTED const char *hutch_refusal;

/* `out` gets runs of memory, each after an Extent that says where it belongs. Returns 0 once it
 * has, 1 in a restored process, or -1 with hutch_refusal set. The other arguments are glibc's
 * __rseq_offset and __rseq_size, or 0. */
EXPORTED int hutch_save(int out, long rseq_offset, unsigned rseq_size);

/* In a restored process: has /proc show this command line, and the restorer's variables. */
EXPORTED void hutch_set_command(const char *words, unsigned size);

/* A hash of the sizes and times of some files, whose paths each end with a NUL. Python would touch
 * many pages to work that out, and a restored process pays for each. */
EXPORTED int hutch_sign_files(const char *paths, unsigned size);

static int refuse(const char *reason) {
    hutch_refusal = reason;
    return -1;
}

#ifndef __x86_64__

int hutch_save(int out, long rseq_offset, unsigned rseq_size) {
    return refuse("only on x86-64 can an interpreter be saved");
}

void hutch_set_command(const char *words, unsigned size) {
}

int hutch_sign_files(const char *paths, unsigned size) {
    return 0;
}

#else

#include <signal.h>

#include "guest/memory/bare.h"
#include "wire/places.h"

#define TEXT_BYTES_MAX (32 << 20)
#define SIGNAL_COUNT 64
#define RSEQ_SIGNATURE 0x53053053
#define ARCH_GET_XCOMP_PERM 0x1022
#define ARCH_REQ_XCOMP_PERM 0x1023
#define ARCH_SHSTK_STATUS 0x5005
#define AMX_TILE_DATA 18
/* Bits of /proc/self/pagemap. */
#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
/* A gap up to this size costs less to write than another extent does to map. */
#define GAP_MAX (16 * PAGE)

/* What the kernel holds for the thread. It is here so that it is saved with the rest. */
static struct {
    void *jump[5];
    uint64_t actions[SIGNAL_COUNT][4], mask, extended_states;
    stack_t signal_stack;
    int *cached_id;
    char name[16];
    uint32_t sse_control;
    uint16_t x87_control;
} thread;
static struct prctl_mm_map saved_bounds;

/* A shared mapping, so that it merges with none of the process's, and is left out. */
typedef struct Work {
    MemoryHeader header;
    Region regions[REGIONS_MAX];
    Extent extents[EXTENTS_MAX];
    char paths[PATHS_BYTES_MAX];
    uint32_t last_path;
    int pagemap;
    uint64_t pages[PAGE];
    char text[TEXT_BYTES_MAX];
} Work;

/* One entry of /proc/self/smaps. */
typedef struct Mapping {
    Region region;
    const char *name;
    bool has_own_pages, is_device;
} Mapping;

static bool starts_with(const char *text, const char *start) {
    while (*start && *text == *start)
        text++, start++;
    return !*start;
}

static bool contains(const char *text, const char *part) {
    while (*text && !starts_with(text, part))
        text++;
    return *text;
}

/* Also passes the character after it. */
static uint64_t take_number(char **text, unsigned base) {
    uint64_t value = 0;
    while (**text == ' ')
        ++*text;
    for (char c; ((c = *(*text)++) >= '0' && c <= '9') || (base == 16 && c >= 'a' && c <= 'f');)
        value = value * base + (uint64_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    return value;
}

static char *take_line(char **text) {
    char *line = *text;
    while (**text && **text != '\n')
        ++*text;
    if (**text)
        *(*text)++ = '\0';
    return line;
}

static int read_text(Work *work, const char *path) {
    long fd = SYSCALL(open, path, O_RDONLY), got = fd;
    size_t size = 0;
    while (fd >= 0 && (got = SYSCALL(read, fd, work->text + size, TEXT_BYTES_MAX - 1 - size)) > 0)
        size += (size_t)got;
    SYSCALL(close, fd);
    work->text[size] = '\0';
    return got < 0 || size == TEXT_BYTES_MAX - 1 ? refuse("its /proc cannot be read") : 0;
}

static void take_mapping(char **text, Mapping *out) {
    char *at = take_line(text);
    Region *region = &out->region;
    region->start = take_number(&at, 16);
    region->end = take_number(&at, 16);
    region->protection =
        (at[0] == 'r') * PROT_READ | (at[1] == 'w') * PROT_WRITE | (at[2] == 'x') * PROT_EXEC;
    region->flags = at[3] == 's' ? REGION_SHARED : 0;
    at += 4;
    region->file_offset = take_number(&at, 16);
    take_number(&at, 16); /* the device, in two parts */
    take_number(&at, 16);
    region->file_inode = take_number(&at, 10);
    while (at[-1] && *at == ' ')
        at++;
    out->name = at[-1] ? at : "";
    region->extent_count = region->path = 0;
    out->has_own_pages = out->is_device = false;
    while (**text >= 'A' && **text <= 'Z') {
        char *line = take_line(text);
        if (starts_with(line, "Anonymous:") || starts_with(line, "Swap:"))
            out->has_own_pages |= !contains(line, " 0 kB");
        if (!starts_with(line, "VmFlags:"))
            continue;
        out->is_device = contains(line, " io") || contains(line, " pf");
        region->flags |= contains(line, " gd") * REGION_GROWS_DOWN |
                         contains(line, " wf") * REGION_WIPED_ON_FORK |
                         contains(line, " mw") * REGION_MAY_WRITE;
    }
}

static int add_pages(Work *work, Region *region, uint64_t start, uint64_t size) {
    uint64_t count = work->header.extent_count;
    Extent *last = region->extent_count ? &work->extents[count - 1] : NULL;
    /* In a mapped file, a page between two of the process's own is sure to exist. */
    if (last && start - (last->start + last->size) <= GAP_MAX) {
        last->size = start + size - last->start;
        return 0;
    }
    if (count == EXTENTS_MAX)
        return refuse("its memory is in too many pieces");
    work->extents[work->header.extent_count++] = (Extent){start, size};
    region->extent_count++;
    return 0;
}

/* Those that were written, and so are neither zero nor as the file has them. */
static int add_own_pages(Work *work, Region *region, uint64_t start, uint64_t end) {
    for (uint64_t at = start; at < end;) {
        uint64_t count = (end - at) / PAGE < PAGE ? (end - at) / PAGE : PAGE;
        if (SYSCALL(pread64, work->pagemap, work->pages, count * 8, at / PAGE * 8) !=
            (long)count * 8)
            return refuse("this kernel does not say which pages are in use");
        for (uint64_t i = 0; i < count; i++, at += PAGE)
            if ((work->pages[i] & (PAGE_PRESENT | PAGE_SWAPPED)) &&
                !(work->pages[i] & PAGE_OF_FILE) && add_pages(work, region, at, PAGE) < 0)
                return -1;
    }
    return 0;
}

/* Whether the next sandbox will have this very file. hutch's own are made anew for each. */
static bool refer_to_file(Work *work, Mapping *mapping) {
    static struct stat status;
    size_t size = length_of(mapping->name) + 1;
    if (mapping->name[0] != '/' || starts_with(mapping->name, SANDBOX_ASSETS "/") ||
        starts_with(mapping->name, "/dev/") || SYSCALL(stat, mapping->name, &status) < 0 ||
        size > PATHS_BYTES_MAX - work->header.paths_size)
        return false;
    const char *last = work->paths + work->last_path;
    if (!starts_with(last, mapping->name) || last[size - 1]) {
        work->last_path = (uint32_t)work->header.paths_size;
        copy_memory(work->paths + work->last_path, mapping->name, size);
        work->header.paths_size += size;
    }
    mapping->region.path = work->last_path;
    mapping->region.file_size = (uint64_t)status.st_size;
    mapping->region.file_modified_ns = modified_ns(&status);
    return true;
}

static bool is_shared_twice(const Work *work, const Region *region) {
    for (const Region *at = work->regions; at < work->regions + work->header.region_count; at++)
        if ((at->flags & REGION_SHARED) && !at->path && at->file_inode == region->file_inode)
            return true;
    return false;
}

/* A restored process has its memory in many mappings, which become few again here. */
static Region *add_region(Work *work, const Region *region) {
    uint64_t count = work->header.region_count;
    Region *last = count ? &work->regions[count - 1] : NULL;
    if (last && last->end == region->start && !last->path && !region->path &&
        last->protection == region->protection && last->flags == region->flags &&
        !(region->flags & REGION_SHARED)) {
        last->end = region->end;
        return last;
    }
    if (count == REGIONS_MAX)
        return NULL;
    copy_memory((char *)&work->regions[count], (const char *)region, sizeof *region);
    return &work->regions[work->header.region_count++];
}

static int add_mapping(Work *work, Mapping *mapping) {
    MemoryHeader *header = &work->header;
    const char *name = mapping->name;
    uint64_t start = mapping->region.start, end = mapping->region.end;
    if (start == (uint64_t)work || starts_with(name, "[vsyscall]"))
        return 0;
    if ((starts_with(name, "[vdso]") || starts_with(name, "[vvar")) &&
        header->kernel_part_count < KERNEL_PARTS_MAX) {
        header->vdso = starts_with(name, "[vdso]") ? start : header->vdso;
        header->kernel_parts[header->kernel_part_count++] = (Extent){start, end - start};
        return 0;
    }
    if (mapping->is_device)
        return refuse("it has a device's memory mapped");
    bool whole = mapping->region.file_inode && !refer_to_file(work, mapping);
    if (whole && (mapping->region.flags & REGION_SHARED) && is_shared_twice(work, &mapping->region))
        return refuse("it has the same shared memory mapped twice");
    /* The gaps in a library may lie beyond the end of its file. */
    whole &= mapping->region.protection || starts_with(name, SANDBOX_SAVED "/");
    Region *region = add_region(work, &mapping->region);
    if (!region)
        return refuse("it has too many mappings");
    if ((whole || mapping->has_own_pages) && !(region->protection & PROT_READ))
        SYSCALL(mprotect, start, end - start, PROT_READ);
    if (whole)
        return add_pages(work, region, start, end - start);
    return mapping->has_own_pages ? add_own_pages(work, region, start, end) : 0;
}

/* From fields 26 to 28 and 45 to 51 of /proc/self/stat, which follow the name's parenthesis. */
static int read_bounds(Work *work) {
    static uint64_t fields[52];
    struct prctl_mm_map *bounds = &work->header.bounds;
    if (read_text(work, "/proc/self/stat") < 0)
        return -1;
    char *at = work->text + length_of(work->text);
    while (at > work->text && *at != ')')
        at--;
    for (size_t i = 3; i < sizeof fields / sizeof *fields; i++) {
        while (*at && *at++ != ' ')
            continue;
        char *digits = at;
        fields[i] = take_number(&digits, 10);
    }
    bounds->start_code = fields[26], bounds->end_code = fields[27];
    bounds->start_stack = fields[28];
    bounds->start_data = fields[45], bounds->end_data = fields[46];
    bounds->start_brk = fields[47], bounds->brk = (uint64_t)SYSCALL(brk, 0);
    bounds->arg_start = fields[48], bounds->arg_end = fields[49];
    bounds->env_start = fields[50], bounds->env_end = fields[51];
    bounds->exe_fd = UINT32_MAX;
    copy_memory((char *)&saved_bounds, (const char *)bounds, sizeof *bounds);
    return 0;
}

static int write_all(int out, uint64_t start, uint64_t size) {
    for (long wrote; size > 0; start += (uint64_t)wrote, size -= (uint64_t)wrote)
        if ((wrote = SYSCALL(write, out, start, size)) <= 0)
            return refuse("a part of its memory cannot be read");
    return 0;
}

static int write_image(const Work *work, int out) {
    static Extent tables;
    const MemoryHeader *header = &work->header;
    tables = (Extent){RESTORER_START, memory_tables_size(header)};
    if (write_all(out, (uint64_t)&tables, sizeof tables) < 0 ||
        write_all(out, (uint64_t)header, sizeof *header) < 0 ||
        write_all(out, (uint64_t)work->regions, header->region_count * sizeof(Region)) < 0 ||
        write_all(out, (uint64_t)work->extents, header->extent_count * sizeof(Extent)) < 0 ||
        write_all(out, (uint64_t)work->paths, header->paths_size) < 0)
        return -1;
    for (const Extent *at = work->extents; at < work->extents + header->extent_count; at++)
        if (write_all(out, (uint64_t)at, sizeof *at) < 0 || write_all(out, at->start, at->size) < 0)
            return -1;
    return 0;
}

static void resume(void) {
    __builtin_longjmp(thread.jump, 1);
}

/* Its own frames change as the stack is written, but lie below the one that resume() returns to. */
__attribute__((noinline)) static int save_memory(int out) {
    static Mapping mapping;
    long address = SYSCALL(mmap, 0, sizeof(Work), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return refuse("there is no memory left to save it with");
    Work *work = (Work *)address;
    MemoryHeader *header = &work->header;
    header->version = MEMORY_VERSION;
    header->machine = describe_machine();
    header->resume = resume;
    header->arrival = &hutch_arrival;
    header->paths_size = 1;
    SYSCALL(arch_prctl, ARCH_GET_FS, &header->thread_pointer);
    work->pagemap = (int)SYSCALL(open, "/proc/self/pagemap", O_RDONLY);
    if (read_bounds(work) < 0 || read_text(work, "/proc/self/smaps") < 0)
        return -1;
    for (char *text = work->text; *text;) {
        take_mapping(&text, &mapping);
        if (add_mapping(work, &mapping) < 0)
            return -1;
    }
    return write_image(work, out);
}

static int save_thread(void) {
    uint64_t all = UINT64_MAX, shadow_stack = 0;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &thread.mask, sizeof all);
    SYSCALL(arch_prctl, ARCH_SHSTK_STATUS, &shadow_stack);
    if (shadow_stack)
        return refuse("it has a shadow stack");
    /* glibc keeps the thread's id in the place that it has the kernel clear. */
    if (SYSCALL(prctl, PR_GET_TID_ADDRESS, &thread.cached_id) < 0 || !thread.cached_id ||
        *thread.cached_id != SYSCALL(gettid, 0))
        return refuse("it needs glibc, and a Linux kernel with CONFIG_CHECKPOINT_RESTORE");
    for (int i = 0; i < SIGNAL_COUNT; i++)
        SYSCALL(rt_sigaction, i + 1, NULL, thread.actions[i], sizeof all);
    SYSCALL(sigaltstack, NULL, &thread.signal_stack);
    SYSCALL(prctl, PR_GET_NAME, thread.name);
    SYSCALL(arch_prctl, ARCH_GET_XCOMP_PERM, &thread.extended_states);
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(thread.sse_control), "=m"(thread.x87_control));
    return 0;
}

static void restore_thread(long rseq_offset, unsigned rseq_size) {
    uint64_t pointer = 0;
    __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(thread.sse_control), "m"(thread.x87_control));
    if (thread.extended_states >> AMX_TILE_DATA & 1)
        SYSCALL(arch_prctl, ARCH_REQ_XCOMP_PERM, AMX_TILE_DATA);
    *thread.cached_id = (int)SYSCALL(set_tid_address, thread.cached_id);
    SYSCALL(arch_prctl, ARCH_GET_FS, &pointer);
    if (rseq_size > 0)
        SYSCALL(rseq, pointer + (uint64_t)rseq_offset, rseq_size < 32 ? 32 : rseq_size, 0,
                RSEQ_SIGNATURE);
    SYSCALL(prctl, PR_SET_NAME, thread.name);
    SYSCALL(sigaltstack, &thread.signal_stack, NULL);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        SYSCALL(rt_sigaction, i + 1, thread.actions[i], NULL, sizeof thread.mask);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &thread.mask, NULL, sizeof thread.mask);
}

int hutch_save(int out, long rseq_offset, unsigned rseq_size) {
    if (save_thread() < 0)
        return -1;
    if (__builtin_setjmp(thread.jump) == 0) {
        /* Not a tail call, which would give this frame away. */
        volatile int result = save_memory(out);
        return result;
    }
    SYSCALL(munmap, RESTORER_START, RESTORER_SIZE);
    restore_thread(rseq_offset, rseq_size);
    return 1;
}

int hutch_sign_files(const char *paths, unsigned size) {
    static struct stat status;
    uint64_t hash = HASH_START;
    for (const char *path = paths; path < paths + size; path += length_of(path) + 1) {
        long result = SYSCALL(stat, path, &status);
        const long facts[] = {result ?: status.st_size, result ?: (long)modified_ns(&status),
                              result ?: status.st_ctim.tv_sec, result ?: status.st_ctim.tv_nsec};
        hash = hash_bytes(hash, facts, sizeof facts);
    }
    return (int)(hash ^ hash >> 32);
}

void hutch_set_command(const char *words, unsigned size) {
    Arrival *given = &hutch_arrival;
    char *variables = given->text, *end = given->text + given->size;
    if (size > sizeof given->text - given->size)
        return;
    for (uint32_t i = 0; i < given->argument_count; i++)
        variables += length_of(variables) + 1;
    copy_memory(end, words, size);
    saved_bounds.env_start = (uint64_t)variables;
    saved_bounds.env_end = saved_bounds.arg_start = (uint64_t)end;
    saved_bounds.arg_end = (uint64_t)end + size;
    saved_bounds.brk = (uint64_t)SYSCALL(brk, 0);
    SYSCALL(prctl, PR_SET_MM, PR_SET_MM_MAP, &saved_bounds, sizeof saved_bounds);
}

#endif
