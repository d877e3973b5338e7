/* Three lists are asked for: the workspace before the code, the workspace after it, and the folder
 * of results. When all have come and the caller has room, the files that are wanted are fetched one
 * at a time. */
#include "run/collect.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "run/conversion.h"
#include "run/executor.h"
#include "run/plan/planner.h"
#include "sandbox/files.h"
#include "wire/places.h"

#define INLINE_BYTES_MAX (64 * MIB)
/* About what the result takes to list a file, apart from its path. */
#define LISTED_BYTES 512

typedef struct List {
    Collector *collector;
    FileJob *job;
    Entry *entries;
    size_t count;
    Error gap; /* why it is not whole, if it is not */
} List;

struct Collector {
    Run *run;
    const CollectHandler *handler;
    void *arg;
    List before, after, shown;
    bool started, has_room;

    /* For each entry of `after`: whether something beneath it is new or changed. */
    bool *holds_change;

    size_t next; /* counts through `shown`, `after`, and `after` again for its links */
    uint64_t file_budget, results_budget;
    FileJob *fetch;
    const Entry *entry; /* being fetched */
    Buf contents;
    Conversion *conversion; /* of `contents` */
    double patience_ms;     /* what the guest had left when that began */
    size_t left_out;
    Error first_left_out;
};

static void proceed(Collector *collector);

static void on_listed(void *arg, const FileOutcome *outcome) {
    List *list = arg;
    list->job = NULL;
    if (outcome->truncated)
        error_set(&list->gap, E2BIG, "%s", outcome->truncated);
    else if (outcome->error && outcome->error->code != ENOENT)
        list->gap = *outcome->error;
    for (size_t i = 0; i < outcome->entry_count; i++) {
        if (list == &list->collector->shown && !S_ISREG(outcome->entries[i].mode))
            continue;
        Entry *entry = APPEND(list->entries, list->count);
        *entry = outcome->entries[i];
        entry->path = xstrdup(entry->path);
        entry->link = xstrdup(entry->link);
        entry->labels = (Strv){0};
        run_keeps(list->collector->run, entry->path, strlen(entry->path));
    }
    proceed(list->collector);
}

static void ask_for(Collector *collector, List *list, const char *path) {
    static const FileHandler handler = {.done = on_listed};
    FileRequest request = {.path = path, .depth = LIST_DEPTH_MAX, .flags = FILE_OWN_FILES};
    list->collector = collector;
    list->job =
        file_job_start(collector->run->sandbox, STREAM_LIST, &request, &handler, list, NULL);
}

static int has_path(const void *path, const void *entry) {
    return strcmp(path, ((const Entry *)entry)->path);
}

static const Entry *find(const List *list, const char *path) {
    return list->count ? bsearch(path, list->entries, list->count, sizeof(Entry), has_path) : NULL;
}

static bool has_changed(const List *before, const Entry *now) {
    const Entry *then = find(before, now->path);
    if (!then || then->mode != now->mode)
        return true;
    return !S_ISDIR(now->mode) && (then->inode != now->inode || then->size != now->size ||
                                   then->modified_ns != now->modified_ns);
}

/* Backwards, since a folder sorts before all that is in it. */
static void mark_folders(Collector *collector) {
    const List *after = &collector->after;
    collector->holds_change = xcalloc(after->count + 1, sizeof(bool));
    for (size_t i = after->count; i-- > 0;) {
        if (!collector->holds_change[i] && !has_changed(&collector->before, &after->entries[i]))
            continue;
        cleanup_free char *path = path_dirname(after->entries[i].path);
        const Entry *parent = find(after, path);
        if (parent)
            collector->holds_change[parent - after->entries] = true;
    }
}

/* What a list with a gap lacks may still be there. The code's own file is not the caller's. */
static void list_deleted(const Collector *collector) {
    const Run *run = collector->run;
    const char *source = run->source ? path_within(run->source, SANDBOX_WORKSPACE) : NULL;
    for (size_t i = 0; i < collector->before.count && !collector->after.gap.code; i++) {
        const Entry *then = &collector->before.entries[i];
        const Entry *now = find(&collector->after, then->path);
        if (!S_ISDIR(then->mode) && (!now || S_ISDIR(now->mode)) &&
            !(source && !run->request.code_file.host_path && streq(then->path, source)))
            json_array_append_new(run->result.deleted, json_from_text(then->path));
    }
}

static void leave_out(Collector *collector, const Error *why) {
    if (collector->left_out++ > 0)
        return;
    collector->first_left_out = *why;
    error_prefix(&collector->first_left_out, "%.200s", collector->entry->path);
}

static bool is_result(const Collector *collector) {
    return collector->next <= collector->shown.count;
}

static bool is_streamed(const Collector *collector) {
    return !is_result(collector) && collector->run->request.file_return == FILES_STREAMED;
}

