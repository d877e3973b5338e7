/* A cache is a folder that appears whole, by a rename. An empty one records that the build failed,
 * as it does where matplotlib is not installed, and holds off the next try for a while. */
#include "run/cache.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "language/caches.h"
#include "run/run.h"

#define BUILD_TIMEOUT_S 600
#define BUILD_MEMORY_MB 2048
#define BUILD_DISK_MB 1024
#define RETRY_AFTER_S 3600
#define DRAFT_PREFIX "draft-"

typedef struct CacheBuild CacheBuild;

struct CacheLoan {
    Run *run;
    const CacheKind *kind;
    char *path;
    CacheBuild *build; /* that it waits for */
    LIST_ENTRY(CacheLoan) link;
};

struct CacheBuild {
    Engine *engine;
    CacheBuild *next;
    const CacheKind *kind;
    char *path, *draft_path;
    int draft, file;
    bool spoiled;
    Run *run;
    LIST_HEAD(, CacheLoan) loans;
};

/* Whatever the umask. */
static int open_readable_by_all(int draft, const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *folder = xmemdup(path, (size_t)(slash - path));
        if (mkdirat(draft, folder, 0755) == 0 && fchmodat(draft, folder, 0755, 0) < 0)
            return -errno;
    }
    int fd = open_beneath(draft, path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (fd >= 0)
        fchmod(fd, 0644);
    return fd;
}

static int on_file(void *arg, const Entry *entry, const void *data, size_t size, Error *error) {
    CacheBuild *build = arg;
    if (!S_ISREG(entry->mode) || fnmatch(build->kind->kept, entry->path, FNM_PATHNAME) != 0)
        return 0;
    if (build->file < 0)
        build->file = open_readable_by_all(build->draft, entry->path);
    build->spoiled |= build->file < 0 || (data && write_all(build->file, data, size) < 0);
    if (!data)
        close_fd(&build->file);
    return 0;
}

/* Earlier versions of this cache, and the drafts of a hutch that was killed. */
static void remove_outdated(const char *path) {
    cleanup_free char *parent = path_dirname(path);
    const char *name = path_basename(path);
    size_t common = (size_t)(strrchr(name, '-') - name);
    cleanup_dir DIR *dir = opendir(parent);
    struct stat status;
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        bool abandoned = text_after(entry->d_name, DRAFT_PREFIX) &&
                         fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
                         clock_unix() - (double)status.st_mtime > RETRY_AFTER_S;
        if (abandoned || (strncmp(entry->d_name, name, common) == 0 && !streq(entry->d_name, name)))
            remove_tree(dirfd(dir), entry->d_name);
    }
}

static void unlist(CacheBuild *build) {
    for (CacheBuild **at = &build->engine->cache_builds; *at; at = &(*at)->next)
        if (*at == build) {
            *at = build->next;
            return;
        }
}

static void on_built(void *arg, const Result *result) {
    cleanup_free CacheBuild *build = arg;
    /* A hint on a success says that files were left out. */
    if (result->status == STATUS_SUCCESS && !result->hint && !build->spoiled &&
        rename(build->draft_path, build->path) == 0)
        remove_outdated(build->path);
    else if (result->status != STATUS_CANCELLED)
        mkdir(build->path, 0755);
    remove_tree(AT_FDCWD, build->draft_path);
    CacheLoan *loan;
    LIST_FOREACH (loan, &build->loans, link) {
        loan->build = NULL;
        run_wake(loan->run);
    }
    unlist(build);
    close_fd(&build->draft);
    close_fd(&build->file);
    free(build->path);
    free(build->draft_path);
}

static RunRequest build_request(const CacheKind *kind, const Run *run) {
    const RunRequest *wanting = &run->request;
    Policy *policy = policy_new();
    policy->timeout_s = BUILD_TIMEOUT_S;
    policy->memory_mb = BUILD_MEMORY_MB;
    policy->disk_mb = BUILD_DISK_MB;
    policy->cpus = MAX(wanting->policy->cpus, 2);
    policy->backend = xstrdup(wanting->policy->backend);
    policy->level = wanting->policy->level;
    policy->container_engine = xstrdup(wanting->policy->container_engine);
    policy->container_runtime = xstrdup(wanting->policy->container_runtime);
    policy->allow_emulation = wanting->policy->allow_emulation;
    policy->vm_monitor = xstrdup(wanting->policy->vm_monitor);
    env_put(&policy->env, "HOME=" SANDBOX_WORKSPACE);
    RunRequest request = {
        .policy = policy,
        .who = xstrdup("hutch:cache"),
        .language = wanting->language,
        .interpreter = xstrdup(run->runtime.program),
        .file_return = FILES_STREAMED,
    };
    buf_add(&request.code, kind->code, kind->code_size);
    return request;
}

