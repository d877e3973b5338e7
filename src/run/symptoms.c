/* The kernel does not say that it refused a write or a connection, so the program's last words are
 * believed. They are the code's own text, and nothing of them but a port number is repeated. */
#include "run/symptoms.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

typedef struct Scene {
    const Evidence *evidence;
    const Policy *policy;
    const Isolation *isolation;
    const char *cwd;
    const char *said; /* the end of stderr */
} Scene;

/* Where the text has one of the phrases, in any case; or NULL. */
#define FIND_ANY(text, ...) find_any(text, (const char *const[]){__VA_ARGS__, NULL})

static const char *find_any(const char *text, const char *const *phrases) {
    const char *found = NULL;
    for (; *phrases && !found; phrases++)
        found = strcasestr(text, *phrases);
    return found;
}

/* The signal that ended the code, or that a shell says ended its last command. */
static int fatal_signal(const Scene *scene) {
    const Exit *exit = &scene->evidence->exit;
    int signal = exit->code - 128;
    if (exit->signal)
        return exit->signal;
    return signal > 0 && signal < NSIG && strstr(scene->said, strsignal(signal)) ? signal : 0;
}

static const char *cause_of_signal(int signal, const Policy *policy) {
    switch (signal) {
    case SIGSEGV:
        return "It touched memory that it may not, or overflowed its stack. That is a crash in the "
               "program, and no setting of the sandbox prevents it.";
    case SIGBUS:
        return "It touched a mapped file past its end, or one for which there was no room. If the "
               "file is large, raise --disk.";
    case SIGILL:
    case SIGTRAP:
        return "It reached a trap, or an instruction that this processor lacks.";
    case SIGFPE:
        return "It divided an integer by zero, or the division overflowed.";
    case SIGABRT:
        return "It stopped itself, as on a failed assertion.";
    case SIGXFSZ:
        return "A file outgrew the size allowed. Unless the code set that itself, raise --disk.";
    case SIGSYS:
        return policy->seccomp ? "A syscall filter kills for a call that it made. Check --seccomp."
                               : "A syscall filter of its own kills for a call that it made.";
    default:
        return "The sandbox counted no limit as reached.";
    }
}

static char *signalled(const Scene *scene) {
    int signal = fatal_signal(scene);
    /* These are how a user or a reader says enough, and a shell is silent about them too. */
    if (!signal || signal == SIGINT || signal == SIGPIPE)
        return NULL;
    const char *short_name = sigabbrev_np(signal);
    cleanup_free char *name =
        short_name ? xasprintf("SIG%s", short_name) : xasprintf("signal %d", signal);
    return xasprintf("The program was ended by %s (%s). %s", name, strsignal(signal),
                     cause_of_signal(signal, scene->policy));
}

static char *wanted_system_packages(const Scene *scene) {
    if (!FIND_ANY(scene->said, "Could not open lock file /var/lib/", "List directory /var/lib/apt/",
                  "E: Unable to locate package", "superuser privilege", "Unable to lock database",
                  "unless you are root", "You need to be root", "Root privileges are required"))
        return NULL;
    if (scene->policy->writable_root)
        return xstrdup("To install a package, be root (--user root), allow the host of its archive "
                       "with --allow, and run `apt-get update` first.");
    return xasprintf("The system's packages cannot be changed from inside: the code is not root, "
                     "and the root filesystem is read-only. --preset machine (writable_root) "
                     "changes both. %s an image that has the package with "
                     "--image. Python and npm packages come with --package.",
                     scene->policy->image ? "Or name"
                                          : "Or have it installed on the host, or name");
}

static char *wanted_root(const Scene *scene) {
    if (!FIND_ANY(scene->said, "sudo: command not found", "sudo: not found",
                  "sudo: The \"no new privileges\" flag", "sudo must be owned by uid 0",
                  "sudo: /etc/sudo.conf is owned by"))
        return NULL;
    if (scene->policy->writable_root)
        return xstrdup(
            "sudo is missing from the image or cannot work here. Do without it, as --user root.");
    return xstrdup("The code cannot become root, so do without sudo, or use --preset machine "
                   "(writable_root). For a system package, you can also name an "
                   "image that has it with --image.");
}

/* The calls that change ids only seemed to succeed, and the program has noticed. */
static char *wanted_another_account(const Scene *scene) {
    if (!scene->policy->writable_root || scene->isolation->id_range ||
        !FIND_ANY(scene->said, "be run as root", "not be owned by root", "refusing to run as root",
                  "\"root\" execution", "could not change user id", "could not change group id",
                  "drop privileges", "switch group", "unable to change to runas",
                  "No PostgreSQL clusters"))
        return NULL;
    return xstrdup("This sandbox has only root's id, so no program can become another account. For "
                   "a range of ids, install uidmap on the host, give hutch's user a line in "
                   "/etc/subuid and /etc/subgid, and import the image again.");
}

