/* An engine wants an image, and can add only mounts to it. So the image is a skeleton, holding no
 * more than the links at the top of the Layout, which nothing can be mounted as. The Layout's other
 * files are written to the stage, and each top folder that holds some is mounted from there. */
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backend/docker/keeper/keeper.h"
#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/ids/identity.h"
#include "confine/proc_view.h"
#include "store/tree.h"
#include "wire/places.h"

#define STAGE_FILES "files"
#define IMAGE_PREFIX "localhost/hutch-skeleton:"
#define IMAGE_TAG_DIGITS 16
#define SANDBOX_IDS ":1000:1000:"
#define SANDBOX_GROUP_ID ":1000:"
_Static_assert(SANDBOX_UID == 1000, "the two above spell it out");

static const char *const SCRATCH_DIRS[] = {SANDBOX_SCRATCH_DIRS};
/* An engine mounts its own over these unless they are mounts already. */
static const char *const ENGINE_FILES[] = {"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"};

/* Each engine has a folder of its own, since only it can remove its containers. */
static int stages_dir(const Keeper *keeper, char **out, Error *error) {
    cleanup_free char *state = NULL;
    char digest[SHA256_HEX_SIZE];
    TRY(state_dir(&state, error));
    sha256_hex(keeper->request.socket, strlen(keeper->request.socket), digest);
    *out = xasprintf("%s/containers/%.8s", state, digest);
    return make_dirs(*out, 0700, error);
}

/* `stages` is locked while a stage is made, so one without a lock has lost its keeper. */
static void sweep(const Keeper *keeper, DIR *stages) {
    for (const char *id; (id = next_entry(stages));) {
        cleanup_close int stage = open_beneath(dirfd(stages), id, O_RDONLY | O_DIRECTORY, 0);
        if (stage < 0 || flock(dirfd(stages), LOCK_EX) < 0)
            continue;
        bool abandoned = flock(stage, LOCK_EX | LOCK_NB) == 0;
        flock(dirfd(stages), LOCK_UN);
        if (abandoned && client_remove(keeper, id, &(Error){0}) == 0)
            remove_tree(dirfd(stages), id);
    }
}

