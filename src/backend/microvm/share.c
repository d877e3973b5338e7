/* There are two programs called virtiofsd. The one in Rust runs without privileges when told to.
 * The one in C, which came with QEMU until 7.2, insists on a chroot and on some capabilities; in
 * the jail's user namespace those reach no file but its own user's. Each has its own seccomp
 * allowlist. */
#include "backend/microvm/share.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "confine/ids/identity.h"
#include "confine/landlock.h"
#include "confine/seccomp/filter.h"

#define OLD_SERVER "/usr/lib/qemu/virtiofsd"
#define OLD_SERVER_OPTIONS "-osandbox=chroot,log_level=err"
/* Each entry of the share is a mount. Told so, Linux 6.1 would refuse every access to it. */
#define SERVER_OPTIONS "--sandbox=none --log-level=error --no-announce-submounts"
#define NR_OPENAT2 437
#define NR_FCHMODAT2 452

static const char *const SERVERS[] = {"/usr/libexec/virtiofsd", "/usr/local/bin/virtiofsd",
                                      "/usr/lib/virtiofsd", OLD_SERVER};

static const int OLD_SERVER_CAPABILITIES[] = {
    CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,  CAP_FSETID,  CAP_SETGID,
    CAP_SETUID, CAP_MKNOD,        CAP_SETFCAP, CAP_SETPCAP, CAP_SYS_CHROOT};

/* The calls that take a file's mode, and which argument it is. */
static const unsigned MODE_CALLS[][2] = {
#ifdef SYS_chmod
    {SYS_chmod, 1},  {SYS_creat, 1},    {SYS_mknod, 1},    {SYS_open, 2},
#endif
    {SYS_fchmod, 1}, {SYS_fchmodat, 2}, {NR_FCHMODAT2, 2}, {SYS_mknodat, 2}, {SYS_openat, 3},
};

int share_find_server(char **out, Error *error) {
    for (size_t i = 0; i < COUNT(SERVERS); i++)
        if (access(SERVERS[i], X_OK) == 0) {
            *out = realpath(SERVERS[i], NULL) ?: xstrdup(SERVERS[i]);
            return 0;
        }
    return fail(error, ENOENT, "a writable mount in a microVM needs virtiofsd: install it");
}

static void add_step(Buf *filter, uint16_t code, uint32_t value, uint8_t skip_if_false) {
    buf_add(filter, &(struct sock_filter){code, 0, skip_if_false, value},
            sizeof(struct sock_filter));
}

static void add_answer(Buf *filter, unsigned call, int code) {
    add_step(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 1);
    add_step(filter, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)code, 0);
}

/* The guest's own filter refuses set-id bits, but here its kernel is not trusted. Other ABIs need
 * no rule: the server's allowlist refuses them. */
int share_refuse_set_id_modes(Error *error) {
    cleanup_buf Buf filter = {0};
    add_step(&filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    add_answer(&filter, NR_OPENAT2, ENOSYS);
    /* An ordinary user cannot drop their groups, and the old server would give up over that. */
    add_answer(&filter, SYS_setgroups, 0);
    for (size_t i = 0; i < COUNT(MODE_CALLS); i++) {
        uint32_t mode_at =
            offsetof(struct seccomp_data, args) + MODE_CALLS[i][1] * sizeof(uint64_t);
        add_step(&filter, BPF_JMP | BPF_JEQ | BPF_K, MODE_CALLS[i][0], 4);
        add_step(&filter, BPF_LD | BPF_W | BPF_ABS, mode_at, 0);
        add_step(&filter, BPF_JMP | BPF_JSET | BPF_K, S_ISUID | S_ISGID, 1);
        add_step(&filter, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM, 0);
        add_step(&filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    }
    add_step(&filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    int result = syscall_filter_add(buf_data(&filter), buf_size(&filter));
    return result < 0 ? fail(error, -result, "cannot filter virtiofsd: %s", strerror(-result)) : 0;
}

static int keep_old_servers_capabilities(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    for (size_t i = 0; i < COUNT(OLD_SERVER_CAPABILITIES); i++)
        sets[0].permitted |= 1U << OLD_SERVER_CAPABILITIES[i];
    sets[0].effective = sets[0].inheritable = sets[0].permitted;
    bool failed = syscall(SYS_capset, &header, sets) < 0;
    for (size_t i = 0; i < COUNT(OLD_SERVER_CAPABILITIES) && !failed; i++)
        failed = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, OLD_SERVER_CAPABILITIES[i], 0, 0) < 0;
    if (failed || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set virtiofsd's capabilities");
    return 0;
}

int share_become_server(const char *program, const char *folder, int listener, Error *error) {
    bool old = streq(program, OLD_SERVER);
    TRY(old ? keep_old_servers_capabilities(error) : identity_drop_privileges(error));
    cleanup_strv Strv readable = {0}, writable = {0}, argv = {0};
    strv_split(&readable, "/usr /etc /proc /dev/null /dev/urandom", " ");
    strv_add(&writable, folder);
    TRY(landlock_apply(&(LandlockRules){NULL, &readable, &writable, &readable}, error));
    TRY(share_refuse_set_id_modes(error));

    strv_add(&argv, program);
    strv_addf(&argv, "--fd=%d", listener);
    strv_addf(&argv, old ? "-osource=%s" : "--shared-dir=%s", folder);
    strv_split(&argv, "--thread-pool-size=0 --rlimit-nofile=0", " ");
    strv_split(&argv, old ? OLD_SERVER_OPTIONS : SERVER_OPTIONS, " ");
    if (fcntl(listener, F_SETFD, 0) == 0)
        execve(program, argv.items, (char *[]){NULL});
    return fail_errno(error, "cannot run %s", program);
}
