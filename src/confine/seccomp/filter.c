#include "confine/seccomp/filter.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/random.h"
#include "confine/seccomp/root_rules.h"

#define FLAG_WAIT_KILLABLE_RECV (1U << 5) /* newer than some distributions' headers */
#define WRAPPER_BYTES 32                  /* libc's sysinfo() makes its call within these */

static const struct sock_filter FILTER[] = {
#include "filter.inc"
};
static const struct sock_filter TRACING_FILTER[] = {
#include "tracing_filter.inc"
};
static bool allows_tracing;
static Buf root_rules, diversions;

/* It goes in the last two arguments, which none of its calls uses. */
static union {
    uint64_t arguments[2];
    uint32_t words[4];
} key;
static bool has_key;
/* process_vm_writev has no argument to spare. Its key is the upper half of the process id, which
 * the kernel ignores, and the address of this, which differs at each start. */
static uint32_t write_key;
static struct iovec write_source;

struct sock_fprog syscall_filter_program(void) {
    return (struct sock_fprog){COUNT(FILTER), (struct sock_filter *)FILTER};
}

static int load(const void *bpf, size_t size, unsigned flags) {
    if (size % sizeof *FILTER != 0 || size / sizeof *FILTER > BPF_MAXINSNS)
        return -EINVAL;
    struct sock_fprog program = {size / sizeof *FILTER, (struct sock_filter *)bpf};
    int result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return result < 0 ? -errno : result;
}

int syscall_filter_add(const void *bpf, size_t size) {
    return load(bpf, size, 0);
}

static int load_without_listener(void) {
    cleanup_free struct sock_filter *copy = (void *)xmemdup(FILTER, sizeof FILTER);
    for (size_t i = 0; i < COUNT(FILTER); i++)
        if (copy[i].code == (BPF_RET | BPF_K) && copy[i].k == SECCOMP_RET_USER_NOTIF)
            copy[i].k = SECCOMP_RET_ERRNO | EPERM;
    cleanup_buf Buf program = {0};
    buf_add(&program, buf_data(&root_rules), buf_size(&root_rules));
    buf_add(&program, copy, sizeof FILTER);
    return load(buf_data(&program), buf_size(&program), 0);
}

void syscall_filter_allow_tracing(void) {
    allows_tracing = true;
}

void syscall_filter_allow_root(const Setup *setup) {
    root_rules_compile(setup, &root_rules);
}

Buf *syscall_filter_diversions(void) {
    return &diversions;
}

void syscall_filter_make_key(void) {
    random_bytes(&key, sizeof key);
    random_bytes(&write_key, sizeof write_key);
    has_key = true;
}

int syscall_with_key(long number, int dir, const char *path, uintptr_t third, uintptr_t fourth) {
    /* Without it we would wait for our own answer. */
    if (!has_key)
        return -EPERM;
    long result = syscall(number, dir, path, third, fourth, key.arguments[0], key.arguments[1]);
    return result < 0 ? -errno : (int)result;
}

bool syscall_filter_write(pid_t pid, uint64_t address, const void *data, size_t size) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec target = {(void *)address, size};
    write_source = (struct iovec){(void *)data, size};
    return has_key && syscall(SYS_process_vm_writev, (uint64_t)write_key << 32 | (uint32_t)pid,
                              &write_source, 1UL, &target, 1UL, 0UL) == (long)size;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)
/* Gathers in X the bits that differ, so that the time taken says nothing of the key. */
#define COMPARE(field, i, word)                                                                    \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS,                                                             \
             offsetof(struct seccomp_data, field) + (i) * sizeof(uint32_t)),                       \
        BPF_STMT(BPF_ALU | BPF_XOR | BPF_K, word), BPF_STMT(BPF_ALU | BPF_OR | BPF_X, 0),          \
        BPF_STMT(BPF_MISC | BPF_TAX, 0)
#define COMPARE_WORD(i) COMPARE(args[4], i, key.words[i])

/* Allows the three calls with the key, and goes on to what follows with all else. */
static void add_key_check(Buf *program) {
    const struct sock_filter check[] = {
        BPF_STMT(BPF_LDX | BPF_IMM, 0),
        COMPARE_WORD(0),
        COMPARE_WORD(1),
        COMPARE_WORD(2),
        COMPARE_WORD(3),
        IF_EQUAL(0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_filter choice[] = {
        LOAD(arch),
        IF_EQUAL(SYSCALL_ARCH, 0, 4 + COUNT(check)),
        LOAD(nr),
        IF_EQUAL(SYS_renameat, 2, 0),
        IF_EQUAL(SYS_openat2, 1, 0),
        IF_EQUAL(SYS_fchmodat, 0, COUNT(check)),
    };
    buf_add(program, choice, sizeof choice);
    buf_add(program, check, sizeof check);
}

/* Puts `check` in the way of one call. It may decide, or go on to what follows. */
static void add_check(Buf *program, unsigned number, const struct sock_filter *check,
                      uint8_t count) {
    const struct sock_filter choice[] = {
        LOAD(arch),
        IF_EQUAL(SYSCALL_ARCH, 0, 2 + count),
        LOAD(nr),
        IF_EQUAL(number, 0, count),
    };
    buf_add(program, choice, sizeof choice);
    buf_add(program, check, count * sizeof *check);
}

/* Our own libc calls sysinfo() too, as in qsort(), and must not wait for our answer. That call is
 * known by its address. Code that copied the address would learn only the host's memory size. */
static void add_sysinfo_checks(Buf *program) {
    const struct sock_filter divert[] = {
        LOAD(instruction_pointer),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)(uintptr_t)sysinfo),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, WRAPPER_BYTES, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    const struct sock_filter write[] = {
        BPF_STMT(BPF_LDX | BPF_IMM, 0),
        COMPARE(args[0], 1, write_key),
        COMPARE(args[1], 0, (uint32_t)(uintptr_t)&write_source),
        COMPARE(args[1], 1, (uint32_t)((uintptr_t)&write_source >> 32)),
        IF_EQUAL(0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    add_check(program, SYS_sysinfo, divert, COUNT(divert));
    add_check(program, SYS_process_vm_writev, write, COUNT(write));
}

static int load_with_listener(bool answers_sysinfo) {
    cleanup_buf Buf program = {0};
    if (has_key)
        add_key_check(&program);
    if (answers_sysinfo)
        add_sysinfo_checks(&program);
    buf_add(&program, buf_data(&diversions), buf_size(&diversions));
    buf_add(&program, buf_data(&root_rules), buf_size(&root_rules));
    if (allows_tracing)
        buf_add(&program, TRACING_FILTER, sizeof TRACING_FILTER);
    else
        buf_add(&program, FILTER, sizeof FILTER);
    /* A caller that a signal had woken would have its stack written to later on. */
    return load(buf_data(&program), buf_size(&program),
                SECCOMP_FILTER_FLAG_NEW_LISTENER | (answers_sysinfo ? FLAG_WAIT_KILLABLE_RECV : 0));
}

int syscall_filter_apply(int *listener, Error *error) {
    int result = load_with_listener(has_key);
    if (result == -EINVAL && has_key)
        result = load_with_listener(false);
    *listener = MAX(result, -1);
    if (result == -EINVAL || result == -EBUSY)
        result = load_without_listener();
    if (result < 0)
        return fail(error, -result, "cannot apply the seccomp filter: %s", strerror(-result));
    return 0;
}
