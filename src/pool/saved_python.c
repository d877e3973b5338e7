/* In the cache folder, beneath python-1/KEY:
 *
 *   memory/NAME/   a saved Python, as guest/memory/image.h says; sandboxes see `memory`
 *   current        a link to that NAME, as old as it is
 *   uses           a byte for each sandbox that has started from it
 *   failure        why the last try gave none
 *
 * KEY covers all that it depends on, but for the files that it checks itself as it starts. Whoever
 * makes one has a flock on KEY, and nobody waits for that. */
#include "pool/saved_python.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backend/backend.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "pool/saver.h"

/* Its copies share an address layout and a hash seed, so none serves for long. One that is
 * worn serves on only while the next is being made. */
#define USES_MAX 1000
#define AGE_MAX_S 3600
#define RETRY_AFTER_S 60
#define KEYS_MAX 16
#define NAME_SIZE 17

struct SavedPython {
    SaverSpec saver_spec;
    char *path, *memory;
    int dir;
    char name[NAME_SIZE]; /* of the one that was found, or is being made */
    bool has_made;
    Saver *saver;
    SavedPythonFound *found;
    void *arg;
};

const char *saved_python_obstacle(const Engine *engine, const Policy *policy) {
#ifndef __x86_64__
    return "only on x86-64 can one be saved";
#endif
    const Backend *backend;
    if (backend_choose(policy, engine->limiter, false, &backend, &(Error){0}) < 0 ||
        !backend->takes_forks)
        return "only the native backend can restore one";
    if (policy->own_hash_seed)
        return "its copies share a hash seed, and own_hash_seed is set";
    if (policy->writable_root || policy->project || policy->publish.count > 0)
        return "it has a writable root, a project or a published port";
    if (network_inspects(&policy->network) || policy->network.ca_file)
        return "the certificates to trust are its sandbox's own";
    return policy->seccomp ? "it has a seccomp profile" : NULL;
}

/* All that decides which files Python finds, and how many threads it prepares for; and the
 * limits, since the modules may be a request's own. */
static Policy *policy_for_saver(const PythonSpec *spec) {
    const Policy *wanting = spec->policy;
    Policy *policy = policy_new();
    policy->memory_mb = wanting->memory_mb;
    policy->cpus = wanting->cpus;
    policy->level = wanting->level;
    policy->image = xstrdup(wanting->image);
    policy->processes = wanting->processes;
    policy->disk_mb = wanting->disk_mb;
    policy->open_files = wanting->open_files;
    policy->restrict_commands = wanting->restrict_commands;
    strv_extend(&policy->commands, &wanting->commands);
    strv_extend(&policy->env, spec->env ?: &(const Strv){0});
    return policy;
}

/* The boot is in it, so that nothing need be written through to the disk. */
static char *make_key(const SaverSpec *spec, char key[static SHA256_HEX_SIZE]) {
    cleanup_buf Buf text = {0};
    struct stat program = {0};
    stat("/proc/self/exe", &program);
    cleanup_json json_t *all = json_pack(
        "[o o o o II]", policy_to_json(spec->policy, POLICY_FULL), json_from_text(spec->program),
        json_from_strv(&spec->modules), json_from_strv(&spec->packages), (json_int_t)program.st_ino,
        (json_int_t)program.st_mtime);
    json_append(&text, all, JSON_COMPACT);
    read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &text, NULL);
    return sha256_hex(buf_data(&text), buf_size(&text), key);
}

static double age_of(int dir, const char *name) {
    struct stat status;
    return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0
               ? -1
               : MAX(clock_unix() - (double)status.st_mtime, 0);
}

/* Makes room for one more, but not by one that is being made. */
static void prune(const char *top) {
    cleanup_dir DIR *keys = opendir(top);
    cleanup_free char *oldest = NULL;
    double oldest_age = -1;
    size_t count = 0;
    for (const struct dirent *key; keys && (key = readdir(keys));) {
        double age = key->d_name[0] == '.' ? -1 : age_of(dirfd(keys), key->d_name);
        if (age < 0 || (age > AGE_MAX_S && remove_tree(dirfd(keys), key->d_name) == 0))
            continue;
        count++;
        cleanup_close int dir = openat(dirfd(keys), key->d_name, O_RDONLY | O_CLOEXEC);
        if (age > oldest_age && flock(dir, LOCK_SH | LOCK_NB) == 0) {
            free(oldest);
            oldest = xstrdup(key->d_name);
            oldest_age = age;
        }
    }
    if (count >= KEYS_MAX && oldest)
        remove_tree(dirfd(keys), oldest);
}

