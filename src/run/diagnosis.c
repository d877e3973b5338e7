#include "run/diagnosis.h"

#include <ctype.h>
#include <signal.h>

#include "language/toolchains.h"
#include "policy/groups.h"
#include "run/plan/git.h"
#include "run/plan/planner.h"
#include "run/symptoms.h"

/* The share of its timeout below which a run is told that it did not get all of it. */
#define SHORTED_BELOW 0.9

typedef struct Case {
    const Evidence *evidence;
    const Policy *policy; /* the sandbox's */
    Result *result;
} Case;

/* The kernel counts memory kills and, with a cgroup, refused forks. It keeps no count of EMFILE, or
 * of ENOSPC on a file since removed, so there the program's own last words are believed. They can
 * only change the name of a failure. */
static bool last_words_hold(const Case *at, const char *words) {
    const Buf *tail = &at->evidence->stderr_tail;
    cleanup_buf Buf lower = {0};
    for (size_t i = 0; i < buf_size(tail); i++)
        put_u8(&lower, (uint8_t)tolower((uint8_t)buf_data(tail)[i]));
    return memmem(buf_data(&lower), buf_size(&lower), words, strlen(words)) != NULL;
}

static const char *name_memory(const Case *at) {
    if (at->evidence->usage.memory_kills == 0 && !at->evidence->exit.memory_killed)
        return NULL;
    uintmax_t limit = at->policy->memory_mb, files = at->evidence->exit.files_mb;
    uintmax_t peak = at->evidence->usage.memory_peak_bytes / MIB;
    if (!at->evidence->exit.memory_killed && peak > 0 && peak < limit / 2)
        result_add_hint(at->result,
                        "The machine ran out of memory, and killed a process when the sandbox held "
                        "%ju MB. Run fewer at once.",
                        peak);
    /* A program that sizes itself by the memory, and then spills, is killed with few files. */
    else if (files > limit / 16)
        result_add_hint(at->result,
                        "Used more than %ju MB of memory, and files hold %ju MB of it: scratch "
                        "space is in memory, and even a tiny file takes a page. Delete files, "
                        "use --storage disk or a writable --mount, or raise --memory.",
                        limit, files);
    else
        result_add_hint(
            at->result,
            "Used more than %ju MB of memory. Raise --memory or work in smaller pieces.", limit);
    return "memory";
}

/* A server that admits by memory in use has ended the sandbox. */
static const char *name_shortage(const Case *at) {
    const Error *failure = &at->evidence->failure;
    if (failure->kind != ERROR_OVERLOADED || failure->code != ENOMEM)
        return NULL;
    result_add_hint(at->result, "%c%s.", toupper(failure->message[0]), failure->message + 1);
    return "memory";
}

static const char *name_processes(const Case *at) {
    bool uncounted = at->result->isolation.processes_by_rlimit;
    if (at->evidence->usage.refused_forks == 0 && !at->evidence->exit.fork_refused &&
        !(uncounted &&
          (last_words_hold(at, "resource temporarily unavailable") ||
           last_words_hold(at, "can't start new thread") || last_words_hold(at, "cannot fork"))))
        return NULL;
    result_add_hint(at->result,
                    "Reached the limit of %ju processes and threads. Raise --processes or start "
                    "fewer at once.",
                    (uintmax_t)at->policy->processes);
    return "processes";
}

static const char *name_disk_excess(const Case *at) {
    switch (at->evidence->usage.disk_excess) {
    case DISK_WITHIN_BOUNDS:
        return NULL;
    case DISK_OVER_LIMIT:
        result_add_hint(at->result,
                        "Used more than %ju MB of disk space, which ends the sandbox. Raise --disk "
                        "or write less.",
                        (uintmax_t)at->policy->disk_mb);
        break;
    case DISK_UNMEASURABLE:
        result_add_hint(at->result, "Folders were nested too deeply for their disk space to be "
                                    "measured, which ends the sandbox.");
        break;
    case DISK_AT_RESERVE:
        result_add_hint(at->result, "The host's disk is nearly full, so the sandbox was ended to "
                                    "keep a reserve. Free some space there or write less.");
        break;
    }
    return "disk";
}

