/* Interprets the BPF that the build emitted, so no dangerous call is ever made. */
#include "unit.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/strv.h"
#include "confine/seccomp/filter.h"
#include "confine/seccomp/rules.h"

#define ALLOW SECCOMP_RET_ALLOW
#define FAILS(code) (SECCOMP_RET_ERRNO | (code))
#define HIGH_BITS 0xabcd00000000ULL

static bool jumps(const struct sock_filter *at, uint32_t value) {
    switch (BPF_OP(at->code)) {
    case BPF_JEQ:
        return value == at->k;
    case BPF_JGT:
        return value > at->k;
    case BPF_JGE:
        return value >= at->k;
    default:
        assert_int_equal(BPF_OP(at->code), BPF_JSET);
        return value & at->k;
    }
}

static uint32_t interpret(struct seccomp_data call) {
    struct sock_fprog program = syscall_filter_program();
    uint32_t value = 0;
    for (const struct sock_filter *at = program.filter;; at++) {
        assert_true(at < program.filter + program.len);
        if (at->code == (BPF_RET | BPF_K))
            return at->k;
        if (at->code == (BPF_LD | BPF_W | BPF_ABS)) {
            memcpy(&value, (char *)&call + at->k, sizeof value);
        } else if (at->code == (BPF_ALU | BPF_AND | BPF_K)) {
            value &= at->k;
        } else {
            assert_int_equal(BPF_CLASS(at->code), BPF_JMP);
            at += BPF_OP(at->code) == BPF_JA ? at->k : jumps(at, value) ? at->jt : at->jf;
        }
    }
}

#define VERDICT(number, ...)                                                                       \
    interpret((struct seccomp_data){.nr = (number), .arch = SYSCALL_ARCH, .args = {__VA_ARGS__}})

static void dangerous_calls_are_reported(void **state) {
    cleanup_strv Strv names = {0};
    strv_split(&names,
               "mount umount2 pivot_root chroot swapon swapoff reboot kexec_load kexec_file_load "
               "open_by_handle_at init_module finit_module delete_module ptrace process_vm_readv "
               "process_vm_writev perf_event_open bpf setns unshare fanotify_init keyctl add_key "
               "request_key userfaultfd fsopen fsmount move_mount open_tree mount_setattr "
               "pidfd_getfd syslog acct settimeofday clock_settime",
               " ");
    size_t found = 0;
    for (unsigned number = 0; number < SYSCALL_NUMBER_LIMIT; number++)
        if (syscall_name(number) && strv_contains(&names, syscall_name(number))) {
            assert_int_equal(VERDICT(number, 0), REPORT);
            found++;
        }
    assert_int_equal(found, names.count);
    assert_int_equal(VERDICT(SYS_read, 0), ALLOW);
}

static void each_call_gets_the_verdict_of_its_list(void **state) {
    cleanup_strv Strv allowed = {0}, absent = {0};
    strv_split(&allowed, ALLOWED, " ");
    strv_split(&absent, ABSENT, " ");
    for (unsigned number = 0; number < SYSCALL_NUMBER_LIMIT; number++) {
        const char *name = syscall_name(number);
        if (name && number != SYS_splice && number != SYS_sendfile)
            assert_int_equal(VERDICT(number, number == SYS_socketpair ? AF_UNIX : 0),
                             strv_contains(&allowed, name)  ? ALLOW
                             : strv_contains(&absent, name) ? FAILS(ENOSYS)
                                                            : REPORT);
    }
}

