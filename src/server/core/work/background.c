#include "server/core/work/background.h"

#include "base/alloc.h"
#include "base/text.h"

/* When its tenant's budget is spent, a process keeps only this much. */
#define OUTPUT_KEPT_AT_LEAST (4 * KIB)

uint64_t background_end(const Background *process) {
    return process->dropped + buf_size(&process->output);
}

static uint64_t slowest_position(const Background *process) {
    const BackgroundWatcher *watcher;
    uint64_t position = background_end(process);
    LIST_FOREACH (watcher, &process->watchers, link)
        position = watcher->reads ? MIN(position, watcher->position) : position;
    return MAX(position, process->dropped);
}

static void tell_watchers(Background *process) {
    for (BackgroundWatcher *at = LIST_FIRST(&process->watchers), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        at->changed(at->arg);
    }
}

static void on_started(void *arg) {
    Background *process = arg;
    process->pid = box_process_info(process->follower.process)->pid;
    tell_watchers(process);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Background *process = arg;
    buf_add(&process->output, data, size);
    memset(buf_reserve(&process->lanes, size), lane == LANE_STDERR, size);
    buf_commit(&process->lanes, size);
    process->printed[lane == LANE_STDERR] += size;
    uint64_t held = buf_size(&process->output), wanted = 2 * MIN(held, OUTPUT_KEPT);
    if (wanted > process->charge.size)
        charge_try(&process->charge, wanted - process->charge.size, NULL);
    uint64_t kept = MAX(process->charge.size / 2, OUTPUT_KEPT_AT_LEAST);
    size_t excess = MIN(held - MIN(held, kept), slowest_position(process) - process->dropped);
    buf_drain(&process->output, excess);
    buf_drain(&process->lanes, excess);
    process->dropped += excess;
    tell_watchers(process);
}

static bool is_behind(void *arg) {
    return background_end(arg) - slowest_position(arg) > MUX_WINDOW;
}

static void background_free(Background *process) {
    TAILQ_REMOVE(&process->box->background, process, link);
    sandbox_unwatch(process->box->sandbox, &process->watcher);
    charge_clear(&process->charge);
    json_decref(process->result);
    json_decref(process->description);
    buf_clear(&process->output);
    buf_clear(&process->lanes);
    free(process);
}

static void forget_old_ones(Box *box) {
    size_t finished = 0;
    Background *at;
    TAILQ_FOREACH (at, &box->background, link)
        finished += at->result != NULL;
    at = TAILQ_FIRST(&box->background);
    for (Background *next; at && finished > FINISHED_KEPT; at = next) {
        next = TAILQ_NEXT(at, link);
        if (at->result && LIST_EMPTY(&at->watchers)) {
            background_free(at);
            finished--;
        }
    }
}

static json_t *result_without_one(const Box *box, const Error *why) {
    cleanup(result_clear) Result result;
    result_init(&result);
    result.status = STATUS_CANCELLED;
    result.exit_code = EXIT_CANCELLED;
    if (streq(box->end_reason ?: "", "expired"))
        result_add_hint(&result, EXPIRY_SENTENCE, box->ttl_s);
    else
        result_add_hint(&result, "%s", why->message);
    return result_to_json(&result);
}

static void on_ended(void *arg, const ProcessInfo *info, const Result *result, const Error *why) {
    Background *process = arg;
    process->result = result ? result_to_json(result) : result_without_one(process->box, why);
    if (!result && !process->pid)
        process->refusal = *why;
    tell_watchers(process);
}

/* A watcher that is still reading hears that there will be no more. */
static void on_sandbox_gone(void *arg, const Error *why) {
    Background *process = arg;
    for (BackgroundWatcher *watcher; (watcher = LIST_FIRST(&process->watchers));) {
        background_unwatch(watcher);
        watcher->changed(watcher->arg);
    }
    background_free(process);
}

/* In the words of E2B's list of processes, which shows these too. */
static json_t *describe(const RunRequest *request) {
    json_t *words = json_from_strv(&request->args);
    if (request->language)
        json_array_insert_new(words, 0, json_string(request->language->name));
    json_t *description = json_pack("{sO so}", "cmd", json_array_get(words, 0), "args", words);
    json_array_remove(words, 0);
    return description;
}