/* With disk storage, only /dev/shm is in memory. */
static const char *name_full_disk(const Case *at) {
    const Isolation *isolation = &at->result->isolation;
    if (at->evidence->exit.disk_full && !isolation->disk_is_sampled)
        result_add_hint(at->result, "Filled the %ju MB of disk space. Raise --disk or write less.",
                        (uintmax_t)at->policy->disk_mb);
    else
        result_add_hint(at->result,
                        "Ran out of space: the disk holds %ju MB (--disk), and /dev/shm, which is "
                        "memory, %ju MB.",
                        (uintmax_t)at->policy->disk_mb,
                        (uintmax_t)(scratch_bytes(at->policy) / MIB));
    return "disk";
}

static const char *name_disk(const Case *at) {
    const Evidence *evidence = at->evidence;
    if (!evidence->exit.disk_full && !last_words_hold(at, "no space left on device"))
        return NULL;
    if (at->result->isolation.on_disk)
        return name_full_disk(at);
    uintmax_t size = scratch_bytes(at->policy) / MIB;
    if (size < at->policy->disk_mb) {
        result_add_hint(at->result,
                        "Files count as memory, and filled the %ju MB that they may take of it. "
                        "Use --storage disk, raise --memory or write less.",
                        size);
        return "memory";
    }
    result_add_hint(at->result, "Filled the %ju MB of disk space. Raise --disk or write less.",
                    size);
    return "disk";
}

static const char *name_open_files(const Case *at) {
    if (!last_words_hold(at, "too many open files"))
        return NULL;
    result_add_hint(at->result,
                    "Reached the limit of %ju open files. Raise --open-files or close them sooner.",
                    (uintmax_t)at->policy->open_files);
    return "open_files";
}

/* Adds the hint of the first limit that was hit, and returns its name. */
static const char *name_limit(const Case *at) {
    static const char *(*const limits[])(const Case *) = {
        name_disk_excess, name_memory, name_processes, name_disk, name_open_files};
    const char *name = NULL;
    for (size_t i = 0; i < COUNT(limits) && !name; i++)
        name = limits[i](at);
    return name;
}

static void set_status(Result *result, Status status, int exit_code) {
    result->status = status;
    result->exit_code = exit_code;
}

static void judge_exit(const Case *at, const Language *language) {
    const Evidence *evidence = at->evidence;
    Result *result = at->result;
    result->signal = evidence->exit.signal;
    if (evidence->exit.code == 0) {
        set_status(result, STATUS_SUCCESS, 0);
        name_memory(at);
        return;
    }
    result->limit = name_limit(at);
    set_status(result, result->limit ? STATUS_RESOURCE_EXCEEDED : STATUS_ERROR,
               evidence->exit.code);
    cleanup_free char *advice =
        result->limit ? NULL : language_hint(language, buf_data(&evidence->stderr_tail));
    if (advice)
        result_add_hint(result, "%s", advice);
}

static void judge_failure(const Case *at) {
    const Evidence *evidence = at->evidence;
    Result *result = at->result;
    /* Once the code has begun, a plain errno is what the kernel inside said to starting it. */
    int code = evidence->failure.kind == ERROR_PLAIN ? evidence->failure.code : 0;
    bool denied = evidence->failure.kind == ERROR_DENIED || code == EPERM;
    if (!evidence->refused &&
        (result->limit = name_shortage(at) ?: name_disk_excess(at) ?: name_memory(at))) {
        set_status(result, STATUS_RESOURCE_EXCEEDED, 128 + SIGKILL);
        result->signal = SIGKILL;
        return;
    }
    if (evidence->refused || (evidence->began && denied))
        set_status(result, STATUS_DENIED, EXIT_DENIED);
    else if (evidence->began && (code == EACCES || code == ENOEXEC || code == ENOENT))
        set_status(result, STATUS_ERROR, code == ENOENT ? EXIT_NOT_FOUND : EXIT_DENIED);
    /* The caller's cwd or user, so no fault of ours. */
    else if ((evidence->began && code == ENOTDIR) || (at->policy->writable_root && code == ESRCH))
        set_status(result, STATUS_ERROR, EXIT_HUTCH);
    else
        set_status(result, STATUS_SANDBOX_ERROR, EXIT_HUTCH);
    const char *message = evidence->failure.message;
    size_t size = strlen(message);
    result_add_hint(result, "%s%s", message,
                    size > 0 && strchr(".?", message[size - 1]) ? "" : ".");
    if (evidence->began && code == EAGAIN && (result->limit = name_processes(at)))
        result->status = STATUS_RESOURCE_EXCEEDED;
    if (evidence->exit.disk_full && (result->limit = name_disk(at)))
        result->status = STATUS_RESOURCE_EXCEEDED;
}