static int open_folder(SavedPython *saved, Error *error) {
    cleanup_free char *cache = NULL;
    char key[SHA256_HEX_SIZE];
    TRY(cache_dir(&cache, error));
    cleanup_free char *top = path_join(cache, "python-1");
    saved->path = path_join(top, make_key(&saved->saver_spec, key));
    saved->memory = path_join(saved->path, "memory");
    if (access(saved->memory, F_OK) < 0) {
        prune(top);
        TRY(make_dirs(saved->memory, 0700, error));
        chmod(saved->memory, 0755);
    }
    saved->dir = open(saved->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return saved->dir < 0 ? fail_errno(error, "cannot open %s", saved->path) : 0;
}

int saved_python_open(const PythonSpec *spec, SavedPython **out, Error *error) {
    SavedPython *saved = *out = NEW(SavedPython);
    SaverSpec *saver = &saved->saver_spec;
    saved->dir = -1;
    *saver = (SaverSpec){spec->engine, policy_for_saver(spec), spec->runtime->language,
                         xstrdup(spec->runtime->program)};
    strv_extend(&saver->modules, spec->modules);
    saver->who = xstrdup(spec->who);
    saver->package_policy = policy_ref(spec->policy);
    strv_extend(&saver->packages, spec->packages ?: &(const Strv){0});
    return open_folder(saved, error);
}

const char *saved_python_folder(const SavedPython *saved) {
    return saved->memory;
}

static void hand_out(SavedPython *saved) {
    cleanup_free char *inside = path_join(SANDBOX_SAVED, saved->name);
    cleanup_close int uses =
        openat(saved->dir, "uses", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (write_all(uses, ".", 1) < 0)
        saved->found(saved->arg, NULL, &(Error){EIO, "its uses cannot be counted"});
    else
        saved->found(saved->arg, inside, NULL);
}

static void give_up(SavedPython *saved, const char *reason) {
    Error error;
    unlinkat(saved->dir, "current", 0);
    unlinkat(saved->dir, "failure", 0);
    write_new_file(saved->dir, "failure", 0600, reason, strlen(reason), NULL);
    error_set(&error, ENOEXEC, "%s", reason);
    saved->found(saved->arg, NULL, &error);
}

/* A sandbox that is just starting from another finds a part missing, and asks again. */
static void remove_all_but(const char *memory, const char *name) {
    cleanup_dir DIR *names = opendir(memory);
    for (const struct dirent *each; names && (each = readdir(names));)
        if (each->d_name[0] != '.' && !streq(each->d_name, name))
            remove_tree(dirfd(names), each->d_name);
}

static void on_made(void *arg, const Error *why) {
    SavedPython *saved = arg;
    Error error = why ? *why : (Error){0};
    saver_free(TAKE(saved->saver));
    unlinkat(saved->dir, "next", 0);
    unlinkat(saved->dir, "uses", 0);
    if (!why && (symlinkat(saved->name, saved->dir, "next") < 0 ||
                 renameat(saved->dir, "next", saved->dir, "current") < 0))
        error_set(&error, errno, "it cannot be kept: %s", strerror(errno));
    remove_all_but(saved->memory, error.code ? "" : saved->name);
    flock(saved->dir, LOCK_UN);
    saved->has_made = true;
    if (error.code)
        give_up(saved, error.message);
    else
        hand_out(saved);
}

static void make(SavedPython *saved) {
    Error error;
    remove_all_but(saved->memory, saved->name);
    random_hex(saved->name, sizeof saved->name);
    cleanup_free char *folder = path_join(saved->memory, saved->name);
    if (saver_start(&saved->saver_spec, folder, on_made, saved, &saved->saver, &error) < 0)
        on_made(saved, &error);
}

static bool read_current(const SavedPython *saved, char name[static NAME_SIZE]) {
    memset(name, 0, NAME_SIZE);
    return readlinkat(saved->dir, "current", name, NAME_SIZE - 1) > 0;
}

static bool is_worn(const SavedPython *saved) {
    struct stat uses;
    return age_of(saved->dir, "current") > AGE_MAX_S ||
           (fstatat(saved->dir, "uses", &uses, 0) == 0 && uses.st_size >= USES_MAX);
}

void saved_python_find(SavedPython *saved, SavedPythonFound *found, void *arg) {
    Error error = {EINPROGRESS, "another run is just saving it"};
    cleanup_buf Buf failure = {0};
    saved->found = found;
    saved->arg = arg;
    if (read_current(saved, saved->name) && !is_worn(saved)) {
        hand_out(saved);
        return;
    }
    if (age_of(saved->dir, "failure") < RETRY_AFTER_S &&
        read_file(saved->dir, "failure", KIB, &failure, NULL) == 0) {
        error_set(&error, ENOEXEC, "%s", buf_data(&failure));
    } else if (flock(saved->dir, LOCK_EX | LOCK_NB) == 0) {
        make(saved);
        return;
    } else if (saved->name[0]) {
        hand_out(saved);
        return;
    }
    found(arg, NULL, &error);
}

void saved_python_refuse(SavedPython *saved, const char *reason) {
    char current[NAME_SIZE];
    if (saved->has_made) {
        give_up(saved, reason);
        return;
    }
    if (read_current(saved, current) && streq(current, saved->name) &&
        unlinkat(saved->dir, "current", 0) < 0)
        give_up(saved, reason);
    else
        saved_python_find(saved, saved->found, saved->arg);
}

void saved_python_free(SavedPython *saved) {
    if (!saved)
        return;
    saver_free(saved->saver);
    policy_unref(saved->saver_spec.policy);
    policy_unref(saved->saver_spec.package_policy);
    free(saved->saver_spec.who);
    free(saved->saver_spec.program);
    strv_clear(&saved->saver_spec.modules);
    strv_clear(&saved->saver_spec.packages);
    close_fd(&saved->dir);
    free(saved->path);
    free(saved->memory);
    free(saved);
}