int stage_open(Keeper *keeper, Error *error) {
    cleanup_free char *dir = NULL;
    const char *id = keeper->request.id;
    TRY(stages_dir(keeper, &dir, error));
    cleanup_dir DIR *stages = opendir(dir);
    if (!stages || flock(dirfd(stages), LOCK_SH) < 0 ||
        (mkdirat(dirfd(stages), id, 0700) < 0 && errno != EEXIST) ||
        (keeper->lock = openat(dirfd(stages), id, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(keeper->lock, LOCK_EX | LOCK_NB) < 0 || flock(dirfd(stages), LOCK_UN) < 0)
        return fail_errno(error, "cannot make a folder in %s", dir);
    keeper->stage = path_join(dir, id);
    sweep(keeper, stages);
    return 0;
}

void stage_remove(Keeper *keeper) {
    if (keeper->stage)
        remove_tree(AT_FDCWD, keeper->stage);
}

static bool needs_callers_rights(const Layout *layout) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if ((layout->mounts[i].flags & (MOUNT_SYSTEM | MOUNT_DEVICE)) != MOUNT_SYSTEM)
            return true;
    return false;
}

/* An engine cannot id-map, so the code has the same ids inside as on the host. Those of an ordinary
 * caller; for root, spare ones, or those of the owner of what it is to write. */
static int choose_ids(Keeper *keeper, Error *error) {
    const Layout *layout = &keeper->request.layout;
    keeper->as_engines_root =
        !keeper->request.own_kernel && needs_callers_rights(layout) && docker_is_rootless(keeper);
    if (keeper->as_engines_root)
        return 0;
    Identity identity;
    TRY(identity_choose(&identity, error));
    keeper->uid = identity.host_uid;
    keeper->gid = identity.host_gid;
    for (size_t i = 0; identity.by_root && i < layout->mount_count; i++) {
        struct stat status;
        if (!(layout->mounts[i].flags & MOUNT_WRITABLE) ||
            stat(layout->mounts[i].source, &status) < 0 || status.st_uid == 0)
            continue;
        keeper->uid = status.st_uid;
        keeper->gid = status.st_gid ?: keeper->gid;
        break;
    }
    return 0;
}

/* The last of the first `count` mounts that holds `path`, or NULL. */
static const LayoutMount *mount_holding(const Layout *layout, size_t count, const char *path) {
    while (count-- > 0)
        if (path_within(path, layout->mounts[count].target))
            return &layout->mounts[count];
    return NULL;
}

static bool is_mounted_from(const Layout *layout, size_t first, const char *target) {
    for (size_t i = first; i < layout->mount_count; i++)
        if (streq(layout->mounts[i].target, target))
            return true;
    return false;
}

static int make_mount_point(int files, const char *target, bool folder, Error *error) {
    cleanup_free char *parent = path_dirname(target + 1);
    cleanup_close int dir = make_dirs_beneath(files, folder ? target + 1 : parent, 0755);
    if (dir < 0)
        return fail(error, -dir, "cannot make %s: %s", target, strerror(-dir));
    if (!folder && mknodat(dir, path_basename(target), S_IFREG | 0644, 0) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make %s", target);
    return 0;
}

/* The engine would make a missing one, as root, in the folder of the host's. */
static int check_inner_point(const LayoutMount *outer, const char *target, Error *error) {
    const char *rest = path_within(target, outer->target);
    cleanup_close int dir = open(outer->source, O_PATH | O_CLOEXEC);
    cleanup_close int point = open_beneath(dir, rest[0] ? rest : ".", O_PATH, 0);
    if (point < 0 && rest[0])
        return fail(error, ENOENT, "%s is inside another mount and does not exist there", target);
    return 0;
}

static int add_mount(Keeper *keeper, int files, size_t index, const Hidden *hidden, Error *error) {
    const Layout *layout = &keeper->request.layout;
    const LayoutMount *mount = &layout->mounts[index];
    const LayoutMount *outer = mount_holding(layout, index, mount->target);
    struct stat status;
    if (mount->flags & MOUNT_DEVICE)
        return mounts_add_device(keeper, mount, error);
    if (stat(mount->source, &status) < 0)
        return mount->flags & MOUNT_SYSTEM ? 0 : fail_errno(error, "cannot look at it");
    /* The later would hide it, and engines refuse two mounts in one place. */
    if (is_mounted_from(layout, index + 1, mount->target))
        return 0;
    TRY(outer ? check_inner_point(outer, mount->target, error)
              : make_mount_point(files, mount->target, S_ISDIR(status.st_mode), error));
    if (!(mount->flags & MOUNT_SYSTEM))
        return mounts_add_users(keeper, mount, hidden, error);
    mounts_add(keeper, mount->source, mount->target, false);
    return 0;
}

static int add_scratch(Keeper *keeper, int files, const char *path, Error *error) {
    const Layout *layout = &keeper->request.layout;
    if (is_mounted_from(layout, 0, path))
        return 0;
    cleanup_free char *owner = keeper_has_podman(keeper)
                                   ? xstrdup("U,notmpcopyup")
                                   : xasprintf("uid=%u,gid=%u", keeper->uid, keeper->gid);
    strv_addf(&keeper->mounts, "--tmpfs=%s:rw,nosuid,nodev,%s,mode=0755,size=%" PRIu64 ",%s", path,
              layout->scratch_exec ? "exec" : "noexec", layout->scratch_bytes, owner);
    return make_mount_point(files, path, true, error);
}

/* Gives the sandbox's user, in /etc/passwd and /etc/group, the ids that the code really has. */
static void put_contents(const Keeper *keeper, const LayoutFile *file, Buf *out) {
    const char *text = buf_data(&file->contents);
    bool users = streq(file->path, "/etc/passwd"), groups = streq(file->path, "/etc/group");
    const char *ids = users ? SANDBOX_IDS : SANDBOX_GROUP_ID;
    const char *at = users || groups ? strstr(text, ids) : NULL;
    if (!at) {
        buf_add(out, text, buf_size(&file->contents));
        return;
    }
    /* Where the user shares root's ids, root's line goes last: the first gives an id its name. */
    const char *line = at;
    while (line > text && line[-1] != '\n')
        line--;
    size_t moved = keeper->as_engines_root ? (size_t)(line - text) : 0;
    buf_add(out, text + moved, (size_t)(at - text) - moved);
    if (users)
        buf_printf(out, ":%u", keeper->uid);
    buf_printf(out, ":%u:%s", keeper->gid, at + strlen(ids));
    buf_add(out, text, moved);
}

static int write_file(const Keeper *keeper, int root, const LayoutFile *file, Error *error) {
    const char *name = path_basename(file->path);
    cleanup_free char *parent = path_dirname(file->path + 1);
    cleanup_close int dir =
        make_dirs_beneath(root, S_ISDIR(file->mode) ? file->path + 1 : parent, 0755);
    if (dir < 0)
        return fail(error, -dir, "cannot make %s: %s", file->path, strerror(-dir));
    if (S_ISLNK(file->mode) && symlinkat(buf_data(&file->contents), dir, name) < 0)
        return fail_errno(error, "cannot make %s", file->path);
    if (!S_ISREG(file->mode))
        return 0;
    cleanup_buf Buf contents = {0};
    put_contents(keeper, file, &contents);
    return write_new_file(dir, name, file->mode & 0777, buf_data(&contents), buf_size(&contents),
                          error);
}

static void add_staged(Keeper *keeper, const char *path, Strv *added) {
    const Layout *layout = &keeper->request.layout;
    bool scratch = false;
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++)
        scratch |= streq(path, SCRATCH_DIRS[i]);
    if (scratch || strv_contains(added, path) || mount_holding(layout, layout->mount_count, path))
        return;
    cleanup_free char *source = xasprintf("%s/" STAGE_FILES "%s", keeper->stage, path);
    mounts_add(keeper, source, path, false);
    strv_add(added, path);
}

/* Engines allow these few files of /proc to be replaced. They would mount a cgroup in our /sys. */
static void add_view(Keeper *keeper, Strv *added) {
    const Layout *layout = &keeper->request.layout;
    for (const LayoutFile *at = layout->files; at < layout->files + layout->file_count; at++) {
        const char *target = proc_view_target(at);
        cleanup_free char *source = xasprintf("%s/" STAGE_FILES "%s", keeper->stage, at->path);
        if (target)
            mounts_add(keeper, source, target, false);
        else if (path_within(at->path, "/sys/fs/cgroup"))
            add_staged(keeper, "/sys/fs/cgroup", added);
    }
}

static int add_files(Keeper *keeper, int files, int skeleton, Error *error) {
    const Layout *layout = &keeper->request.layout;
    cleanup_strv Strv added = {0};
    cleanup_buf Buf links = {0};
    for (const LayoutFile *file = layout->files; file < layout->files + layout->file_count;
         file++) {
        cleanup_free char *top = xmemdup(file->path, 1 + strcspn(file->path + 1, "/"));
        /* Kata opens a file for writing before it mounts on it, which a read-only folder would
         * refuse. So there files are mounted one by one, and the rest is in the image. */
        bool singly = keeper->request.is_kata && !streq(top, "/sys");
        TRY(write_file(keeper, files, file, error));
        if (singly ? S_ISREG(file->mode) : !S_ISLNK(file->mode) || !streq(top, file->path)) {
            add_staged(keeper, singly ? file->path : top, &added);
            continue;
        }
        TRY(write_file(keeper, skeleton, file, error));
        put_string(&links, file->path);
        put_string(&links, buf_data(&file->contents));
    }
    for (size_t i = 0; i < COUNT(ENGINE_FILES); i++) {
        TRY(make_mount_point(files, ENGINE_FILES[i], false, error));
        add_staged(keeper, ENGINE_FILES[i], &added);
    }
    add_view(keeper, &added);
    char digest[SHA256_HEX_SIZE];
    keeper->image = xasprintf(IMAGE_PREFIX "%.*s", IMAGE_TAG_DIGITS,
                              sha256_hex(buf_data(&links), buf_size(&links), digest));
    /* Podman mounts a marker of its own there. */
    return make_mount_point(files, "/run/.containerenv", false, error);
}

int stage_build(Keeper *keeper, Error *error) {
    const Layout *layout = &keeper->request.layout;
    umask(022);
    cleanup_close int files = make_dirs_beneath(keeper->lock, STAGE_FILES, 0755);
    cleanup_close int skeleton = make_dirs_beneath(keeper->lock, STAGE_SKELETON, 0755);
    int worst = MIN(files, skeleton);
    if (worst < 0)
        return fail(error, -worst, "cannot write in %s: %s", keeper->stage, strerror(-worst));
    TRY(choose_ids(keeper, error));
    TRY(add_files(keeper, files, skeleton, error));
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++)
        TRY(add_scratch(keeper, files, SCRATCH_DIRS[i], error));
    /* An engine's tmpfs starts empty, so a folder that is to be in one gets its own. */
    for (const LayoutFile *file = layout->files; file < layout->files + layout->file_count; file++)
        if (S_ISDIR(file->mode) && path_within(file->path, SANDBOX_RUN))
            TRY(add_scratch(keeper, files, file->path, error));
    cleanup(hidden_clear) Hidden hidden = {0};
    TRY(hidden_find(layout, &hidden, error));
    for (size_t i = 0; i < layout->mount_count; i++)
        if (add_mount(keeper, files, i, &hidden, error) < 0)
            return fail_prefix(error, "cannot mount %s", layout->mounts[i].source);
    return 0;
}