static const RunHandler BUILD_HANDLER = {.file = on_file, .done = on_built};

static CacheBuild *start_build(Engine *engine, const CacheLoan *loan) {
    cleanup_free char *parent = path_dirname(loan->path);
    cleanup_free char *draft_path = path_join(parent, DRAFT_PREFIX "XXXXXX");
    int draft = mkdtemp(draft_path) && chmod(draft_path, 0755) == 0
                    ? open(draft_path, O_PATH | O_DIRECTORY | O_CLOEXEC)
                    : -1;
    if (draft < 0)
        return NULL;
    CacheBuild *build = NEW(CacheBuild);
    *build = (CacheBuild){
        engine,    engine->cache_builds, loan->kind, xstrdup(loan->path), TAKE(draft_path), draft,
        .file = -1};
    engine->cache_builds = build;
    RunRequest request = build_request(loan->kind, loan->run);
    build->run = run_start(engine, NULL, &request, &BUILD_HANDLER, build);
    return build;
}

static bool needs_building(const char *path) {
    struct stat status;
    return stat(path, &status) < 0 ||
           (clock_unix() - (double)status.st_mtime > RETRY_AFTER_S && rmdir(path) == 0);
}

CacheLoan *cache_loan_new(Engine *engine, Run *run) {
    const Policy *policy = sandbox_policy(run->sandbox);
    const CacheKind *kind = cache_kind_for(&run->runtime, policy, &run->request.code);
    cleanup_free char *dir = NULL;
    /* A long-lived sandbox's list of commands was fixed before it was known to need `cp`. */
    if (!kind || run->handler == &BUILD_HANDLER ||
        (kind->linked && policy->restrict_commands && !run->fresh) ||
        cache_dir_for(kind, &run->runtime, &dir) < 0)
        return NULL;
    cleanup_free char *name = cache_name(kind, &run->runtime);
    CacheLoan *loan = NEW(CacheLoan);
    *loan = (CacheLoan){run, kind, path_join(dir, name), engine->cache_builds};
    while (loan->build && !streq(loan->build->path, loan->path))
        loan->build = loan->build->next;
    if (!loan->build && needs_building(loan->path))
        loan->build = start_build(engine, loan);
    if (loan->build)
        LIST_INSERT_HEAD(&loan->build->loans, loan, link);
    return loan;
}

bool cache_loan_waits(const CacheLoan *loan) {
    return loan && loan->build;
}

static void add_copies(const CacheLoan *loan, RunRequest *request) {
    cleanup_free char *pattern = path_join(loan->path, loan->kind->kept);
    glob_t found;
    for (size_t i = 0, count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc; i < count;
         i++) {
        InputFile file = {0};
        if (read_file(AT_FDCWD, found.gl_pathv[i], MIB, &file.contents, NULL) < 0) {
            buf_clear(&file.contents);
            continue;
        }
        file.path = path_join(SANDBOX_HOME, found.gl_pathv[i] + strlen(loan->path) + 1);
        *APPEND(request->files, request->file_count) = file;
    }
    globfree(&found);
}

void cache_loan_apply(const CacheLoan *loan, RunRequest *request, Runtime *runtime) {
    if (!loan || loan->kind->of_venv || access(loan->path, F_OK) < 0)
        return;
    if (!loan->kind->linked) {
        add_copies(loan, request);
        return;
    }
    strv_split(&runtime->first_step, "cp -rsf --", " ");
    strv_addf(&runtime->first_step, SANDBOX_CACHES "/%s/.", path_basename(loan->path));
    strv_add(&runtime->first_step, SANDBOX_HOME);
}

void cache_loan_free(CacheLoan *loan) {
    if (!loan)
        return;
    if (loan->build) {
        LIST_REMOVE(loan, link);
        if (LIST_EMPTY(&loan->build->loans)) {
            unlist(loan->build);
            run_cancel(loan->build->run);
        }
    }
    free(loan->path);
    free(loan);
}
