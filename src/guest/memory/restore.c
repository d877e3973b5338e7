/* Becomes the process that save.c wrote. Its arguments are that folder, and the command that starts
 * the same interpreter afresh. If anything is amiss, it says so on the driver's descriptor, as
 * {"lost": REASON}, and runs that command instead. With no command, it fails with the reason.
 *
 * Large extents are mapped from their files, not read, so a start costs little at any size and
 * copies share every page that none of them writes. */
#include "guest/memory/image.h"

#ifndef __x86_64__

void _start(void);
void _start(void) {
    __builtin_trap(); /* Nothing is saved here, and what was elsewhere is not passed to this. */
}

#else

#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>

#include "guest/memory/bare.h"
#include "wire/places.h"

#define CONTROL 3
#define WORDS_MAX 4096
#define MAPPED_SIZE_MIN (4 * PAGE)
#define MAPPED_REGIONS_MAX 500
/* The kernel's parts wait here while the rest of our own memory goes. */
#define PARKING (RESTORER_START + RESTORER_SIZE / 2)
#define ADDRESSES_END 0x7ffffffff000UL

/* The kernel's stack may be where the saved process had something. */
__attribute__((used, aligned(16))) static char stack[16384];
__asm__(".text; .globl _start; _start: mov %rsp, %rdi; lea stack+16384(%rip), %rsp; call restore");
_Noreturn void restore(char **initial);

static Arrival arrival;
static char *words[WORDS_MAX], **variables; /* the arguments, NULL, the variables, NULL */

static long folder, chunk = -1, file = -1;
static uint64_t chunk_number;
static MemoryHeader header;
static Region regions[REGIONS_MAX];
static Extent extents[EXTENTS_MAX];
static char paths[PATHS_BYTES_MAX];
static const Region *mapped[MAPPED_REGIONS_MAX]; /* those with extents mapped from chunks */
static size_t mapped_count;

