/* A shell that sees its child stop takes the job for suspended. So parents, which have the lower
 * ids, stop first and go on last. */
#include "guest/core/freeze.h"

#include <glob.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "wire/messages.h"

#define PATIENCE_MS 1000

typedef struct Task {
    pid_t pid;
    char state;
} Task;

static unsigned freezes;
static Task *processes; /* as they were before the first freeze, by id */
static size_t process_count;

static int compare_ids(const void *a, const void *b) {
    return ((const Task *)a)->pid - ((const Task *)b)->pid;
}

/* All but init, from their `stat` files. A name, which may hold anything, is followed by ") S". */
static size_t list_tasks(const char *pattern, Task **out) {
    glob_t found = {0};
    size_t count = 0;
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        cleanup_buf Buf text = {0};
        read_file(AT_FDCWD, found.gl_pathv[i], 4 * KIB, &text, NULL);
        const char *end = strrchr(buf_data(&text), ')');
        pid_t pid = (pid_t)strtol(buf_data(&text), NULL, 10);
        if (end && end[1] && pid > 1)
            *APPEND(*out, count) = (Task){pid, end[2]};
    }
    globfree(&found);
    if (count > 0)
        qsort(*out, count, sizeof **out, compare_ids);
    return count;
}

static bool any_is_busy(void) {
    cleanup_free Task *threads = NULL;
    for (size_t i = list_tasks("/proc/[0-9]*/task/*/stat", &threads); i-- > 0;)
        if (threads[i].state == 'R' || threads[i].state == 'D')
            return true;
    return false;
}

void freeze_all(void) {
    if (freezes++ == 0)
        process_count = list_tasks("/proc/[0-9]*/stat", &processes);
    for (size_t i = 0; i < process_count; i++)
        kill(processes[i].pid, SIGSTOP);
    /* /proc hides those that may not be traced. */
    kill(-1, SIGSTOP);
    for (double end_ms = clock_ms() + PATIENCE_MS; any_is_busy() && clock_ms() < end_ms;)
        usleep(500);
}

void thaw_all(void) {
    if (--freezes > 0)
        return;
    for (size_t i = process_count; i-- > 0;)
        if (processes[i].state != 'T')
            kill(processes[i].pid, SIGCONT);
    kill(-1, SIGCONT);
    for (size_t i = 0; i < process_count; i++)
        if (processes[i].state == 'T')
            kill(processes[i].pid, SIGSTOP);
    free(TAKE(processes));
    process_count = 0;
}

static void on_closed(void *arg, const Error *why) {
    thaw_all();
}

int freeze_serve(Stream *stream, Reader *request, Error *error) {
    static const StreamHandler handler = {.closed = on_closed};
    freeze_all();
    stream_attach(stream, &handler, NULL);
    stream_note(stream, NOTE_FROZEN, NULL);
    return 0;
}
