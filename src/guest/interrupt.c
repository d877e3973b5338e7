/* This is a convenience, not a security boundary: a process that leaves its session is missed, and
 * runs on within the sandbox's limits until the sandbox ends. */
#include "guest/interrupt.h"

#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#define ANCESTORS_MAX 64

void census_clear(Census *census) {
    free(census->pids);
    *census = (Census){0};
}

void census_take(Census *census) {
    census_clear(census);
    cleanup_dir DIR *proc = opendir("/proc");
    uint64_t pid;
    for (struct dirent *entry; proc && (entry = readdir(proc));)
        if (text_to_u64(entry->d_name, INT32_MAX, &pid))
            *APPEND(census->pids, census->count) = (pid_t)pid;
}

static bool is_counted(const Census *census, pid_t pid) {
    for (size_t i = 0; i < census->count; i++)
        if (census->pids[i] == pid)
            return true;
    return false;
}

/* 0 if the process has gone. */
static pid_t parent_of(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    cleanup_buf Buf text = {0};
    /* The name, which may hold anything, is followed by ") S PARENT". */
    const char *end =
        read_file(AT_FDCWD, path, 4 * KIB, &text, NULL) < 0 ? NULL : strrchr(buf_data(&text), ')');
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

static bool is_newcomer(const Census *census, pid_t leader, pid_t pid) {
    if (pid == leader || getsid(pid) != leader)
        return false;
    for (unsigned i = 0; i < ANCESTORS_MAX && pid > 1 && pid != leader; i++, pid = parent_of(pid))
        if (is_counted(census, pid))
            return false;
    return true;
}

void signal_newcomers(const Census *census, pid_t leader, int signal) {
    cleanup(census_clear) Census now = {0};
    census_take(&now);
    /* All are judged before any is signalled, since an orphan has lost its ancestors. */
    for (size_t i = 0; i < now.count; i++)
        if (!is_newcomer(census, leader, now.pids[i]))
            now.pids[i] = 0;
    for (size_t i = 0; i < now.count; i++)
        if (now.pids[i] > 0)
            kill(now.pids[i], signal);
}
