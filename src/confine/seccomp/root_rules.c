#include "confine/seccomp/root_rules.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "confine/seccomp/table.h"

#define NR_FCHMODAT2 452

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Packages hold set-id files. rules.h guards these calls against that and nothing else. */
static const uint16_t SETS_MODE[] = {
#ifdef SYS_chmod
    SYS_chmod,  SYS_creat,    SYS_open,
#endif
    SYS_fchmod, SYS_fchmodat, NR_FCHMODAT2, SYS_openat,
};

/* With one id these could only fail, and installers would stop. They succeed and do nothing. */
static const uint16_t NAMES_AN_ID[] = {
#ifdef SYS_chown
    SYS_chown,    SYS_lchown,
#endif
    SYS_fchown,   SYS_fchownat,  SYS_setuid,    SYS_setgid,    SYS_setreuid,
    SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups,
};

static void answer_all(Buf *program, const uint16_t *numbers, uint8_t count, uint32_t action) {
    const struct sock_filter start[] = {LOAD(arch), IF_EQUAL(SYSCALL_ARCH, 0, count + 2), LOAD(nr)};
    buf_add(program, start, sizeof start);
    for (uint8_t i = 0, left = count - 1; i < count; i++, left--) {
        const struct sock_filter test = IF_EQUAL(numbers[i], left, left == 0);
        buf_add(program, &test, sizeof test);
    }
    const struct sock_filter end = RETURN(action);
    buf_add(program, &end, sizeof end);
}

/* rules.h refuses all netlink but routing with EPERM, at which useradd and sudo give up on writing
 * their audit records. This is the answer of a kernel that lacks the protocol. */
static const struct sock_filter NO_NETLINK[] = {
    LOAD(arch),
    IF_EQUAL(SYSCALL_ARCH, 0, 7),
    LOAD(nr),
    IF_EQUAL(SYS_socket, 0, 5),
    LOAD(args[0]),
    IF_EQUAL(AF_NETLINK, 0, 3),
    LOAD(args[2]),
    IF_EQUAL(NETLINK_ROUTE, 1, 0),
    RETURN(SECCOMP_RET_ERRNO | EPROTONOSUPPORT),
};

void root_rules_compile(const Setup *setup, Buf *program) {
    buf_add(program, NO_NETLINK, sizeof NO_NETLINK);
    if (setup->makes_set_id)
        answer_all(program, SETS_MODE, COUNT(SETS_MODE), SECCOMP_RET_ALLOW);
    if (setup->root_ids == ROOT_IDS_SINGLE)
        answer_all(program, NAMES_AN_ID, COUNT(NAMES_AN_ID), SECCOMP_RET_ERRNO | 0);
}