static void abandon_fetch(Collector *collector, const Error *why) {
    file_job_cancel(TAKE(collector->fetch));
    leave_out(collector, why);
    proceed(collector);
}

static void on_opened(void *arg, const Entry *entry) {
    Collector *collector = arg;
    if (entry->size != collector->entry->size)
        abandon_fetch(collector, &(Error){EAGAIN, "it is still being written"});
}

static void on_piece(void *arg, const void *data, size_t size) {
    Collector *collector = arg;
    Error error;
    collector->handler->progress(collector->arg, 0, size);
    if (!is_streamed(collector))
        buf_add(&collector->contents, data, size);
    else if (collector->handler->file(collector->arg, collector->entry, data, size, &error) < 0)
        abandon_fetch(collector, &error);
}

/* Takes `value`, which is what the contents became. */
static void add_to_result(Collector *collector, json_t *value) {
    Result *result = &collector->run->result;
    json_t *listed = json_array_get(result->files, json_array_size(result->files) - 1);
    if (is_result(collector))
        json_array_append_new(result->results, value);
    else
        json_object_set_new(listed, "base64", value);
}

static void on_converted(void *arg, json_t *value, const Error *why) {
    Collector *collector = arg;
    collector->conversion = NULL;
    if (collector->run->phase == COLLECTING)
        run_expect_progress(collector->run, collector->patience_ms);
    if (why)
        leave_out(collector, why);
    else
        add_to_result(collector, value);
    proceed(collector);
}

static int keep(Collector *collector, Error *error) {
    Run *run = collector->run;
    Buf *contents = &collector->contents;
    cleanup_json json_t *value = NULL;
    if (is_streamed(collector))
        return collector->handler->file(collector->arg, collector->entry, NULL, 0, error);
    if (buf_size(contents) > LOOP_BYTES_MAX) {
        /* The wait for a worker is not the guest's fault. */
        collector->patience_ms = MAX(run->stalls_at_ms - clock_ms(), 0);
        event_del(run->timer);
        collector->conversion =
            conversion_start(run, contents, is_result(collector), on_converted, collector);
        return 0;
    }
    if (is_result(collector))
        TRY(result_parse_bundle(&run->result.bundle_values, contents, &value, error));
    else
        value = json_base64(buf_data(contents), buf_size(contents));
    add_to_result(collector, TAKE(value));
    return 0;
}

static void on_fetched(void *arg, const FileOutcome *outcome) {
    Collector *collector = arg;
    Error error;
    collector->fetch = NULL;
    collector->handler->progress(collector->arg, 1, 0);
    if (outcome->error || keep(collector, &error) < 0)
        leave_out(collector, outcome->error ? outcome->error : &error);
    if (!collector->conversion)
        proceed(collector);
}

/* Sparse files and hard links can add up to far more than the disk that holds them. */
static int fetch(Collector *collector, const char *dir, uint64_t *budget, Error *error) {
    static const FileHandler handler = {on_opened, on_piece, NULL, on_fetched};
    if (collector->entry->size > *budget)
        return fail(error, EFBIG, "it is %ju bytes, and only %ju more may be returned",
                    (uintmax_t)collector->entry->size, (uintmax_t)*budget);
    *budget -= collector->entry->size;
    buf_clear(&collector->contents);
    cleanup_free char *path = path_join(dir, collector->entry->path);
    collector->fetch = file_job_start(collector->run->sandbox, STREAM_READ,
                                      &(FileRequest){.path = path, .flags = FILE_NO_LINKS},
                                      &handler, collector, error);
    return collector->fetch ? 0 : error_negative(-error->code);
}

static int take_file(Collector *collector, Error *error) {
    const Entry *entry = collector->entry;
    json_array_append_new(
        collector->run->result.files,
        json_pack("{sosI}", "path", json_from_text(entry->path), "size", (json_int_t)entry->size));
    if (collector->run->request.file_return == FILES_LISTED)
        return 0;
    return fetch(collector, SANDBOX_WORKSPACE, &collector->file_budget, error);
}

static int take_folder(Collector *collector, size_t index, Error *error) {
    bool holds_change = collector->holds_change[index];
    if (collector->run->request.file_return != FILES_STREAMED ||
        (!holds_change && !has_changed(&collector->before, collector->entry)))
        return 0;
    int result = collector->handler->file(collector->arg, collector->entry, NULL, 0, error);
    /* If it cannot be made, what is in it fails too, and is counted instead. */
    return holds_change ? 0 : result;
}

static int take_other(Collector *collector, Error *error) {
    FileReturn wanted = collector->run->request.file_return;
    if (wanted == FILES_STREAMED && S_ISLNK(collector->entry->mode))
        return collector->handler->file(collector->arg, collector->entry, NULL, 0, error);
    if (wanted == FILES_STREAMED || wanted == FILES_INLINE)
        return fail(error, EINVAL, "it is not a regular file");
    return 0;
}

