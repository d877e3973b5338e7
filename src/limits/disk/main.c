/* hutch-disk: makes one sandbox's disk, watches it and removes it. See protocol.h.
 *
 * The main thread watches the host's free space, which costs one system call. For a folder, a
 * second thread samples what the sandbox uses. That takes as long as the code makes it, so the
 * reserve never waits for it. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "limits/disk/folder.h"
#include "limits/disk/processes.h"
#include "limits/disk/protocol.h"
#include "limits/disk/reserve.h"
#include "limits/disk/volume.h"

/* The next look at the host comes before writes at this rate could use up the headroom. */
#define FASTEST_BYTES_PER_MS (16 * MIB)
#define LOOK_MIN_MS 2
#define LOOK_MAX_MS 250
#define SAMPLE_MIN_MS 50
#define SAMPLE_MAX_MS 1000
/* The pause after a sample is this many times what it took, within the two bounds above. */
#define PAUSE_FACTOR 10

typedef struct DiskKeeper {
    uint64_t bytes;
    const char *place; /* a folder on the host's disk */
    bool hard;
    Volume volume; /* if `hard` */
    Folder folder; /* if not */
    pid_t init;
    int handle;       /* to `init` */
    atomic_bool idle; /* no process ran between the last two samples */
} DiskKeeper;

static void report(const DiskReport *packet) {
    send(KEEPER_FD, packet, sizeof *packet, MSG_NOSIGNAL);
}

static void end_sandbox(const DiskKeeper *keeper, const DiskReport *why) {
    report(why);
    process_handle_signal(keeper->handle, SIGKILL);
}

/* False as soon as the sandbox has ended or hutch has let go. */
static bool lasts_for(const DiskKeeper *keeper, double ms) {
    struct pollfd ends[] = {{KEEPER_FD, POLLIN}, {keeper->handle, POLLIN}};
    return poll(ends, COUNT(ends), (int)ms) <= 0;
}

static void *sample(void *arg) {
    DiskKeeper *keeper = arg;
    Processes processes = {0};
    DiskReport outcome = {0};
    double pause_ms = SAMPLE_MIN_MS;
    while (!outcome.excess && !outcome.error.code && lasts_for(keeper, pause_ms)) {
        double began_ms = clock_ms();
        uint64_t named;
        pause_ms = SAMPLE_MIN_MS;
        bool idle = !processes_have_run(&processes);
        keeper->idle = idle;
        if (idle)
            continue;
        processes_find(&processes, keeper->init);
        if (folder_measure(&keeper->folder, &named, &outcome.error) < 0)
            break;
        if (named == FOLDER_UNMEASURABLE)
            outcome.excess = DISK_UNMEASURABLE;
        else if (named + processes_deleted_bytes(&processes) > keeper->bytes)
            outcome.excess = DISK_OVER_LIMIT;
        pause_ms = MIN(MAX(PAUSE_FACTOR * (clock_ms() - began_ms), pause_ms), SAMPLE_MAX_MS);
    }
    if (outcome.excess || outcome.error.code)
        end_sandbox(keeper, &outcome);
    free(processes.ids);
    return NULL;
}

/* Whether this sandbox may be what is filling the host's disk. A volume's size tells. A folder's
 * does not, since space can be held where no sample sees it, so there any work at all counts. */
static bool may_be_writing(const DiskKeeper *keeper, const struct statfs *before,
                           const struct statfs *now, uint64_t footprint_before) {
    if (keeper->hard)
        return volume_footprint(&keeper->volume) > footprint_before;
    return !keeper->idle && (now->f_bavail < before->f_bavail || now->f_ffree < before->f_ffree);
}

static int guard_reserve(const DiskKeeper *keeper, Error *error) {
    struct statfs before = {0}, now;
    for (uint64_t footprint = UINT64_MAX;; before = now) {
        if (statfs(keeper->place, &now) < 0)
            return fail_errno(error, "cannot measure the disk at %s", keeper->place);
        uint64_t headroom = reserve_headroom(&now);
        if (headroom == 0 && may_be_writing(keeper, &before, &now, footprint)) {
            end_sandbox(keeper, &(DiskReport){.excess = DISK_AT_RESERVE});
            return 0;
        }
        footprint = keeper->hard ? volume_footprint(&keeper->volume) : 0;
        uint64_t ms = MIN(MAX(headroom / FASTEST_BYTES_PER_MS, LOOK_MIN_MS), LOOK_MAX_MS);
        if (!lasts_for(keeper, (double)ms))
            return 0;
    }
}

/* Returns when nothing of the sandbox runs any more. */
static void watch(DiskKeeper *keeper) {
    DiskReport failure = {0};
    pthread_t sampler;
    int code = keeper->hard ? 0 : pthread_create(&sampler, NULL, sample, keeper);
    if (code)
        error_set(&failure.error, code, "cannot start to measure the disk: %s", strerror(code));
    if (code || guard_reserve(keeper, &failure.error) < 0)
        report(&failure);
    process_handle_signal(keeper->handle, SIGKILL);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){keeper->handle, POLLIN}, 1, -1));
    if (!keeper->hard && !code)
        pthread_join(sampler, NULL);
}

static int make_disk(DiskKeeper *keeper, bool borrowed, Error *error) {
    if (!borrowed) {
        TRY(reserve_check_host(keeper->place, false, error));
        TRY(folder_prepare_parent(keeper->place, error));
        Error why;
        int result = volume_make(keeper->place, keeper->bytes, &keeper->volume, &why);
        if ((keeper->hard = result == 0))
            return 0;
        /* Being short of something for a moment is no reason to settle for a weaker bound. */
        if (result != -ENOTSUP)
            return fail(error, -result, "%s", why.message);
    }
    TRY(reserve_check_host(keeper->place, true, error));
    return borrowed ? folder_borrow(keeper->place, &keeper->folder, error)
                    : folder_make(keeper->place, &keeper->folder, error);
}

static void keep(DiskKeeper *keeper, bool borrowed) {
    DiskReport made = {0};
    if (make_disk(keeper, borrowed, &made.error) == 0)
        snprintf(made.path, sizeof made.path, "%s",
                 (made.hard = keeper->hard) ? keeper->volume.device : keeper->folder.path);
    report(&made);
    size_t count = 1;
    if (!made.error.code && receive_with_fds(KEEPER_FD, &keeper->init, sizeof keeper->init,
                                             &keeper->handle, &count) == sizeof keeper->init)
        watch(keeper);
    if (keeper->hard)
        volume_discard(&keeper->volume);
    else
        folder_close(&keeper->folder);
    /* To hutch, an end of ours before it lets go is a failure. */
    while (recv(KEEPER_FD, &(char){0}, 1, 0) > 0)
        continue;
}

int main(int argc, char **argv) {
    /* A service manager signals every process at once, and we have yet to clean up after hutch. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && streq(argv[1], "sweep"))
        return folder_sweep(argv[2], &(Error){0}) < 0;
    DiskKeeper keeper = {.folder = {.lock = -1, .socket = -1}, .handle = -1};
    if (argc != 4 || !(streq(argv[1], "keep") || streq(argv[1], "borrow")) ||
        !text_to_u64(argv[3], INT64_MAX, &keeper.bytes)) {
        fputs("hutch-disk is for hutch to start\n", stderr);
        return 2;
    }
    keeper.place = argv[2];
    keep(&keeper, streq(argv[1], "borrow"));
    return 0;
}
