/* The host's /etc is walked by descriptor, and a file is copied only if everyone may read it and it
 * is either PUBLIC or has the digest that its package recorded. It is read once, so the bytes that
 * are written are the bytes that were checked. */
#include "system/etc.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "policy/mounts.h"
#include "store/tree.h"
#include "wire/places.h"

#define FILE_MAX (16 * MIB)
#define TOTAL_MAX (256 * MIB)
#define ENTRIES_MAX 65536
#define DEPTH_MAX 32

#define TEXT(value) #value
#define NUMBER(value) TEXT(value)
#define UID NUMBER(SANDBOX_UID)
#define HOSTS "127.0.0.1 localhost\n127.0.1.1 " SANDBOX_HOSTNAME "\n::1 localhost\n"
#define RESOLVER "nameserver " SANDBOX_DNS_ADDRESS "\noptions attempts:1 timeout:30\n"

static const char *const OWN_FILES[][2] = {
    {"/etc/passwd", "root:x:0:0:root:/root:/usr/sbin/nologin\n" SANDBOX_USER ":x:" UID ":" UID
                    "::" SANDBOX_HOME ":/bin/bash\n"
                    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\n" SANDBOX_USER ":x:" UID ":\nnogroup:x:65534:\n"},
    {"/etc/hosts", HOSTS},
    {"/etc/resolv.conf", RESOLVER},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
};
static const char *const OWN_LINKS[][2] = {
    {"/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"},
    {"/etc/mtab", "../proc/self/mounts"},
    {"/etc/os-release", "../usr/lib/os-release"},
};

/* Shown as the host has them. They are generated, or hold the host's choice of CAs and ciphers,
 * which a program must not silently go without; and none is a place for a secret. */
static const char *const PUBLIC[] = {"/etc/alternatives",    "/etc/java-*-openjdk",
                                     "/etc/ld.so.cache",     "/etc/ssl/certs",
                                     "/etc/ssl/openssl.cnf", NULL};
/* Shown in the same way only on a host without dpkg. Elsewhere their files need a digest, though
 * their links, which packages' scripts make, need no record. */
static const char *const COMMON[] = {"/etc/fonts",     "/etc/matplotlibrc", "/etc/mime.types",
                                     "/etc/protocols", "/etc/services",     NULL};

typedef struct EtcCopy {
    const Inventory *inventory;
    Survey *survey;
    int root;    /* stands for / */
    Strv public; /* what PUBLIC and COMMON match */
    Strv links;  /* that packages shipped, to be judged once their targets have been */
    size_t entries, bytes;
} EtcCopy;

typedef struct EtcEntry {
    int dir; /* with `name`, where it is on the host */
    const char *name, *path;
    bool public;
    unsigned depth;
} EtcEntry;

void etc_add_own_files(Layout *layout) {
    for (size_t i = 0; i < COUNT(OWN_FILES); i++)
        layout_add_text(layout, OWN_FILES[i][0], OWN_FILES[i][1]);
}

void etc_add_host_names(Layout *layout) {
    layout_add_text(layout, "/etc/hostname", SANDBOX_HOSTNAME "\n");
    layout_add_text(layout, "/etc/hosts", HOSTS);
    layout_add_text(layout, "/etc/resolv.conf", RESOLVER);
}

static void find_matches(const char *const *patterns, Strv *paths) {
    for (; *patterns; patterns++) {
        glob_t found = {0};
        glob(*patterns, GLOB_NOMAGIC, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            strv_add(paths, found.gl_pathv[j]);
        globfree(&found);
    }
}

void etc_add_public_mounts(Layout *layout) {
    cleanup_strv Strv paths = {0};
    find_matches(PUBLIC, &paths);
    find_matches(COMMON, &paths);
    STRV_FOREACH (path, &paths)
        layout_add_mount(layout, path, path, MOUNT_SYSTEM | MOUNT_DIVISIBLE);
    for (size_t i = 0; i < COUNT(OWN_LINKS); i++)
        layout_add_link(layout, OWN_LINKS[i][0], OWN_LINKS[i][1]);
}

/* Modes are set whatever the umask: started by root, the code is a stranger to the copy. */
static int put_folder(const EtcCopy *copy, const char *path, Error *error) {
    if (mkdirat(copy->root, path + 1, 0755) < 0 ? errno != EEXIST
                                                : fchmodat(copy->root, path + 1, 0755, 0) < 0)
        return fail_errno(error, "cannot copy %s", path);
    return 0;
}

static int put_link(const EtcCopy *copy, const char *path, const char *target, Error *error) {
    if (symlinkat(target, copy->root, path + 1) < 0)
        return fail_errno(error, "cannot copy %s", path);
    return 0;
}

static int put_file(EtcCopy *copy, const char *path, mode_t mode, const void *data, size_t size,
                    Error *error) {
    if ((copy->bytes += size) > TOTAL_MAX)
        return fail(error, EFBIG, "it is over %ju MB", (uintmax_t)(TOTAL_MAX / MIB));
    cleanup_close int fd = open_beneath(copy->root, path + 1, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int result = fd < 0 ? fd : fchmod(fd, mode) < 0 ? -errno : write_all(fd, data, size);
    return result < 0 ? fail(error, -result, "cannot copy %s: %s", path, strerror(-result)) : 0;
}

static bool has_digest(const Buf *contents, const char *md5) {
    char found[MD5_DIGEST_STRING_LENGTH];
    return streq(MD5Data((const uint8_t *)buf_data(contents), buf_size(contents), found), md5);
}

/* An entry that has gone, was swapped for a link or is closed to us is merely not shown. Any other
 * failure would leave a hole in a copy that outlasts its cause. */
static int unless_absent(int code, const char *path, Error *error) {
    if (code == ENOENT || code == ELOOP || code == ENOTDIR || code == EACCES)
        return 0;
    return fail(error, code, "cannot read %s: %s", path, strerror(code));
}

static bool needs_digest(const EtcCopy *copy, const EtcEntry *entry) {
    bool common = false;
    for (const char *const *top = COMMON; *top; top++)
        common |= path_within(entry->path, *top) != NULL;
    return !entry->public || (common && copy->inventory->count > 0);
}

static int copy_file(EtcCopy *copy, const EtcEntry *entry, Error *error) {
    cleanup_buf Buf contents = {0};
    struct stat status;
    cleanup_close int fd = open_beneath(entry->dir, entry->name, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return unless_absent(fd < 0 ? -fd : errno, entry->path, error);
    if (!S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH))
        return 0;
    int result = read_all(fd, FILE_MAX, &contents);
    bool checked = needs_digest(copy, entry);
    if (result < 0 && (!checked || result != -EFBIG))
        return unless_absent(-result, entry->path, error);
    const Shipped *shipped = inventory_find(copy->inventory, entry->path);
    if (checked && !shipped)
        return 0;
    if (!checked || (result == 0 && has_digest(&contents, shipped->md5)))
        return put_file(copy, entry->path, status.st_mode & S_IXOTH ? 0755 : 0644,
                        buf_data(&contents), buf_size(&contents), error);
    /* So that it is shown again once it has been put back. */
    survey_watch(copy->survey, entry->path);
    strv_add(&copy->survey->changed, entry->path);
    return 0;
}

static int copy_link(EtcCopy *copy, const EtcEntry *entry, Error *error) {
    char target[PATH_MAX] = {0};
    if (!entry->public)
        strv_add(&copy->links, entry->path);
    else if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) > 0)
        return put_link(copy, entry->path, target, error);
    return 0;
}

static bool is_own(const char *path) {
    bool own = false;
    for (size_t i = 0; i < COUNT(OWN_FILES); i++)
        own |= streq(path, OWN_FILES[i][0]);
    for (size_t i = 0; i < COUNT(OWN_LINKS); i++)
        own |= streq(path, OWN_LINKS[i][0]);
    return own;
}

static bool needs_checking(const EtcCopy *copy, const char *path) {
    return inventory_find(copy->inventory, path) && !strv_contains(&copy->public, path) &&
           !is_own(path) && !mount_is_forbidden(path);
}

static int copy_entry(EtcCopy *copy, const EtcEntry *entry, Error *error);

static int copy_folder(EtcCopy *copy, const EtcEntry *folder, Error *error) {
    struct stat status;
    cleanup_dir DIR *entries = open_dir_beneath(folder->dir, folder->name);
    if (!entries || fstat(dirfd(entries), &status) < 0)
        return unless_absent(errno, folder->path, error);
    if ((status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH))
        return 0;
    TRY(put_folder(copy, folder->path, error));
    for (const char *name; (name = next_entry(entries));) {
        cleanup_free char *path = path_join(folder->path, name);
        const EtcEntry entry = {dirfd(entries), name, path, folder->public, folder->depth + 1};
        if (entry.public || needs_checking(copy, path))
            TRY(copy_entry(copy, &entry, error));
    }
    return 0;
}

static int copy_entry(EtcCopy *copy, const EtcEntry *entry, Error *error) {
    struct stat status;
    if (++copy->entries > ENTRIES_MAX || entry->depth > DEPTH_MAX)
        return fail(error, E2BIG, "it has over %d entries or is over %d folders deep", ENTRIES_MAX,
                    DEPTH_MAX);
    if (fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return unless_absent(errno, entry->path, error);
    if (S_ISLNK(status.st_mode))
        return copy_link(copy, entry, error);
    if (entry->public)
        survey_watch(copy->survey, entry->path);
    if (S_ISDIR(status.st_mode))
        return copy_folder(copy, entry, error);
    return S_ISREG(status.st_mode) ? copy_file(copy, entry, error) : 0;
}

/* Shows at `path` what it leads to: some systems make a link of /etc/ssl/certs, or of /etc. */
static int copy_tree(EtcCopy *copy, const char *path, bool public, Error *error) {
    cleanup_free char *real = realpath(path, NULL);
    cleanup_free char *real_parent = real ? path_dirname(real) : NULL;
    cleanup_close int dir = real ? open(real_parent, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0)
        return unless_absent(errno, path, error);
    cleanup_free char *parent = path_dirname(path);
    if (public)
        TRY(put_folder(copy, parent, error));
    return copy_entry(copy, &(EtcEntry){dir, path_basename(real), path, public}, error);
}

/* dpkg does not record where a link leads. So its text is not copied: it is made anew, to where it
 * ends on the host, and only if the sandbox sees that place anyway. */
static int add_shipped_links(const EtcCopy *copy, Error *error) {
    STRV_FOREACH (path, &copy->links) {
        cleanup_free char *end = realpath(path, NULL);
        if (end && (path_within(end, "/usr") || faccessat(copy->root, end + 1, F_OK, 0) == 0))
            TRY(put_link(copy, path, end, error));
    }
    return 0;
}

static int add_own(EtcCopy *copy, Error *error) {
    TRY(put_folder(copy, "/etc", error));
    for (size_t i = 0; i < COUNT(OWN_FILES); i++)
        TRY(put_file(copy, OWN_FILES[i][0], 0644, OWN_FILES[i][1], strlen(OWN_FILES[i][1]), error));
    for (size_t i = 0; i < COUNT(OWN_LINKS); i++)
        TRY(put_link(copy, OWN_LINKS[i][0], OWN_LINKS[i][1], error));
    return 0;
}

static int copy_all(EtcCopy *copy, Error *error) {
    TRY(add_own(copy, error));
    find_matches(PUBLIC, &copy->public);
    find_matches(COMMON, &copy->public);
    STRV_FOREACH (path, &copy->public) {
        survey_watch(copy->survey, path);
        TRY(copy_tree(copy, path, true, error));
    }
    TRY(copy_tree(copy, "/etc", false, error));
    return add_shipped_links(copy, error);
}

int etc_copy(const Inventory *inventory, int dir, Survey *survey, Error *error) {
    EtcCopy copy = {inventory, survey, dir};
    int result = copy_all(&copy, error);
    strv_clear(&copy.public);
    strv_clear(&copy.links);
    return result;
}