static int take_next(Collector *collector, Error *error) {
    size_t index = collector->next++;
    if (is_result(collector)) {
        collector->entry = &collector->shown.entries[index];
        if (index >= RESULTS_MAX)
            return fail(error, E2BIG, "a run shows at most %d results", RESULTS_MAX);
        return fetch(collector, SANDBOX_RESULTS, &collector->results_budget, error);
    }
    index -= collector->shown.count;
    bool links_turn = index >= collector->after.count;
    index -= links_turn ? collector->after.count : 0;
    const Entry *entry = collector->entry = &collector->after.entries[index];
    if (S_ISLNK(entry->mode) != links_turn)
        return 0;
    if (S_ISDIR(entry->mode))
        return take_folder(collector, index, error);
    if (!has_changed(&collector->before, entry))
        return 0;
    return S_ISREG(entry->mode) ? take_file(collector, error) : take_other(collector, error);
}

static void conclude(Collector *collector) {
    Run *run = collector->run;
    const Error *gap = collector->after.gap.code ? &collector->after.gap : &collector->before.gap;
    list_deleted(collector);
    if (gap->code)
        result_add_hint(&run->result, "The list of the workspace's files is incomplete: %s.",
                        gap->message);
    if (collector->shown.gap.code)
        result_add_hint(&run->result, "The list of results is incomplete: %s.",
                        collector->shown.gap.message);
    if (collector->left_out > 0)
        result_add_hint(&run->result, "%zu file(s) could not be returned; the first was %s.",
                        collector->left_out, collector->first_left_out.message);
    if (collector->shown.count > 0 && !run->fresh)
        file_send_remove(run->sandbox, SANDBOX_RESULTS);
    collector->handler->done(collector->arg);
}

/* What the result is about to gain. A file that is too large to return is listed all the same. */
static uint64_t measure(const Collector *collector) {
    uint64_t listed = 0, shown = 0, contents = 0;
    for (size_t i = 0; i < collector->shown.count; i++)
        shown += MIN(collector->shown.entries[i].size, RESULTS_BYTES_MAX);
    for (size_t i = 0; i < collector->after.count; i++) {
        const Entry *entry = &collector->after.entries[i];
        if (!S_ISREG(entry->mode) || !has_changed(&collector->before, entry))
            continue;
        listed += LISTED_BYTES + strlen(entry->path);
        if (collector->run->request.file_return == FILES_INLINE)
            contents += MIN(entry->size, INLINE_BYTES_MAX);
    }
    return listed + MIN(shown, RESULTS_BYTES_MAX) + MIN(contents, INLINE_BYTES_MAX) / 3 * 4;
}

static bool ask_for_room(const Collector *collector) {
    Run *run = collector->run;
    if (run->phase != COLLECTING || !run->handler->may_collect ||
        run->handler->may_collect(run->arg, measure(collector)))
        return true;
    run->phase = EXITED;
    event_del(run->timer);
    return false;
}

static void proceed(Collector *collector) {
    if (!collector->started || collector->before.job || collector->after.job ||
        collector->shown.job)
        return;
    if (!collector->holds_change)
        mark_folders(collector);
    if (!collector->has_room && !(collector->has_room = ask_for_room(collector)))
        return;
    while (!collector->fetch &&
           collector->next < collector->shown.count + 2 * collector->after.count) {
        Error error;
        if (take_next(collector, &error) < 0)
            leave_out(collector, &error);
    }
    if (!collector->fetch)
        conclude(collector);
}

Collector *collector_new(Run *run, const CollectHandler *handler, void *arg) {
    Collector *collector = NEW(Collector);
    *collector = (Collector){.run = run, .handler = handler, .arg = arg};
    collector->results_budget = RESULTS_BYTES_MAX;
    const Policy *policy = sandbox_policy(run->sandbox);
    uint64_t room =
        sandbox_isolation(run->sandbox)->on_disk ? policy->disk_mb * MIB : scratch_bytes(policy);
    collector->file_budget = run->request.file_return == FILES_INLINE ? INLINE_BYTES_MAX : room;
    ask_for(collector, &collector->before, SANDBOX_WORKSPACE);
    return collector;
}

void collector_start(Collector *collector) {
    if (!collector->started) {
        ask_for(collector, &collector->after, SANDBOX_WORKSPACE);
        ask_for(collector, &collector->shown, SANDBOX_RESULTS);
    }
    collector->started = true;
    proceed(collector);
}

static void list_clear(List *list) {
    file_job_cancel(list->job);
    for (size_t i = 0; i < list->count; i++)
        entry_clear(&list->entries[i]);
    free(list->entries);
}

void collector_free(Collector *collector) {
    if (!collector)
        return;
    list_clear(&collector->before);
    list_clear(&collector->after);
    list_clear(&collector->shown);
    file_job_cancel(collector->fetch);
    conversion_cancel(collector->conversion);
    buf_clear(&collector->contents);
    free(collector->holds_change);
    free(collector);
}