static char *wanted_python_packages(const Scene *scene) {
    if (scene->policy->writable_root ||
        !strstr(scene->said, "error: externally-managed-environment"))
        return NULL;
    return xstrdup("The system's Python is read-only. Install with --package, or into a virtual "
                   "environment in /workspace.");
}

/* The first absolute path on the line that `at` is in, or NULL. A script's name before "line N" is
 * not what the line is about. */
static char *path_on_line(const char *text, const char *at) {
    while (at > text && at[-1] != '\n')
        at--;
    cleanup_free char *line = xmemdup(at, strcspn(at, "\n"));
    cleanup_strv Strv words = {0};
    const char *colon = strstr(line, ": ");
    strv_split(&words, colon ?: line, " :'\"`,()‘’");
    STRV_FOREACH (word, &words)
        if (word[0] == '/')
            return path_normalize(word);
    return NULL;
}

static const Mount *mount_holding(const Policy *policy, const char *path) {
    const Mount *deepest = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *mount = &policy->mounts[i];
        if (path_within(path, mount->target) &&
            (!deepest || path_within(mount->target, deepest->target)))
            deepest = mount;
    }
    return deepest;
}

static char *wrote_read_only(const Scene *scene) {
    const char *found = FIND_ANY(scene->said, "read-only file system", "ReadOnlyFileSystem");
    if (!found)
        return NULL;
    cleanup_free char *path = path_on_line(scene->said, found);
    const Mount *mount = mount_holding(scene->policy, path ?: scene->cwd ?: "/");
    if (mount && !mount->writable && !mount->is_project)
        return xasprintf("`%s` is mounted read-only. Write to /tmp instead, or make it writable "
                         "with :rw in --mount.",
                         mount->target);
    if (scene->policy->writable_root)
        return xstrdup("/dev, /proc, /sys and /opt/hutch are read-only, even for root.");
    return xstrdup("The filesystem is read-only, but for /workspace, /tmp, the home and writable "
                   "mounts. Write there, show a folder with :rw in --mount, or get a private copy "
                   "of an image to change with --writable-root.");
}

/* The number that directly follows `before` somewhere in the text, or 0. */
static unsigned port_after(const char *text, const char *before) {
    for (const char *at = text; (at = strcasestr(at, before));) {
        at += strlen(before);
        cleanup_free char *digits = xmemdup(at, strspn(at, "0123456789"));
        uint64_t port;
        if (text_to_u64(digits, UINT16_MAX, &port))
            return (unsigned)port;
    }
    return 0;
}

/* Nothing listens on a port that no rule names, so the attempt never reaches the host. What shows
 * is an allowed name that was looked up and then not connected to. */
static char *tried_unlisted_port(const Scene *scene) {
    const char *name = scene->evidence->unreached_host, *said = scene->said;
    bool refused = FIND_ANY(said, "connection refused", "ECONNREFUSED", "Failed to connect to",
                            "Connect call failed");
    if (!name || (said[0] && !refused) ||
        (FIND_ANY(said, "localhost", "127.0.0.1") && !strcasestr(said, name)))
        return NULL;
    cleanup_free char *with_colon = xasprintf("%s:", name);
    unsigned port = port_after(said, with_colon) ?: port_after(said, "port ");
    port = port ?: port_after(said, "port=");
    cleanup_free char *number = port ? xasprintf("%u", port) : xstrdup("PORT");
    return xasprintf("%s is allowed only on the ports that its rules name, and the code reached "
                     "none of them. For another, add --allow %s:%s (network.allow).",
                     name, name, number);
}

static char *dialled_an_address(const Scene *scene) {
    if (!FIND_ANY(scene->said, "network is unreachable", "ENETUNREACH"))
        return NULL;
    return xstrdup(
        "The sandbox has no route to any address: it reaches hosts by name, where a rule "
        "allows. Use the name, and add --allow HOST:PORT (network.allow).");
}

char *symptom_hint(const Evidence *evidence, const Policy *policy, const Isolation *isolation,
                   const char *cwd) {
    /* A package manager also complains of the read-only root, so it comes before that. */
    static char *(*const symptoms[])(const Scene *) = {
        signalled,           wanted_another_account, wanted_system_packages,
        wanted_root,         wanted_python_packages, wrote_read_only,
        tried_unlisted_port, dialled_an_address,
    };
    Scene scene = {evidence, policy, isolation, cwd, buf_data(&evidence->stderr_tail)};
    char *hint = NULL;
    for (size_t i = 0; i < COUNT(symptoms) && !hint; i++)
        hint = symptoms[i](&scene);
    return hint;
}