static void mask_signals(uint64_t mask) {
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static _Noreturn void give_up(const char *subject, const char *reason) {
    static char line[2 * PAGE] = "{\"lost\": \"";
    size_t start = length_of(line), size = start;
    for (; *subject && size < PAGE; subject++)
        line[size++] = *subject < ' ' || *subject > '~' || *subject == '"' || *subject == '\\'
                           ? '?'
                           : *subject;
    copy_memory(line + size, reason, length_of(reason));
    if (words[2]) {
        copy_memory(line + length_of(line), "\"}\n", 3);
        SYSCALL(write, CONTROL, line, length_of(line));
        mask_signals(0);
        SYSCALL(execve, words[2], words + 2, variables);
    }
    SYSCALL(write, 2, line + start, length_of(line + start));
    for (;;)
        SYSCALL(exit_group, 127);
}

static long must(long result) {
    if (result < 0)
        give_up("", "the kernel refused to rebuild its memory");
    return result;
}

/* Copies a list of strings off the kernel's stack. Returns what follows it there. */
static char **keep_words(char **list, char ***to) {
    for (; *list; list++) {
        size_t size = length_of(*list) + 1;
        if (size > sizeof arrival.text - arrival.size || *to + 3 > words + WORDS_MAX)
            SYSCALL(exit_group, 127);
        copy_memory(*(*to)++ = arrival.text + arrival.size, *list, size);
        arrival.size += size;
    }
    ++*to;
    return list + 1;
}

/* Opens the chunk that has `address`. Returns how many of the `size` bytes from there it has. */
static uint64_t seek_chunk(uint64_t address, uint64_t size) {
    static char name[24];
    char *digit = name + sizeof name - 1;
    uint64_t room = MEMORY_CHUNK - address % MEMORY_CHUNK;
    if (chunk < 0 || chunk_number != address / MEMORY_CHUNK) {
        uint64_t number = chunk_number = address / MEMORY_CHUNK;
        do
            *--digit = (char)('0' + number % 10);
        while (number /= 10);
        if (chunk >= 0)
            SYSCALL(close, chunk);
        if ((chunk = SYSCALL(openat, folder, digit, O_RDONLY | O_CLOEXEC)) < 0)
            give_up("", "a part of its saved memory is missing");
    }
    return size < room ? size : room;
}

/* Returns the address after what it has read. */
static uint64_t read_image(void *to, uint64_t address, uint64_t size) {
    for (uint64_t done = 0; done < size;) {
        uint64_t part = seek_chunk(address + done, size - done);
        long got =
            SYSCALL(pread64, chunk, (char *)to + done, part, (address + done) % MEMORY_CHUNK);
        if (got <= 0)
            give_up("", "its saved memory is cut short");
        done += (uint64_t)got;
    }
    return address + size;
}

static void read_tables(void) {
    folder = must(SYSCALL(open, words[1], O_PATH | O_CLOEXEC));
    uint64_t at = read_image(&header, RESTORER_START, sizeof header);
    if (header.version != MEMORY_VERSION || header.region_count > REGIONS_MAX ||
        header.extent_count > EXTENTS_MAX || header.paths_size > PATHS_BYTES_MAX ||
        header.kernel_part_count > KERNEL_PARTS_MAX)
        give_up("", "another version of hutch saved it");
    if (header.machine != describe_machine())
        give_up("", "it was saved under another kernel or processor");
    at = read_image(regions, at, header.region_count * sizeof *regions);
    at = read_image(extents, at, header.extent_count * sizeof *extents);
    read_image(paths, at, header.paths_size);
}

/* The same kernel gives the parts the same sizes and order. */
static void move_kernel_parts(uint64_t from_vdso, uint64_t to_vdso) {
    for (const Extent *at = header.kernel_parts;
         at < header.kernel_parts + header.kernel_part_count; at++)
        must(SYSCALL(mremap, at->start - header.vdso + from_vdso, at->size, at->size,
                     MREMAP_MAYMOVE | MREMAP_FIXED, at->start - header.vdso + to_vdso));
}

static void clear_memory(const Elf64_auxv_t *facts) {
    while (facts->a_type != AT_NULL && facts->a_type != AT_SYSINFO_EHDR)
        facts++;
    move_kernel_parts(facts->a_un.a_val, PARKING);
    must(SYSCALL(munmap, RESTORER_START + RESTORER_SIZE,
                 ADDRESSES_END - RESTORER_START - RESTORER_SIZE));
    move_kernel_parts(PARKING, header.vdso);
}

/* The descriptor lasts until another file is wanted. */
static long open_file(const Region *region) {
    static struct stat status;
    static const Region *last;
    bool shared = region->flags & REGION_SHARED;
    const char *path = paths + region->path;
    if (last && last->path == region->path && last->flags == region->flags)
        return file;
    if (last)
        SYSCALL(close, file);
    last = region;
    file = SYSCALL(open, path,
                   O_CLOEXEC | (shared && (region->flags & REGION_MAY_WRITE) ? O_RDWR : O_RDONLY));
    if (file < 0 || SYSCALL(fstat, file, &status) < 0 ||
        (uint64_t)status.st_size != region->file_size ||
        (!shared && modified_ns(&status) != region->file_modified_ns))
        give_up(path, ", which it had loaded, has changed or gone");
    return file;
}

static void fill_extent(const Region *region, const Extent *extent) {
    bool is_listed = mapped_count > 0 && mapped[mapped_count - 1] == region;
    /* A library's data follows its code, and needs no guard: nobody drops or grows it. */
    bool is_library = region->path && region > regions && region[-1].end == region->start &&
                      region[-1].file_inode == region->file_inode;
    if (extent->size < MAPPED_SIZE_MIN || (region->flags & ~REGION_MAY_WRITE) ||
        (!is_library && (region->path || (!is_listed && mapped_count == MAPPED_REGIONS_MAX)))) {
        read_image((void *)extent->start, extent->start, extent->size);
        return;
    }
    if (!is_listed && !is_library)
        mapped[mapped_count++] = region;
    for (uint64_t at = extent->start, end = at + extent->size, size; at < end; at += size) {
        size = seek_chunk(at, end - at);
        must(SYSCALL(mmap, at, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, chunk, at % MEMORY_CHUNK));
    }
}

static void make_region(const Region *region, const Extent *first) {
    uint64_t size = region->end - region->start;
    long fd = region->path ? open_file(region) : -1;
    uint32_t protection = region->extent_count ? PROT_READ | PROT_WRITE : region->protection;
    must(SYSCALL(mmap, region->start, size, protection,
                 MAP_FIXED_NOREPLACE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0) |
                     (region->flags & REGION_SHARED ? MAP_SHARED : MAP_PRIVATE) |
                     (region->flags & REGION_GROWS_DOWN ? MAP_GROWSDOWN : 0),
                 fd, fd < 0 ? 0 : region->file_offset));
    for (const Extent *extent = first; extent < first + region->extent_count; extent++)
        fill_extent(region, extent);
    if (protection != region->protection)
        must(SYSCALL(mprotect, region->start, size, region->protection));
    if (region->flags & REGION_WIPED_ON_FORK)
        must(SYSCALL(madvise, region->start, size, MADV_WIPEONFORK));
}

