/* A source is judged by where it really is, after its links. Each protected place is taken both as
 * it is spelled and as it resolves, so a ~/.ssh that links elsewhere protects that place too. A
 * source that holds a protected place is refused like the place itself. */
#include "policy/mounts.h"

#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "wire/places.h"

/* Accounts below this belong to services, whose "homes" are places such as /bin and /var/www. */
#define FIRST_PERSON_UID 1000

typedef enum Reach {
    WHOLE, /* what lies within it may be mounted */
    ANY_PART,
} Reach;

typedef struct ProtectedPlace {
    const char *what;
    Reach reach;
    const char *paths; /* between spaces */
} ProtectedPlace;

static const ProtectedPlace SYSTEM_PLACES[] = {
    {"the kernel's interfaces", ANY_PART, "/proc /sys"},
    {"the host's devices", ANY_PART, "/dev"},
    {"the sockets of the host's services", ANY_PART, "/run /var/run"},
    {"the host's whole configuration", WHOLE, "/etc"},
    {"every home folder", WHOLE, "/home"},
    {"the host's secrets", ANY_PART,
     "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd /etc/sudoers "
     "/etc/sudoers.d /etc/ssh /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt "
     "/etc/krb5.keytab /etc/kubernetes /etc/rancher /etc/docker /etc/wireguard /etc/credstore "
     "/etc/NetworkManager/system-connections /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/hutch "
     "/var/backups /var/lib/cloud /var/lib/private /var/lib/sss"},
    {"a container engine", ANY_PART,
     "/var/lib/docker /var/lib/containerd /var/lib/containers /var/lib/kubelet /var/lib/lxd "
     "/var/lib/incus /var/snap/lxd /var/snap/docker /var/lib/libvirt"},
    {"the desktop's sockets", ANY_PART, "/tmp/.X11-unix"},
    {"the state of hutch's system service", ANY_PART, "/var/lib/hutch"},
};

/* Ordinary storage that happens to sit within a protected place. */
static const char *const STORAGE[] = {"/dev/shm", "/run/media"};

/* What the host runs, hutch included. These may be shown, but only read-only. */
static const ProtectedPlace HOST_PROGRAMS = {
    "the host's programs or their settings", ANY_PART,
    "/usr /bin /sbin /lib /lib32 /lib64 /boot /etc /var/spool/cron /var/lib/dpkg"};
static const ProtectedPlace HOME_PROGRAMS = {
    "what the host runs at login", ANY_PART,
    ".profile .bashrc .bash_profile .bash_login .bash_logout .zshrc .zshenv .zprofile .gitconfig "
    ".local/bin .config/autostart .config/systemd .config/fish .config/git"};

/* These names mean credentials wherever they are. */
static const char *const SECRET_NAMES[] = {
    ".ssh",   ".aws",    ".azure",  ".gnupg",           ".kube",           ".docker",
    ".netrc", ".pgpass", ".pypirc", ".git-credentials", ".password-store", ".vault-token",
};
/* And these, within a home. */
static const ProtectedPlace HOME_SECRETS = {
    "credentials", ANY_PART,
    ".npmrc .my.cnf .boto .s3cfg .oci .pki .mozilla .thunderbird .Xauthority .bash_history "
    ".zsh_history .claude.json .claude/.credentials.json .codex/auth.json .cargo/credentials "
    ".cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties "
    ".terraform.d/credentials.tfrc.json .cache/huggingface/token .config/gcloud .config/gh "
    ".config/hub .config/glab-cli .config/git/credentials .config/op .config/rclone .config/sops "
    ".config/doctl .config/containers .config/google-chrome .config/chromium .local/share/keyrings "
    ".local/share/containers .local/share/docker .local/state/hutch .config/hutch"};

/* Variables that say where a credential or an engine's socket is. */
static const char *const SECRET_VARIABLES[] = {
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "CONTAINER_HOST",
    "DOCKER_CONFIG",
    "XDG_RUNTIME_DIR",
    "GNUPGHOME",
    "KUBECONFIG",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CREDENTIALS_DIRECTORY",
};

static bool in_storage(const char *source, const char *place) {
    for (size_t i = 0; i < COUNT(STORAGE); i++) {
        const char *rest = path_within(source, STORAGE[i]);
        if (rest && rest[0] && path_within(STORAGE[i], place))
            return true;
    }
    return false;
}

static bool exposes(const char *source, const char *place, Reach reach) {
    return path_within(place, source) ||
           (reach == ANY_PART && path_within(source, place) && !in_storage(source, place));
}

