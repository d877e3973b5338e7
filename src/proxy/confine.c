/* Identity, then Landlock, then seccomp. The folders are granted whole because a rule holds on to
 * an inode, and files such as resolv.conf are replaced while we run. */
#include "proxy/confine.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/path.h"
#include "confine/ids/identity.h"
#include "confine/landlock.h"
#include "confine/seccomp/filter.h"

#define NOBODY 65534

/* LeakSanitizer stops the process by tracing it, and reads its /proc. */
#ifdef HUTCH_SANITIZED
#define SANITIZED true
#else
#define SANITIZED false
#endif

static const struct sock_filter FILTER[] = {
#include "proxy_filter.inc"
};

static int drop_privileges(Error *error) {
    /* Root owns /etc/shadow even without capabilities. In a user namespace with one id, root is an
     * ordinary user already and there is nobody else to become. */
    if (geteuid() == 0 && (setresgid(NOBODY, NOBODY, NOBODY) < 0
                               ? errno != EINVAL
                               : setgroups(0, NULL) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0))
        return fail_errno(error, "cannot stop being root");
    TRY(identity_drop_capabilities(error));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, SANITIZED, 0, 0, 0) < 0)
        return fail_errno(error, "cannot drop privileges");
    return 0;
}

static int apply_rlimits(Error *error) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(error, "cannot read the limit on open files");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return fail_errno(error, "cannot set resource limits");
    return 0;
}

static int apply_landlock(Error *error) {
    cleanup_strv Strv readable = {0};
    strv_split(&readable, SANITIZED ? "/etc /usr /lib /lib64 /proc" : "/etc /usr /lib /lib64", " ");
    cleanup_free char *resolver = realpath("/etc/resolv.conf", NULL);
    if (resolver)
        strv_take(&readable, path_dirname(resolver));
    return landlock_apply(&(LandlockRules){.readable = &readable}, error);
}

int proxy_confine(Error *error) {
    if (chdir("/") < 0)
        return fail_errno(error, "cannot leave the current folder");
    TRY(apply_rlimits(error));
    TRY(drop_privileges(error));
    /* If we have been stopped when hutch is killed, we must run again to revoke the leases and end.
     * A change of uid clears this setting, so it comes after that. */
    if (prctl(PR_SET_PDEATHSIG, SIGCONT) < 0)
        return fail_errno(error, "cannot ask to be woken when hutch ends");
    TRY(apply_landlock(error));
    int result = syscall_filter_add(FILTER, sizeof FILTER);
    if (result < 0)
        return fail(error, -result, "cannot apply the seccomp filter: %s", strerror(-result));
    return 0;
}