int background_start(Box *box, RunRequest *request, bool timed, Background **out, Error *error) {
    static const FollowerHandler handler = {on_started, on_output, is_behind, on_ended};
    if (!timed) {
        cleanup(policy_unref_p) Policy *bounded = request->policy;
        request->policy = policy_copy(bounded);
        request->policy->timeout_s = request->policy->cpu_s = 0;
    }
    request->input_open = request->discard_output = request->uncapped = true;
    request->file_return = FILES_IGNORED;
    forget_old_ones(box);
    Background *process = NEW(Background);
    *process = (Background){box,
                            box->background_started + 1,
                            .follower = {&handler, process},
                            .description = describe(request),
                            .terminal = request->terminal.wanted,
                            .charge = {&box->tenant->budget, .lasts = true},
                            .watcher = {.gone = on_sandbox_gone, .arg = process}};
    TAILQ_INSERT_TAIL(&box->background, process, link);
    /* First, so that it hears of the sandbox's end after the BoxProcess has. */
    sandbox_watch(box->sandbox, &process->watcher);
    BoxProcess *started;
    int result = json_is_heavy(process->description)
                     ? fail(error, E2BIG, "a background command is at most 64 KiB; send it as code")
                     : box_process_start(box, request, NULL, process->description, &started, error);
    if (result < 0) {
        background_free(process);
        return result;
    }
    box->background_started++;
    box_process_make_passive(started);
    *out = process;
    return box_process_follow(started, &process->follower, error);
}

int background_find(Box *box, const char *id, Background **out, Error *error) {
    box_touch(box);
    return background_look_up(box, id, out, error);
}

int background_look_up(const Box *box, const char *id, Background **out, Error *error) {
    uint64_t number = 0;
    text_to_u64(id, UINT_MAX, &number);
    TAILQ_FOREACH (*out, &box->background, link)
        if ((*out)->id == number)
            return 0;
    return fail(error, ENOENT,
                "there is no process \"%.40s\"; only the last %d that ended are kept", id,
                FINISHED_KEPT);
}

int background_running(const Background *process, BoxProcess **out, Error *error) {
    *out = process->follower.process;
    return *out && process->pid ? 0 : fail(error, EBUSY, "process %u is not running", process->id);
}

json_t *background_to_json(const Background *process) {
    json_t *command = json_pack("[O]", json_object_get(process->description, "cmd"));
    json_array_extend(command, json_object_get(process->description, "args"));
    return json_pack("{so so sb sO? so sb}", "id", json_sprintf("%u", process->id), "pid",
                     process->pid ? json_integer(process->pid) : json_null(), "running",
                     !process->result, "result", process->result, "command", command, "terminal",
                     process->terminal);
}

int background_watch(Background *process, BackgroundWatcher *watcher, Error *error) {
    size_t watchers = 0;
    const BackgroundWatcher *other;
    LIST_FOREACH (other, &process->watchers, link)
        watchers += other->oversees == watcher->oversees;
    if (watchers >= FOLLOWERS_MAX)
        return fail_as(error, ERROR_OVERLOADED, "at most %d clients may wait for one process",
                       FOLLOWERS_MAX);
    watcher->process = process;
    LIST_INSERT_HEAD(&process->watchers, watcher, link);
    return 0;
}

void background_unwatch(BackgroundWatcher *watcher) {
    Background *process = TAKE(watcher->process);
    if (!process)
        return;
    LIST_REMOVE(watcher, link);
    box_process_follower_caught_up(&process->follower);
}

uint64_t background_read(Background *process, uint64_t *position, size_t most, Buf out[static 2]) {
    uint64_t end = background_end(process), from = MIN(MAX(*position, process->dropped), end);
    uint64_t skipped = from - MIN(from, *position);
    const char *data = buf_data(&process->output) + (from - process->dropped);
    const char *lanes = buf_data(&process->lanes) + (from - process->dropped);
    size_t size = MIN(end - from, most);
    if (!process->result || from + size < end)
        size = utf8_whole(data, size);
    for (size_t at = 0, part; at < size; at += part) {
        const char *other = memchr(lanes + at, !lanes[at], size - at);
        part = other ? (size_t)(other - lanes) - at : size - at;
        buf_add(&out[(int)lanes[at]], data + at, part);
    }
    *position = from + size;
    box_process_follower_caught_up(&process->follower);
    return skipped;
}
