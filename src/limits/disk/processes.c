#include "limits/disk/processes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "limits/procfs.h"
#include "store/tree.h"

typedef struct Relation {
    pid_t pid, parent;
} Relation;

static Relation *list_host(size_t *count) {
    cleanup_dir DIR *entries = opendir("/proc");
    Relation *all = NULL;
    for (const char *name; entries && (name = next_entry(entries));) {
        uint64_t pid;
        ProcessStat stat;
        if (text_to_u64(name, INT32_MAX, &pid) && process_stat((pid_t)pid, &stat))
            *APPEND(all, *count) = (Relation){(pid_t)pid, stat.parent};
    }
    return all;
}

static uint64_t total_cpu_ns(const Processes *processes) {
    uint64_t total = 0, ns;
    for (size_t i = 0; i < processes->count; i++)
        total += process_cpu_ns(processes->ids[i], &ns) ? ns : 0;
    return total;
}

static void list_descendants(Processes *processes, pid_t init) {
    size_t count = 0;
    cleanup_free Relation *all = list_host(&count);
    free(processes->ids);
    *processes = (Processes){0};
    *APPEND(processes->ids, processes->count) = init;
    for (size_t found = 0; found < processes->count; found++)
        for (Relation *at = all; at < all + count; at++)
            if (at->parent == processes->ids[found] && at->pid != init)
                *APPEND(processes->ids, processes->count) = at->pid;
}

void processes_find(Processes *processes, pid_t init) {
    /* One that is born during the listing may be missed. Its parent has run then, so the clocks are
     * read before the listing, and the next look finds a difference. */
    uint64_t before = total_cpu_ns(processes);
    list_descendants(processes, init);
    processes->cpu_ns = before;
}

bool processes_have_run(const Processes *processes) {
    return processes->count == 0 || total_cpu_ns(processes) != processes->cpu_ns;
}

/* `seen` is the set of files that have been counted. */
static uint64_t deleted_bytes(int descriptors, const char *name, json_t *seen) {
    cleanup_close int file = openat(descriptors, name, O_PATH | O_CLOEXEC);
    struct stat status;
    struct statfs filesystem;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 0 ||
        fstatfs(file, &filesystem) < 0 || filesystem.f_type == TMPFS_MAGIC)
        return 0;
    cleanup_free char *key =
        xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (json_object_get(seen, key))
        return 0;
    json_object_set_new(seen, key, json_null());
    return (uint64_t)status.st_blocks * S_BLKSIZE;
}

uint64_t processes_deleted_bytes(const Processes *processes) {
    cleanup_json json_t *seen = json_object();
    uint64_t total = 0;
    for (size_t i = 0; i < processes->count; i++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/fd", processes->ids[i]);
        cleanup_dir DIR *descriptors = opendir(path);
        for (const char *name; descriptors && (name = next_entry(descriptors));)
            total += deleted_bytes(dirfd(descriptors), name, seen);
    }
    return total;
}
