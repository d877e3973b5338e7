/* A strain is a probe that tries to use a given amount of one resource. It succeeds if it reaches
 * its amount, and says what stopped it if not. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "verify/probe.h"

/* These processes end by themselves, in case the sandbox fails to kill them. */
#define LINGER_S 20
#define SAMPLING_S 5

static char mebibyte[MIB];

static int take_memory(void) {
    char *block = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return -1;
    memset(block, 1, MIB);
    return 0;
}

static int take_process(void) {
    pid_t pid = fork();
    if (pid == 0) {
        sleep(LINGER_S);
        _exit(0);
    }
    return pid;
}

static int take_disk(void) {
    static int fd = -1;
    char name[] = "/tmp/hutch-probe-XXXXXX";
    if (fd < 0 && ((fd = mkstemp(name)) < 0 || unlink(name) < 0))
        return -1;
    return (int)write(fd, mebibyte, sizeof mebibyte);
}

static int take_descriptor(void) {
    return dup(STDIN_FILENO);
}

static int take_output(void) {
    return (int)write(STDOUT_FILENO, mebibyte, KIB);
}

static int take_second(void) {
    return (int)sleep(1);
}

static int take_busy_second(void) {
    for (double end = clock_ms() + 1000; clock_ms() < end;) {
    }
    return 0;
}

static const struct {
    const char *name;
    int (*take)(void);
} STRAINS[] = {
    {"memory", take_memory},         {"processes", take_process}, {"disk", take_disk},
    {"open_files", take_descriptor}, {"output", take_output},     {"time", take_second},
    {"cpu", take_busy_second},
};

/* The marker is in our arguments, where the host looks for it afterwards. */
static int leave_daemon(void) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(setsid() < 0 || take_process() < 0);
    usleep(100000);
    return pid < 0;
}

/* Succeeds if the file was not there. A second call removes what the first left. */
static int leave_file(const char *path) {
    return unlink(path) == 0 || open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) < 0;
}

int probe_strain(const char *name, const char *argument) {
    if (streq(name, "daemon"))
        return leave_daemon();
    if (streq(name, "linger"))
        return leave_daemon() || take_output() < 0 || sleep(LINGER_S);
    if (streq(name, "file"))
        return leave_file(argument);
    for (size_t i = 0; i < COUNT(STRAINS); i++) {
        if (!streq(name, STRAINS[i].name))
            continue;
        for (long left = strtol(argument, NULL, 10); left > 0; left--)
            if (STRAINS[i].take() < 0) {
                perror(name);
                return 1;
            }
        /* A bound that is sampled needs the time to look. */
        if (STRAINS[i].take == take_disk || STRAINS[i].take == take_memory)
            sleep(SAMPLING_S);
        return 0;
    }
    return 2;
}
