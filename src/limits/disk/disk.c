#include "limits/disk/disk.h"

#include <sys/file.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "limits/disk/protocol.h"
#include "limits/disk/reserve.h"
#include "store/tree.h"

struct Disks {
    struct event_base *base;
    size_t keepers;
};

/* It is freed when its keeper has ended and its user has released it. */
struct Disk {
    Disks *disks;
    DiskSpec spec;
    Reaper keeper;
    int socket; /* -1 once released */
    struct event *reports;
    DiskExcess excess;
    bool ready;
};

static int parent_folder(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, "disks");
    return 0;
}

int disk_check_host(Error *error) {
    cleanup_free char *parent = NULL;
    TRY(parent_folder(&parent, error));
    return reserve_check_host(parent, geteuid() != 0, error);
}

static void on_keeper_ended(void *arg) {
    Disk *disk = arg;
    reaper_collect(&disk->keeper);
    disk->disks->keepers--;
    if (disk->socket < 0)
        free(disk);
}

/* `bytes` is NULL for a sweep. */
static int start_keeper(Disk *disk, const char *mode, const char *folder, const char *bytes,
                        int socket, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-disk", &program, error));
    pid_t pid = spawn(&(Spawn){.argv = (const char *[]){program, mode, folder, bytes, NULL},
                               .fds = (const int[]){[KEEPER_FD] = socket},
                               .fd_count = KEEPER_FD + 1,
                               .new_session = true},
                      error);
    TRY(pid);
    reaper_start(&disk->keeper, disk->disks->base, pid, on_keeper_ended, disk);
    disk->disks->keepers++;
    return 0;
}

static bool has_abandoned_folder(const char *parent) {
    cleanup_dir DIR *entries = opendir(parent);
    for (const char *name; entries && (name = next_entry(entries));) {
        cleanup_close int folder = open_beneath(dirfd(entries), name, O_RDONLY | O_DIRECTORY, 0);
        if (folder >= 0 && flock(folder, LOCK_SH | LOCK_NB) == 0)
            return true;
    }
    return false;
}

Disks *disks_new(struct event_base *base) {
    Disks *disks = NEW(Disks);
    disks->base = base;
    cleanup_free char *parent = NULL;
    Error ignored; /* The next start tries again. */
    if (parent_folder(&parent, &ignored) < 0 || !has_abandoned_folder(parent))
        return disks;
    Disk *sweep = NEW(Disk);
    *sweep = (Disk){disks, .socket = -1};
    if (start_keeper(sweep, "sweep", parent, NULL, -1, &ignored) < 0)
        free(sweep);
    return disks;
}

bool disks_are_idle(const Disks *disks) {
    return !disks || disks->keepers == 0;
}

void disks_free(Disks *disks) {
    free(disks);
}

static void on_report(evutil_socket_t fd, short what, void *arg) {
    Disk *disk = arg;
    DiskReport report;
    ssize_t got = recv(fd, &report, sizeof report, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got != sizeof report)
        report = (DiskReport){.error = {EIO, "hutch-disk ended unexpectedly"}};
    if (report.error.code) {
        event_del(disk->reports);
        disk->spec.failed(disk->spec.arg, &report.error);
    } else if (disk->ready) {
        disk->excess = report.excess;
    } else {
        disk->ready = true;
        disk->spec.ready(disk->spec.arg, report.path, report.hard);
    }
}

int disk_new(Disks *disks, const DiskSpec *spec, Disk **out, Error *error) {
    cleanup_free char *parent = NULL, *bytes = xasprintf("%ju", (uintmax_t)spec->bytes);
    TRY(parent_folder(&parent, error));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket for hutch-disk");
    cleanup_close int ours = ends[0], theirs = ends[1];
    cleanup_free Disk *disk = NEW(Disk);
    *disk = (Disk){disks, *spec};
    TRY(start_keeper(disk, spec->folder ? "borrow" : "keep", spec->folder ?: parent, bytes, theirs,
                     error));
    disk->socket = take_fd(&ours);
    disk->reports = xevent_new(disks->base, disk->socket, EV_READ | EV_PERSIST, on_report, disk);
    if (event_add(disk->reports, NULL) < 0)
        abort();
    *out = TAKE(disk);
    return 0;
}

int disk_guard(Disk *disk, pid_t init, Error *error) {
    cleanup_close int handle = process_handle(init);
    int result =
        handle < 0 ? handle : (int)send_with_fds(disk->socket, &init, sizeof init, &handle, 1);
    return result < 0 ? fail(error, -result, "cannot reach hutch-disk: %s", strerror(-result)) : 0;
}

DiskExcess disk_excess(Disk *disk) {
    if (!disk)
        return DISK_WITHIN_BOUNDS;
    /* The loop may hear of the sandbox's end before it has read the report that came first. */
    DiskReport report;
    if (recv(disk->socket, &report, sizeof report, MSG_DONTWAIT | MSG_PEEK) == sizeof report &&
        report.excess)
        return report.excess;
    return disk->excess;
}

void disk_release(Disk *disk) {
    if (!disk)
        return;
    event_free(disk->reports);
    close_fd(&disk->socket);
    if (!disk->keeper.pid)
        free(disk);
}
