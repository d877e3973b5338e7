/* What save.c and restore.c need of a C library, which they cannot use: the one is called while its
 * process must not change, and the other replaces all of its own memory. */
#pragma once

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "guest/memory/image.h"

#define ARCH_SET_FS 0x1002
#define ARCH_GET_FS 0x1003

/* Returns a negative errno on failure. */
static inline long bare_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                              \
    bare_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(name, ...) SYSCALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline size_t length_of(const char *text) {
    size_t size = 0;
    while (text[size])
        size++;
    return size;
}

static inline void copy_memory(char *to, const char *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        to[i] = from[i];
}

static inline uint64_t modified_ns(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
}

/* FNV-1a. */
#define HASH_START 0xcbf29ce484222325
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

/* A process holds addresses within the kernel's vDSO, and has chosen code for this processor. */
static inline uint64_t describe_machine(void) {
    static struct {
        struct utsname kernel;
        unsigned features[5];
    } machine;
    unsigned ignored, *features = machine.features;
    SYSCALL(uname, &machine.kernel);
    __cpuid(1, ignored, ignored, features[0], features[1]);
    __cpuid_count(7, 0, ignored, features[2], features[3], ignored);
    __cpuid_count(13, 0, features[4], ignored, ignored, ignored);
    return hash_bytes(HASH_START, &machine, sizeof machine);
}