static void unknown_calls_and_foreign_abis_are_absent(void **state) {
    for (unsigned number = 0; number < 2 * SYSCALL_NUMBER_LIMIT; number++)
        if (!syscall_name(number))
            assert_int_equal(VERDICT(number, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(SYS_clone3, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(SYS_openat2, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(SYS_io_uring_setup, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(SYS_read | 0x40000000, 0), FAILS(ENOSYS));
    assert_int_equal(interpret((struct seccomp_data){.nr = 3, .arch = AUDIT_ARCH_I386}),
                     FAILS(ENOSYS));
}

static void clone_makes_no_namespace(void **state) {
    const uint64_t namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID |
                                CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    for (uint64_t flag = 1; flag <= UINT32_MAX; flag <<= 1)
        assert_int_equal(VERDICT(SYS_clone, flag | HIGH_BITS), flag & namespaces ? REPORT : ALLOW);
}

static void high_bits_hide_nothing(void **state) {
    assert_int_equal(VERDICT(SYS_ioctl, 0, TIOCGWINSZ), ALLOW);
    assert_int_equal(VERDICT(SYS_ioctl, 0, TIOCSTI | HIGH_BITS), REPORT);
    assert_int_equal(VERDICT(SYS_ioctl, 0, TIOCLINUX | HIGH_BITS), REPORT);
    assert_int_equal(VERDICT(SYS_kill, 2, 9), ALLOW);
    assert_int_equal(VERDICT(SYS_kill, 1 | HIGH_BITS, 9), FAILS(EPERM));
    assert_int_equal(VERDICT(SYS_prlimit64, 1 | HIGH_BITS), FAILS(EPERM));
    assert_int_not_equal(VERDICT(SYS_socket, AF_VSOCK | HIGH_BITS, SOCK_STREAM), ALLOW);
}

static void no_device_is_made(void **state) {
    assert_int_equal(VERDICT(SYS_mknodat, 3, 0, S_IFCHR | 0600), REPORT);
    assert_int_equal(VERDICT(SYS_mknodat, 3, 0, S_IFBLK | 0600), REPORT);
    assert_int_equal(VERDICT(SYS_mknodat, 3, 0, S_IFIFO | 0600), ALLOW);
    assert_int_equal(VERDICT(SYS_mknodat, 3, 0, S_IFSOCK | 0600), ALLOW);
    assert_int_equal(VERDICT(SYS_mknodat, 3, 0, S_IFREG | 0600), ALLOW);
}

static void no_file_becomes_set_id(void **state) {
    for (uint64_t bit = 02000; bit <= 04000; bit <<= 1) {
        assert_int_equal(VERDICT(SYS_fchmod, 3, bit | 0755), REPORT);
        assert_int_equal(VERDICT(SYS_fchmodat, 3, 0, bit), REPORT);
        assert_int_equal(VERDICT(SYS_mknodat, 3, 0, bit), REPORT);
        assert_int_equal(VERDICT(SYS_openat, 3, 0, O_CREAT | O_RDWR, bit), REPORT);
        assert_int_equal(VERDICT(SYS_openat, 3, 0, O_TMPFILE | O_RDWR, bit), REPORT);
        assert_int_equal(VERDICT(SYS_openat, 3, 0, O_DIRECTORY, bit), ALLOW);
    }
    assert_int_equal(VERDICT(SYS_fchmod, 3, 01777), ALLOW);
}

static void only_four_socket_families_open(void **state) {
    for (uint64_t family = 1; family < 64; family++) {
        bool open =
            family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        assert_int_equal(VERDICT(SYS_socket, family, SOCK_DGRAM | SOCK_CLOEXEC),
                         open ? ALLOW : REPORT);
    }
    assert_int_equal(VERDICT(SYS_socket, AF_UNIX, SOCK_SEQPACKET), ALLOW);
    assert_int_equal(VERDICT(SYS_socket, AF_INET6, SOCK_STREAM, IPPROTO_TCP), ALLOW);
    assert_int_equal(VERDICT(SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER), REPORT);
    assert_int_equal(VERDICT(SYS_socket, AF_INET, SOCK_SEQPACKET), FAILS(EPROTONOSUPPORT));
    assert_int_equal(VERDICT(SYS_socket, AF_INET6, SOCK_STREAM, IPPROTO_SCTP),
                     FAILS(EPROTONOSUPPORT));
}

static void only_files_are_spliced(void **state) {
    assert_int_equal(VERDICT(SYS_splice, 3, 0, 4, 0), FAILS(EINVAL));
    assert_int_equal(VERDICT(SYS_splice, 3, HIGH_BITS, 4, 0), ALLOW);
    assert_int_equal(VERDICT(SYS_splice, 3, 0, 4, 8), ALLOW);
    assert_int_equal(VERDICT(SYS_sendfile, 3, 4, 0), FAILS(EINVAL));
    assert_int_equal(VERDICT(SYS_sendfile, 3, 4, 8), ALLOW);
}

static void the_core_limit_can_only_be_read(void **state) {
    assert_int_equal(VERDICT(SYS_setrlimit, RLIMIT_CORE | HIGH_BITS, 8), FAILS(0));
    assert_int_equal(VERDICT(SYS_prlimit64, 0, RLIMIT_CORE, 8), FAILS(0));
    assert_int_equal(VERDICT(SYS_prlimit64, 0, RLIMIT_CORE, HIGH_BITS), FAILS(0));
    assert_int_equal(VERDICT(SYS_prlimit64, 0, RLIMIT_CORE, 0, 8), ALLOW);
    assert_int_equal(VERDICT(SYS_prlimit64, 0, RLIMIT_NOFILE, 8), ALLOW);
    assert_int_equal(VERDICT(SYS_prlimit64, 1, RLIMIT_NOFILE, 8), FAILS(EPERM));
}

/* By number, since the build's headers may be older than the calls. */
static void recent_calls_have_verdicts_of_their_own(void **state) {
    const unsigned futex_wake = 454, futex_requeue = 456, mseal = 462, setxattrat = 463,
                   removexattrat = 466, open_tree_attr = 467, uretprobe = 335, fchmodat2 = 452;
    for (unsigned number = futex_wake; number <= futex_requeue; number++)
        assert_int_equal(VERDICT(number, 0), ALLOW);
    for (unsigned number = setxattrat; number <= removexattrat; number++)
        assert_int_equal(VERDICT(number, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(uretprobe, 0), FAILS(ENOSYS));
    assert_int_equal(VERDICT(mseal, 0), ALLOW);
    assert_int_equal(VERDICT(open_tree_attr, 0), REPORT);
    assert_int_equal(VERDICT(fchmodat2, 3, 0, 0755), ALLOW);
    assert_int_equal(VERDICT(fchmodat2, 3, 0, 04755), REPORT);
}

static void only_five_personalities_pass(void **state) {
    const uint32_t allowed[] = {PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32, UINT32_MAX};
    for (size_t i = 0; i < COUNT(allowed); i++) {
        assert_int_equal(VERDICT(SYS_personality, allowed[i] | HIGH_BITS), ALLOW);
        for (uint32_t bit = 1; bit; bit <<= 1)
            if (allowed[i] == UINT32_MAX || !(bit & (UNAME26 | PER_LINUX32)))
                assert_int_equal(VERDICT(SYS_personality, allowed[i] ^ bit), REPORT);
    }
}

static void no_blocks_are_taken_past_the_size_limit(void **state) {
    const uint64_t keep = FALLOC_FL_KEEP_SIZE;
    assert_int_equal(VERDICT(SYS_fallocate, 3, 0), ALLOW);
    assert_int_equal(VERDICT(SYS_fallocate, 3, keep | FALLOC_FL_PUNCH_HOLE), ALLOW);
    assert_int_equal(VERDICT(SYS_fallocate, 3, FALLOC_FL_ZERO_RANGE), ALLOW);
    assert_int_equal(VERDICT(SYS_fallocate, 3, keep | HIGH_BITS), FAILS(EOPNOTSUPP));
    assert_int_equal(VERDICT(SYS_fallocate, 3, keep | FALLOC_FL_ZERO_RANGE), FAILS(EOPNOTSUPP));
    assert_int_equal(VERDICT(SYS_fallocate, 3, FALLOC_FL_INSERT_RANGE), FAILS(EOPNOTSUPP));
    assert_int_equal(VERDICT(SYS_ioctl, 3, FS_IOC_ZERO_RANGE), FAILS(EOPNOTSUPP));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dangerous_calls_are_reported),
        cmocka_unit_test(each_call_gets_the_verdict_of_its_list),
        cmocka_unit_test(unknown_calls_and_foreign_abis_are_absent),
        cmocka_unit_test(clone_makes_no_namespace),
        cmocka_unit_test(high_bits_hide_nothing),
        cmocka_unit_test(no_device_is_made),
        cmocka_unit_test(no_file_becomes_set_id),
        cmocka_unit_test(only_four_socket_families_open),
        cmocka_unit_test(only_files_are_spliced),
        cmocka_unit_test(the_core_limit_can_only_be_read),
        cmocka_unit_test(recent_calls_have_verdicts_of_their_own),
        cmocka_unit_test(only_five_personalities_pass),
        cmocka_unit_test(no_blocks_are_taken_past_the_size_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