/* The code's own status says so, or that of a make which ran the shell. */
static bool missed_a_command(const Case *at) {
    const char *said = buf_data(&at->evidence->stderr_tail);
    return at->result->status == STATUS_ERROR &&
           (at->result->exit_code == EXIT_NOT_FOUND || strstr(said, "] Error 127\n"));
}

static void judge_timeout(const Run *run, const Case *at) {
    const Policy *policy = run->request.policy;
    Result *result = at->result;
    set_status(result, STATUS_TIMEOUT, EXIT_TIMEOUT);
    if (at->evidence->out_of_cpu) {
        result->limit = "cpu";
        result_add_hint(result, "Used more than %g s of CPU time. Raise --cpu-time or do less.",
                        policy->cpu_s);
        return;
    }
    result_add_hint(result, "Did not finish in %g s.", policy->timeout_s);
    /* A program may wait for ever for a thread that it could not start. */
    bool limited = name_limit(at);
    result_add_hint(result, limited ? "If it was not stuck at that limit, raise --timeout."
                                    : "Raise --timeout or do less in one run.");
    const Stopwatch *watch = &run->stopwatch;
    if (watch->waited_ms > 0 &&
        (watch->waited_ms >= watch->waited_max_ms ||
         result->duration_ms - watch->waited_ms < policy->timeout_s * 1000 * SHORTED_BELOW))
        result_add_hint(result, "The machine was so busy that it got less time than that.");
}

static void judge(const Run *run, const Case *at) {
    const Evidence *evidence = at->evidence;
    Result *result = at->result;
    if (evidence->interruption == TIMED_OUT) {
        judge_timeout(run, at);
    } else if (evidence->interruption == CANCELLED) {
        set_status(result, STATUS_CANCELLED, EXIT_CANCELLED);
    } else if (evidence->exited) {
        judge_exit(at, run->request.language);
    } else {
        judge_failure(at);
    }
}

static void suggest_groups(const Case *at, const Network *network) {
    cleanup_strv Strv refused = {0};
    size_t i;
    const json_t *denial;
    json_array_foreach (at->result->denials, i, denial)
        if (streq(json_text_at(denial, "kind"), "network"))
            strv_add(&refused, json_text_at(denial, "target"));
    cleanup_free char *hint = groups_hint(at->policy, network, &refused);
    if (hint)
        result_add_hint(at->result, "%s", hint);
}

void diagnose(Run *run) {
    const Evidence *evidence = &run->evidence;
    Result *result = &run->result;
    Case at = {evidence, run->sandbox ? sandbox_policy(run->sandbox) : run->request.policy, result};
    cleanup_free char *earlier = TAKE(result->hint);
    result->cpu_ms = evidence->usage.cpu_ms;
    result->memory_peak_bytes = evidence->usage.memory_peak_bytes;
    judge(run, &at);
    if (missed_a_command(&at) && toolchains_hint(at.policy))
        result_add_hint(result, "%s", toolchains_hint(at.policy));
    /* Git often complains and still succeeds. */
    const char *protection = git_hint(at.policy, buf_data(&evidence->stderr_tail));
    cleanup_free char *symptom =
        !protection && result->status == STATUS_ERROR && evidence->exited
            ? symptom_hint(evidence, at.policy, &result->isolation, run->request.policy->cwd)
            : NULL;
    if (protection || symptom)
        result_add_hint(result, "%s", protection ?: symptom);
    cleanup_free char *left_out =
        result->status == STATUS_ERROR
            ? system_hint(run->engine->system, at.policy, buf_data(&evidence->stderr_tail))
            : NULL;
    if (left_out)
        result_add_hint(result, "%s", left_out);
    STRV_FOREACH (hint, &evidence->denial_hints)
        result_add_hint(result, "%s", hint);
    if (run->sandbox)
        suggest_groups(&at, sandbox_network(run->sandbox));
    if (result->out.dropped + result->err.dropped > 0)
        result_add_hint(result,
                        "Output past %ju bytes was dropped. Raise --output-limit, print less, or "
                        "write to a file.",
                        (uintmax_t)run->request.policy->output_bytes);
    if (earlier)
        result_add_hint(result, "%s", earlier);
    cleanup_free char *with_flags = TAKE(result->hint);
    if (with_flags)
        result->hint =
            audience_reword(&run->request.audience, run->request.policy, !run->fresh, with_flags);
}