/* Resolves as much of `path` as exists: a state folder may be made after this check. */
static char *resolve_existing(const char *path) {
    char *resolved = realpath(path, NULL);
    if (resolved || streq(path, "/"))
        return resolved ? resolved : xstrdup(path);
    cleanup_free char *parent = path_dirname(path), *start = resolve_existing(parent);
    return path_join(start, path_basename(path));
}

/* A bind mount gives a place a second name, which only its inode gives away. */
static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int check_path(const char *source, const char *path, Reach reach, const char *what,
                      Error *error) {
    cleanup_free char *spelled = path_normalize(path), *real = resolve_existing(spelled);
    if (exposes(source, spelled, reach) || exposes(source, real, reach) || same_file(source, real))
        return fail_as(error, ERROR_MOUNT_REFUSED, "it would expose %s (%s)", what, spelled);
    return 0;
}

static int check_place(const char *source, const char *dir, const ProtectedPlace *place,
                       Error *error) {
    cleanup_strv Strv paths = {0};
    strv_split(&paths, place->paths, " ");
    STRV_FOREACH (name, &paths) {
        cleanup_free char *path = path_join(dir, name);
        /* Most do not exist, and one that is made later is in a folder that the source must hold.
         */
        if (dir[1] && access(path, F_OK) < 0 && !path_within(source, dir))
            continue;
        TRY(check_path(source, path, place->reach, place->what, error));
    }
    return 0;
}

bool mount_is_forbidden(const char *path) {
    cleanup_strv Strv places = {0};
    for (size_t i = 0; i < COUNT(SYSTEM_PLACES); i++)
        if (SYSTEM_PLACES[i].reach == ANY_PART)
            strv_split(&places, SYSTEM_PLACES[i].paths, " ");
    STRV_FOREACH (place, &places)
        if (path_within(path, place))
            return true;
    return false;
}

static void add_home(Strv *homes, const char *path) {
    char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;
    if (real && !streq(real, "/") && !strv_contains(homes, real))
        strv_take(homes, real);
    else
        free(real);
}

/* Accounts of a directory service are not listed, so whatever is directly in /home counts too. */
static void find_homes(const char *source, Strv *homes) {
    cleanup_free char *own = home_dir(), *all = realpath("/home", NULL);
    add_home(homes, own);
    add_home(homes, "/root");
    const char *rest = all ? path_within(source, all) : NULL;
    if (rest) {
        cleanup_free char *home = xasprintf("%s/%.*s", all, (int)strcspn(rest, "/"), rest);
        add_home(homes, home);
    }
    FILE *accounts = fopen("/etc/passwd", "re");
    if (!accounts)
        return;
    for (const struct passwd *account; (account = fgetpwent(accounts));)
        if (account->pw_uid >= FIRST_PERSON_UID || account->pw_uid == getuid())
            add_home(homes, account->pw_dir);
    fclose(accounts);
}

static int check_home(const char *source, const char *home, Error *error) {
    TRY(check_path(source, home, WHOLE, "a whole home folder", error));
    for (size_t i = 0; i < COUNT(SECRET_NAMES); i++)
        TRY(check_place(source, home, &(ProtectedPlace){"credentials", ANY_PART, SECRET_NAMES[i]},
                        error));
    return check_place(source, home, &HOME_SECRETS, error);
}

static int check_named_secrets(const char *source, Error *error) {
    for (size_t i = 0; i < COUNT(SECRET_NAMES); i++)
        if (path_has_segment(source, SECRET_NAMES[i]))
            return fail_as(error, ERROR_MOUNT_REFUSED, "it would expose credentials (%s)",
                           SECRET_NAMES[i]);
    for (size_t i = 0; i < COUNT(SECRET_VARIABLES); i++) {
        const char *value = getenv(SECRET_VARIABLES[i]);
        const char *socket = value ? text_after(value, "unix://") : NULL;
        const char *path = socket ? socket : value;
        cleanup_free char *what = xasprintf("what $%s names", SECRET_VARIABLES[i]);
        if (path && path[0] == '/')
            TRY(check_path(source, path, ANY_PART, what, error));
    }
    return 0;
}

static int check_own_folders(const char *source, Error *error) {
    cleanup_free char *state = NULL, *config = NULL;
    if (state_dir(&state, NULL) == 0)
        TRY(check_path(source, state, ANY_PART, "hutch's state", error));
    if (config_dir(&config, NULL) == 0)
        TRY(check_path(source, config, ANY_PART, "hutch's settings", error));
    return 0;
}

