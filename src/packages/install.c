/* An install is a chain of steps. Those that touch the cache are tasks, off the loop and one at a
 * time: look again for the entry, write what the installer has sent, commit, clean up. advance()
 * picks the next. Installers take turns, since each may use far more memory than the sandboxes that
 * it serves. */
#include "packages/install.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/loop/worker.h"
#include "base/path.h"
#include "base/text.h"
#include "packages/cache.h"
#include "packages/cache_writer.h"

#define INSTALLS_AT_ONCE 2
#define LINE_SIZE_MAX 300
#define LAST_LINES 3
#define UNWRITTEN_MAX MIB
#define NPM_RECORD_MAX (64 * MIB)
/* Owners of tasks. Deleting has its own, so that no install waits for it. */
#define WRITER "package cache: writing"
#define SWEEPER "package cache: deleting"
/* Shared with installers/install_with_npm.cjs. */
#define OFFER_OLD_ENTRY "--old-entry"
#define EXIT_KEEP_OLD_ENTRY 3

typedef enum Stage { LOOKING, QUEUED, RUNNING, INSTALLED, KEEPING_OLD } Stage;

/* While a task runs, the loop leaves all of this alone. */
typedef struct Work {
    char *cache;
    const Requirements *wanted;
    CacheWriter *writer;
    Buf output;
    int entry, old_entry; /* held, or negative */
    Error failure;
} Work;

typedef struct Install {
    struct Install *next; /* in `installs`, oldest first */
    Engine *engine;
    Stage stage;
    Requirements wanted;
    RunRequest request;
    Run *run;
    bool working, old_entry_offered;
    Work work;
    Buf unwritten;
    Error failure;
    Buf line;
    Strv last_lines;
    LIST_HEAD(, InstallWaiter) waiters;
} Install;

/* Under way or waiting. They take turns across the whole process. */
static Install *installs;

static void install_free(Install *install) {
    requirements_clear(&install->wanted);
    run_request_clear(&install->request);
    free(install->work.cache);
    buf_clear(&install->work.output);
    buf_clear(&install->unwritten);
    buf_clear(&install->line);
    strv_clear(&install->last_lines);
    free(install);
}

/* Tasks */

static Work *work_of(void *arg) {
    return &((Install *)arg)->work;
}

/* It is in the cache already, so it needs no room. */
static void keep_old_entry(void *arg) {
    Work *work = work_of(arg);
    work->entry = package_cache_add(work->cache, work->wanted->old_key, work->wanted->key,
                                    UINT64_MAX, &work->failure);
}

/* By npm's own record of what it installed. In doubt, it has. */
static bool has_install_scripts(int entry) {
    cleanup_buf Buf record = {0};
    cleanup_close int fd =
        open_beneath(entry, PACKAGE_ENTRY_FILES "/.package-lock.json", O_RDONLY, 0);
    return fd < 0 || read_all(fd, NPM_RECORD_MAX, &record) < 0 ||
           strstr(buf_data(&record), "\"hasInstallScript\"");
}

static void look(void *arg) {
    Work *work = work_of(arg);
    if (work->wanted->old_key[0])
        work->old_entry = package_entry_hold(work->cache, work->wanted->old_key, true);
    work->entry = package_entry_hold(work->cache, work->wanted->key, true);
    if (work->entry >= 0)
        return;
    if (work->old_entry >= 0 && !has_install_scripts(work->old_entry))
        keep_old_entry(arg);
    else
        cache_writer_new(work->cache, &work->writer, &work->failure);
}

static void write_output(void *arg) {
    Work *work = work_of(arg);
    cache_writer_feed(work->writer, buf_data(&work->output), buf_size(&work->output),
                      &work->failure);
    buf_clear(&work->output);
}

static void commit(void *arg) {
    Work *work = work_of(arg);
    close_fd(&work->old_entry);
    work->entry = cache_writer_commit(work->writer, work->wanted->key,
                                      work->wanted->policy->package_cache_mb * MIB, &work->failure);
}

static void clean_up(void *arg) {
    Work *work = work_of(arg);
    cache_writer_free(work->writer);
    package_cache_sweep(work->cache);
}

/* On the loop */

static void advance(Install *install);