#define ARGUMENT(number, high) (offsetof(struct seccomp_data, args[number]) + 4 * (high))
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
/* An argument in units of 64 KiB, which fits the filter's 32 bits. */
#define LOAD_COARSE(number)                                                                        \
    LOAD(ARGUMENT(number, 0)), BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 16),                            \
        BPF_STMT(BPF_MISC | BPF_TAX, 0), LOAD(ARGUMENT(number, 1)),                                \
        BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 16), BPF_STMT(BPF_ALU | BPF_OR | BPF_X, 0)

/* The process takes mapped extents for anonymous memory, which differs in two ways. Dropped by
 * madvise(), their pages would be the file's again and not zero; grown by mremap(), they would
 * run off its end. So those calls fail there, and allocators then clear or copy instead. */
static void guard_mapped_regions(void) {
    static struct sock_filter code[32 + 5 * MAPPED_REGIONS_MAX] = {
        LOAD(offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 2),
        LOAD(ARGUMENT(2, 0)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MADV_DONTNEED, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        /* The range's start goes in the first word of memory, and its end in X. */
        LOAD_COARSE(0),
        BPF_STMT(BPF_ST, 0),
        LOAD_COARSE(1),
        BPF_STMT(BPF_LDX | BPF_MEM, 0),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
    };
    struct sock_filter *at = code;
    while (at->code)
        at++;
    for (size_t i = 0; i < mapped_count; i++) {
        *at++ = (struct sock_filter)BPF_STMT(BPF_MISC | BPF_TXA, 0);
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K,
                                             (uint32_t)(mapped[i]->start >> 16), 0, 3);
        *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_MEM, 0);
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K,
                                             (uint32_t)(mapped[i]->end >> 16), 1, 0);
        *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM);
    }
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {(unsigned short)(at - code), code};
    long result =
        SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
    if (result < 0)
        give_up("", "the kernel refused its syscall filter");
}

_Noreturn void restore(char **initial) {
    char **to = words;
    mask_signals(UINT64_MAX);
    char **rest = keep_words(initial + 1, &to);
    variables = to;
    arrival.argument_count = (uint32_t)(to - words) - 1;
    rest = keep_words(rest, &to);
    read_tables();
    clear_memory((const Elf64_auxv_t *)rest);
    const Extent *extent = extents;
    for (const Region *at = regions; at < regions + header.region_count;
         extent += at++->extent_count)
        make_region(at, extent);
    must(SYSCALL(prctl, PR_SET_MM, PR_SET_MM_MAP, &header.bounds, sizeof header.bounds));
    guard_mapped_regions();
    SYSCALL(close, chunk);
    SYSCALL(close, folder);
    SYSCALL(close, file);
    copy_memory((char *)header.arrival, (const char *)&arrival,
                offsetof(Arrival, text) + arrival.size);
    SYSCALL(arch_prctl, ARCH_SET_FS, header.thread_pointer);
    header.resume();
    __builtin_unreachable();
}

#endif
