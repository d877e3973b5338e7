#include "confine/landlock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Spelled out here because distributions' headers trail the kernels that they run on. */
enum {
    EXECUTE = 1 << 0,
    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_DIR = 1 << 3,
    MAKE_CHAR = 1 << 6,
    MAKE_BLOCK = 1 << 11,
    TRUNCATE = 1 << 14,
    IOCTL_DEV = 1 << 15,
    RESOLVE_UNIX = 1 << 16,

    READ_RIGHTS = READ_FILE | READ_DIR,
    /* RESOLVE_UNIX is never granted: sockets made inside need no grant. */
    WRITE_RIGHTS = (RESOLVE_UNIX - 1) & ~(EXECUTE | MAKE_CHAR | MAKE_BLOCK),
    FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV,
};
enum { SCOPE_ABSTRACT_SOCKETS = 1 << 0, SCOPE_SIGNALS = 1 << 1 };
enum { ASK_VERSION = 1, RULE_PATH_BENEATH = 1 };

typedef struct Ruleset {
    uint64_t filesystem, network, scoped;
} Ruleset;

typedef struct __attribute__((packed)) PathRule {
    uint64_t rights;
    int32_t fd;
} PathRule;

unsigned landlock_abi(void) {
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
    /* Landlock's ABI version 1 fails every rename across folders, which breaks ordinary
     * programs. */
    return abi < 2 ? 0 : (unsigned)abi;
}

static Ruleset ruleset_for(unsigned abi) {
    return (Ruleset){
        .filesystem = (TRUNCATE - 1) | (abi >= 3 ? TRUNCATE : 0) | (abi >= 5 ? IOCTL_DEV : 0) |
                      (abi >= LANDLOCK_ABI_BLOCKS_SOCKETS ? RESOLVE_UNIX : 0),
        .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
    };
}

static int grant(int ruleset, const Strv *paths, uint64_t rights, Error *error) {
    STRV_FOREACH (path, paths ? paths : &(const Strv){0}) {
        cleanup_close int fd = open(path, O_PATH | O_CLOEXEC);
        struct stat status;
        if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
            continue;
        if (fd < 0 || fstat(fd, &status) < 0)
            return fail_errno(error, "cannot open %s for a Landlock rule", path);
        PathRule rule = {S_ISDIR(status.st_mode) ? rights : rights & FILE_RIGHTS, fd};
        if (syscall(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0) < 0)
            return fail_errno(error, "cannot add a Landlock rule for %s", path);
    }
    return 0;
}

int landlock_apply(const LandlockRules *rules, Error *error) {
    unsigned abi = landlock_abi();
    if (abi == 0)
        return 0;
    Ruleset handled = ruleset_for(abi);
    if (rules->signals_out)
        handled.scoped &= ~(uint64_t)SCOPE_SIGNALS;
    cleanup_close int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return fail_errno(error, "cannot create a Landlock ruleset");
    TRY(grant(ruleset, rules->listable, READ_DIR, error));
    TRY(grant(ruleset, rules->readable, READ_RIGHTS, error));
    TRY(grant(ruleset, rules->writable,
              (WRITE_RIGHTS | (rules->makes_whiteouts ? MAKE_CHAR : 0)) & handled.filesystem,
              error));
    TRY(grant(ruleset, rules->in_place, FILE_RIGHTS & ~EXECUTE & handled.filesystem, error));
    TRY(grant(ruleset, rules->executable, EXECUTE, error));
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return fail_errno(error, "cannot apply the Landlock ruleset");
    return (int)abi;
}