/* Whoever can replace one of these runs on the host at the next start. */
static int check_own_programs(const char *source, Error *error) {
    cleanup_free char *self = realpath("/proc/self/exe", NULL), *init = NULL, *cache = NULL;
    if (cache_dir(&cache, NULL) == 0)
        TRY(check_path(source, cache, ANY_PART, "hutch's cache", error));
    helper_path("hutch-init", &init, NULL);
    const char *programs[] = {self, init};
    for (size_t i = 0; i < COUNT(programs); i++)
        if (programs[i])
            TRY(check_path(source, programs[i], WHOLE, "hutch itself", error));
    cleanup_strv Strv device_folders = {0};
    strv_split(&device_folders, getenv("HUTCH_CDI_PATH") ?: "", ":");
    STRV_FOREACH (folder, &device_folders)
        TRY(check_path(source, folder, ANY_PART, "what $HUTCH_CDI_PATH names", error));
    return 0;
}

static int check_kind(const char *source, Error *error) {
    static const unsigned long kernel_filesystems[] = {
        PROC_SUPER_MAGIC,   SYSFS_MAGIC,   CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
        DEVPTS_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,      SECURITYFS_MAGIC,
        BPF_FS_MAGIC,       NSFS_MAGIC,
    };
    struct stat status;
    struct statfs filesystem;
    if (stat(source, &status) < 0 || statfs(source, &filesystem) < 0)
        return fail(error, errno, "%s", strerror(errno));
    if (S_ISSOCK(status.st_mode))
        return fail_as(error, ERROR_MOUNT_REFUSED,
                       "it is a socket, which would let the code talk to the host");
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail_as(error, ERROR_MOUNT_REFUSED, "it is neither a file nor a folder");
    for (size_t i = 0; i < COUNT(kernel_filesystems); i++)
        if ((unsigned long)filesystem.f_type == kernel_filesystems[i])
            return fail_as(error, ERROR_MOUNT_REFUSED, "it would expose the kernel's interfaces");
    return 0;
}

static int check_readable(const char *source, const Strv *homes, Error *error) {
    TRY(check_path(source, "/", WHOLE, "the whole filesystem", error));
    for (size_t i = 0; i < COUNT(SYSTEM_PLACES); i++)
        TRY(check_place(source, "/", &SYSTEM_PLACES[i], error));
    STRV_FOREACH (home, homes)
        TRY(check_home(source, home, error));
    TRY(check_own_folders(source, error));
    return check_named_secrets(source, error);
}

static int check_writable(const char *source, const Strv *homes, Error *error) {
    STRV_FOREACH (home, homes)
        TRY(check_place(source, home, &HOME_PROGRAMS, error));
    TRY(check_place(source, "/", &HOST_PROGRAMS, error));
    return check_own_programs(source, error);
}

static int check_resolved(const char *source, bool writable, Error *error) {
    cleanup_strv Strv homes = {0};
    find_homes(source, &homes);
    TRY(check_readable(source, &homes, error));
    if (writable && check_writable(source, &homes, error) < 0)
        return fail_as(error, ERROR_MOUNT_REFUSED, "%s to changes; mount it read-only",
                       error->message);
    return check_kind(source, error);
}

int mount_check_destination(const char *dir, const char *name, Error *error) {
    cleanup_free char *real = resolve_existing(dir), *joined = path_join(real, name);
    cleanup_free char *path = path_normalize(joined);
    cleanup_strv Strv homes = {0};
    find_homes(path, &homes);
    TRY(check_readable(path, &homes, error));
    /* No list names every hidden file in a home that some program runs. */
    STRV_FOREACH (home, &homes)
        if (path_within(home, real) && (path_within(path, home) ?: "")[0] == '.')
            return fail_as(error, ERROR_MOUNT_REFUSED,
                           "it would change the settings in a home folder (%s)", home);
    if (check_writable(path, &homes, error) < 0)
        return fail_as(error, ERROR_MOUNT_REFUSED, "%s to changes", error->message);
    return 0;
}

void mount_resolve_cwd(Policy *policy) {
    if (policy->mount_count == 0 || path_within(policy->cwd, SANDBOX_WORKSPACE))
        return;
    cleanup_free char *real = realpath(policy->cwd, NULL);
    bool leads_in = false;
    for (const Mount *at = policy->mounts; at < policy->mounts + policy->mount_count; at++) {
        if (path_within(policy->cwd, at->target))
            return;
        leads_in |= real && streq(at->source, at->target) && path_within(real, at->target);
    }
    if (leads_in) {
        free(policy->cwd);
        policy->cwd = TAKE(real);
    }
}

int mount_check_source(const char *source, bool writable, char **resolved, Error *error) {
    cleanup_free char *real = realpath(source, NULL);
    if (!real)
        return fail_errno(error, "cannot mount %s", source);
    if (check_resolved(real, writable, error) < 0) {
        if (streq(source, real))
            return fail_prefix(error, "cannot mount %s", source);
        return fail_prefix(error, "cannot mount %s, which leads to %s", source, real);
    }
    *resolved = TAKE(real);
    return 0;
}
