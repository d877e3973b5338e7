/* Sandboxes know nothing of each other, and may belong to different hutch processes. So each one
 * starts where the kernel found room, or else by chance, and watches the host's idle times. */
#include "guest/affinity.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "guest/core/loop.h"
#include "limits/cpus.h"

/* The wait between looks doubles from the first of these. */
#define SOON_MS 50
#define WORKING_MS 400
#define SLEEPING_MS 12800
#define TICK_MS 10 /* of /proc/stat */
#define STAT_MAX (4 * MIB)
/* How many of the oldest and of the newest thread ids are tried. */
#define IDS_AT_EACH_END 2048

typedef struct Load {
    unsigned running; /* threads on the whole host, with the caller */
    pid_t last_id;    /* in the sandbox */
} Load;

typedef struct Sample {
    double at_ms;
    uint64_t *idle_ticks; /* by CPU; NULL if there is no sample */
} Sample;

static int host_stat = -1;
static Cpus allowed, chosen;
static unsigned wanted, available, id_limit;
static Alarm next_look;
static double wait_ms, used_ms;
static Sample last;

void affinity_keep_host_stat(int fd) {
    host_stat = fd;
}

static bool narrows(void) {
    return wanted > 0 && wanted < available;
}

static unsigned random_below(unsigned limit) {
    unsigned number;
    random_bytes(&number, sizeof number);
    return number % limit;
}

static Load read_load(void) {
    char text[128] = "";
    cleanup_close int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    char *slash = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strchr(text, '/') : NULL;
    if (!slash)
        return (Load){0};
    *slash = '\0';
    return (Load){(unsigned)strtoul(strrchr(text, ' ') ?: "", NULL, 10),
                  (pid_t)strtol(strchrnul(slash + 1, ' '), NULL, 10)};
}

static bool has_children(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Where some CPUs are busy and some are not, the one that the kernel gave the caller is free. */
static void choose(void) {
    unsigned running = read_load().running;
    int here = sched_getcpu();
    if (running > 1 && running <= available && here >= 0)
        cpus_add(&chosen, (unsigned)here);
    for (unsigned count = cpus_count(&chosen); count < wanted; count++) {
        unsigned id = 0;
        for (unsigned skip = random_below(available - count);; id++)
            if (cpus_has(&allowed, id) && !cpus_has(&chosen, id) && skip-- == 0)
                break;
        cpus_add(&chosen, id);
    }
}

void affinity_renew(unsigned count) {
    if (wanted > 0 && has_children())
        return;
    wanted = count;
    available = cpus_of(0, &allowed);
    chosen = (Cpus){0};
    for (id_limit = CPU_IDS; id_limit > 0 && !cpus_has(&allowed, id_limit - 1);)
        id_limit--;
}

void affinity_apply(pid_t pid) {
    if (!narrows())
        return;
    if (cpus_count(&chosen) == 0)
        choose();
    sched_setaffinity(pid, sizeof chosen, chosen.bits);
}

/* Ids are tried in turn because /proc hides a template's fork from hutch-init. */
static pid_t next_id(pid_t id, pid_t last_id) {
    return id == IDS_AT_EACH_END ? MAX(id + 1, last_id - IDS_AT_EACH_END) : id + 1;
}

/* By the processes that are alive. */
static double time_used_ms(pid_t last_id) {
    double total = 0;
    for (pid_t id = 2; id <= last_id; id = next_id(id, last_id)) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid(id, &clock) == 0 && clock_gettime(clock, &used) == 0)
            total += (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
    }
    return total;
}

/* A thread that has asked for more CPUs, or fewer, keeps them. */
static void move_threads(pid_t last_id) {
    Cpus current;
    for (pid_t id = 2; id <= last_id; id = next_id(id, last_id))
        if (cpus_of(id, &current) == wanted)
            sched_setaffinity(id, sizeof chosen, chosen.bits);
}

static Sample take_sample(void) {
    cleanup_buf Buf text = {0};
    if (lseek(host_stat, 0, SEEK_SET) < 0 || read_all(host_stat, STAT_MAX, &text) < 0)
        return (Sample){0};
    Sample sample = {clock_ms(), xcalloc(id_limit, sizeof *sample.idle_ticks)};
    for (char *at = (char *)buf_data(&text); (at = strstr(at, "\ncpu"));) {
        /* The CPU's number, then its user, nice, system, idle and I/O wait times. */
        uint64_t fields[6];
        at += strlen("\ncpu");
        for (size_t i = 0; i < COUNT(fields); i++)
            fields[i] = strtoull(at, &at, 10);
        if (fields[0] < id_limit)
            sample.idle_ticks[fields[0]] = fields[4] + fields[5];
    }
    return sample;
}

static double idle_share(const Sample *now, unsigned id) {
    double ticks = (double)now->idle_ticks[id] - (double)last.idle_ticks[id];
    return ticks * TICK_MS / (now->at_ms - last.at_ms);
}

/* From a place chosen by chance, so that neighbours do not all find the same. -1 if none. */
static int find_idle(const Sample *now, const Cpus *taken) {
    for (unsigned i = 0, start = random_below(id_limit); i < id_limit; i++) {
        unsigned id = (start + i) % id_limit;
        if (cpus_has(&allowed, id) && !cpus_has(taken, id) && idle_share(now, id) > 0.5)
            return (int)id;
    }
    return -1;
}

/* Trades busy CPUs for idle ones, if at least a quarter of their time went to others. */
static bool trade(const Sample *now, double worked_ms) {
    Cpus before = chosen;
    double busy = 0;
    for (unsigned id = 0; id < id_limit; id++)
        busy += cpus_has(&before, id) ? 1 - idle_share(now, id) : 0;
    if (busy - worked_ms / (now->at_ms - last.at_ms) < 0.25)
        return false;
    bool traded = false;
    for (unsigned id = 0; id < id_limit; id++) {
        int idle =
            cpus_has(&before, id) && idle_share(now, id) < 0.2 ? find_idle(now, &chosen) : -1;
        if (idle < 0)
            continue;
        cpus_remove(&chosen, id);
        cpus_add(&chosen, (unsigned)idle);
        traded = true;
    }
    return traded;
}

static void look(void *arg);

/* The waits vary and some turns are passed, or two sandboxes on one CPU would move together. */
static void look_after(double delay_ms) {
    wait_ms = delay_ms;
    alarm_set(&next_look, delay_ms * (1 + random_below(100) / 200.0), look, NULL);
}

static void look(void *arg) {
    Load load = read_load();
    double before_ms = used_ms;
    used_ms = time_used_ms(load.last_id);
    bool works = used_ms != before_ms;
    /* With one thread running besides ours, nothing waits. */
    Sample now = works && load.running > 2 ? take_sample() : (Sample){0};
    if (now.idle_ticks && last.idle_ticks && random_below(4) > 0 &&
        trade(&now, MAX(used_ms - before_ms, 0)))
        move_threads(load.last_id);
    free(last.idle_ticks);
    last = now;
    if (has_children())
        look_after(MIN(2 * wait_ms, works ? WORKING_MS : SLEEPING_MS));
}

void affinity_watch(void) {
    if (narrows() && host_stat >= 0 && (next_look.due_ms == 0 || wait_ms > WORKING_MS))
        look_after(SOON_MS);
}
