#include "limits/headroom.h"

#include "base/alloc.h"
#include "base/host.h"
#include "base/path.h"
#include "limits/cgroup.h"
#include "limits/procfs.h"

#define LIMIT_FILE(is_v1) ((is_v1) ? "memory.limit_in_bytes" : "memory.max")
#define USAGE_FILE(is_v1) ((is_v1) ? "memory.usage_in_bytes" : "memory.current")

static const CgroupHome ANYWHERE = {.dir = AT_FDCWD};

void headroom_open(Headroom *headroom) {
    cleanup(cgroup_view_clear) CgroupView view = {0};
    uint64_t machine_bytes = host_memory_mb() * MIB;
    *headroom = (Headroom){.total_bytes = machine_bytes};
    if (cgroup_view_read(&view, NULL) < 0)
        return;
    cleanup_free char *folder = cgroup_own_folder(&view, "memory");
    headroom->is_v1 = folder;
    folder = folder ?: cgroup_own_folder(&view, "");
    while (folder && !streq(folder, "/")) {
        uint64_t limit;
        if (cgroup_get(&ANYWHERE, folder, LIMIT_FILE(headroom->is_v1), "", &limit) &&
            limit < machine_bytes + MIB) {
            strv_add(&headroom->cgroups, folder);
            headroom->total_bytes = MIN(headroom->total_bytes, limit);
        }
        cleanup_free char *child = folder;
        folder = path_dirname(child);
    }
}

void headroom_close(Headroom *headroom) {
    strv_clear(&headroom->cgroups);
}

static uint64_t room_in(const char *folder, bool is_v1) {
    uint64_t limit, used;
    if (!cgroup_get(&ANYWHERE, folder, LIMIT_FILE(is_v1), "", &limit) ||
        !cgroup_get(&ANYWHERE, folder, USAGE_FILE(is_v1), "", &used))
        return UINT64_MAX;
    used = cgroup_uncached(&ANYWHERE, folder, is_v1, used);
    return limit - MIN(limit, used);
}

uint64_t headroom_bytes(const Headroom *headroom) {
    KernelText text;
    uint64_t kib = headroom->total_bytes / KIB;
    if (kernel_text_read(AT_FDCWD, "/proc/meminfo", &text))
        kernel_text_number(&text, "MemAvailable:", &kib);
    uint64_t bytes = kib * KIB;
    STRV_FOREACH (folder, &headroom->cgroups) {
        uint64_t room = room_in(folder, headroom->is_v1);
        bytes = MIN(bytes, room);
    }
    return bytes;
}
