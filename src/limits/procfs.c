/* Any process may end between two reads, so every function here can come back with nothing. */
#include "limits/procfs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/child.h"
#include "base/text.h"

/* As proc_pid_stat(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PPID,
    STAT_CUTIME = 16,
    STAT_CSTIME,
    STAT_THREADS = 20,
    STAT_BORN = 22
};

bool kernel_text_read(int dir, const char *path, KernelText *out) {
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, out->data, sizeof out->data - 1);
    out->data[MAX(size, 0)] = '\0';
    return size >= 0;
}

bool kernel_text_number(const KernelText *text, const char *key, uint64_t *out) {
    const char *line = text->data, *rest;
    while (!(rest = text_after(line, key))) {
        if (!(line = strchr(line, '\n')))
            return false;
        line++;
    }
    char *end;
    uint64_t value = strtoull(rest, &end, 10);
    if (end != rest)
        *out = value;
    return end != rest;
}

static bool read_process_file(pid_t pid, const char *name, KernelText *out) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return kernel_text_read(AT_FDCWD, path, out);
}

bool process_stat(pid_t pid, ProcessStat *out) {
    KernelText text;
    /* A process chooses its own name, which may hold spaces and brackets. */
    char *at = read_process_file(pid, "stat", &text) ? strrchr(text.data, ')') : NULL;
    if (!at || strlen(at) < 3)
        return false;
    char state = at[2];
    at += 3;
    uint64_t fields[STAT_BORN + 1];
    for (size_t i = STAT_PPID; i < COUNT(fields); i++)
        fields[i] = strtoull(at, &at, 10);
    uint64_t reaped_ticks = fields[STAT_CUTIME] + fields[STAT_CSTIME];
    *out = (ProcessStat){
        .parent = (pid_t)fields[STAT_PPID],
        .leader_ended = state == 'Z',
        .threads = fields[STAT_THREADS],
        .born = fields[STAT_BORN],
        .reaped_cpu_ms = 1000.0 * (double)reaped_ticks / (double)sysconf(_SC_CLK_TCK),
    };
    return true;
}

bool process_cpu_ns(pid_t pid, uint64_t *out) {
    /* What clock_getcpuclockid() gives, without the system call that it spends on checking. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);
    struct timespec time;
    if (clock_gettime(clock, &time) < 0)
        return false;
    *out = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    return true;
}

/* A process whose first thread has ended shows no memory under its own id. */
static pid_t living_thread(pid_t pid, const ProcessStat *stat) {
    if (!stat->leader_ended || stat->threads < 2)
        return pid;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    cleanup_dir DIR *dir = opendir(path);
    uint64_t thread;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (text_to_u64(entry->d_name, INT32_MAX, &thread) && (pid_t)thread != pid)
            return (pid_t)thread;
    return pid;
}

static bool sum_kib(pid_t pid, const char *file, const char *const keys[static 3], uint64_t *out) {
    KernelText text;
    if (!read_process_file(pid, file, &text))
        return false;
    *out = 0;
    for (size_t i = 0; i < 3; i++) {
        uint64_t kib;
        if (!kernel_text_number(&text, keys[i], &kib))
            return false;
        *out += kib * KIB;
    }
    return true;
}

uint64_t process_memory(pid_t pid, const ProcessStat *stat) {
    static const char *const keys[] = {"RssAnon:", "RssShmem:", "VmSwap:"};
    uint64_t bytes;
    return sum_kib(living_thread(pid, stat), "status", keys, &bytes) ? bytes : 0;
}

uint64_t process_memory_share(pid_t pid, const ProcessStat *stat) {
    static const char *const keys[] = {"Pss_Anon:", "Pss_Shmem:", "SwapPss:"};
    uint64_t bytes;
    if (sum_kib(living_thread(pid, stat), "smaps_rollup", keys, &bytes))
        return bytes;
    return process_memory(pid, stat);
}

bool process_kill(pid_t pid, uint64_t born) {
    cleanup_close int handle = process_handle(pid);
    ProcessStat stat;
    if (!process_stat(pid, &stat) || stat.born != born)
        return false;
    /* The process must be killed even if we are out of descriptors. */
    return (handle >= 0 ? process_handle_signal(handle, SIGKILL) : kill(pid, SIGKILL)) == 0;
}

int process_open_memfd(pid_t pid, const char *name) {
    char path[32], wanted[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", name);
    cleanup_dir DIR *fds = opendir(path);
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        char target[sizeof wanted] = "";
        if (readlinkat(dirfd(fds), entry->d_name, target, sizeof target - 1) > 0 &&
            streq(target, wanted))
            return openat(dirfd(fds), entry->d_name, O_PATH | O_CLOEXEC);
    }
    return -1;
}