static void end_line(Install *install) {
    if (buf_size(&install->line) == 0)
        return;
    cleanup_free char *raw = buf_take(&install->line);
    char *line = text_escape(raw);
    for (InstallWaiter *waiter = LIST_FIRST(&install->waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        waiter->progress(waiter->arg, line);
    Strv *last = &install->last_lines;
    if (last->count == LAST_LINES) {
        free(last->items[0]);
        memmove((void *)last->items, (void *)(last->items + 1), last->count-- * sizeof(char *));
    }
    strv_take(last, line);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Install *install = arg;
    if (lane == LANE_STDOUT) {
        buf_add(&install->unwritten, data, size);
        advance(install);
        return;
    }
    for (const char *at = data, *end = at + size; at < end; at++)
        if (*at == '\n' || *at == '\r')
            end_line(install);
        else if (buf_size(&install->line) < LINE_SIZE_MAX)
            buf_add(&install->line, at, 1);
}

/* The run's own hints name flags that do not apply to an installer. */
static void explain_failure(Install *install, const Result *result) {
    Error *failure = &install->failure;
    const json_t *denial;
    size_t index;
    cleanup_free char *words = strv_join(&install->last_lines, " | ");
    if (result->status == STATUS_TIMEOUT || result->limit)
        error_set_kind(failure, ERROR_INSTALL_FAILED, "the installer ran out of %s",
                       result->limit ?: "time");
    else
        error_set_kind(failure, ERROR_INSTALL_FAILED, "%s", words[0] ? words : result->hint ?: "the installer failed");
    json_array_foreach (result->denials, index, denial)
        if (streq(json_string_value(json_object_get(denial, "kind")), "network")) {
            error_prefix(failure,
                         "the installer was refused %s (--index-allow adds a host, and --host pins "
                         "a private one)",
                         json_string_value(json_object_get(denial, "target")));
            return;
        }
}

static void start_installers(Engine *engine);

static void on_run_done(void *arg, const Result *result) {
    Install *install = arg;
    Engine *engine = install->engine;
    end_line(install);
    install->run = NULL;
    bool keep = install->old_entry_offered && result->exit_code == EXIT_KEEP_OLD_ENTRY;
    install->stage = keep ? KEEPING_OLD : INSTALLED;
    if (!keep && !install->failure.code && result->status != STATUS_SUCCESS)
        explain_failure(install, result);
    advance(install);
    start_installers(engine);
}

static void start_installers(Engine *engine) {
    static const RunHandler handler = {.output = on_output, .done = on_run_done};
    size_t running = 0;
    for (const Install *at = installs; at; at = at->next)
        running += at->stage == RUNNING;
    for (Install *at = installs; at && running < INSTALLS_AT_ONCE; at = at->next) {
        if (at->stage != QUEUED)
            continue;
        at->old_entry_offered = at->work.old_entry >= 0;
        if (at->old_entry_offered)
            strv_add(&at->request.args, OFFER_OLD_ENTRY);
        at->stage = RUNNING;
        at->run = run_start(engine, NULL, &at->request, &handler, at);
        running++;
    }
}

static void on_worked(void *arg, bool cancelled) {
    Install *install = arg;
    Engine *engine = install->engine;
    install->working = false;
    if (!install->failure.code)
        install->failure = install->work.failure;
    if (install->stage == LOOKING)
        install->stage = QUEUED;
    advance(install);
    start_installers(engine);
}

static void start_work(Install *install, TaskWork *step) {
    install->working = true;
    task_submit(install->engine->workers, WRITER, step, on_worked, install);
}

static void on_cleaned_up(void *arg, bool cancelled) {
    install_free(arg);
}

static void finish(Install *install) {
    Install **at = &installs;
    while (*at != install)
        at = &(*at)->next;
    *at = install->next;
    cleanup_free char *names = strv_join(&install->wanted.names, ", ");
    Error *failure = install->failure.code ? &install->failure : NULL;
    if (failure)
        error_prefix(failure, "cannot install %.100s", names);
    for (InstallWaiter *waiter; (waiter = LIST_FIRST(&install->waiters));) {
        LIST_REMOVE(waiter, link);
        waiter->install = NULL;
        waiter->done(waiter->arg, install->work.entry, failure);
    }
    close_fd(&install->work.entry);
    close_fd(&install->work.old_entry);
    task_submit(install->engine->workers, SWEEPER, clean_up, on_cleaned_up, install);
}

static void advance(Install *install) {
    bool given_up = install->failure.code || LIST_EMPTY(&install->waiters);
    if (install->run && given_up)
        run_cancel(install->run);
    if (install->working || (install->run && given_up)) {
        /* The end of that brings it back here. */
    } else if (given_up || install->work.entry >= 0) {
        finish(install);
        return;
    } else if (buf_size(&install->unwritten) > 0) {
        install->work.output = install->unwritten;
        install->unwritten = (Buf){0};
        start_work(install, write_output);
    } else if (install->stage > RUNNING) {
        start_work(install, install->stage == KEEPING_OLD ? keep_old_entry : commit);
    }
    if (install->run)
        run_pause_output(install->run, buf_size(&install->unwritten) >= UNWRITTEN_MAX);
}

int install_join(Engine *engine, const char *cache, Requirements *wanted, InstallWaiter *waiter,
                 Error *error) {
    Install **at = &installs;
    while (*at && (LIST_EMPTY(&(*at)->waiters) || !streq((*at)->wanted.key, wanted->key)))
        at = &(*at)->next;
    if (!*at) {
        Install *install = NEW(Install);
        *install = (Install){
            .engine = engine,
            .wanted = *wanted,
            .work = {xstrdup(cache), &install->wanted, .entry = -1, .old_entry = -1},
        };
        *wanted = (Requirements){0};
        if (requirements_request(&install->wanted, &install->request, error) < 0) {
            install_free(install);
            return fail_prefix(error, "cannot install packages");
        }
        *at = install;
        start_work(install, look);
    }
    waiter->install = *at;
    LIST_INSERT_HEAD(&waiter->install->waiters, waiter, link);
    return 0;
}

void install_leave(InstallWaiter *waiter) {
    Install *install = TAKE(waiter->install);
    if (!install)
        return;
    LIST_REMOVE(waiter, link);
    if (LIST_EMPTY(&install->waiters))
        advance(install);
}
