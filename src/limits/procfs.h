/* What the kernel tells of processes and cgroups in its small text files. */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

typedef struct KernelText {
    char data[4096];
} KernelText;

/* With a single read, which gives the whole of such a file. */
bool kernel_text_read(int dir, const char *path, KernelText *out);
/* The number after `key` at the start of a line. */
bool kernel_text_number(const KernelText *text, const char *key, uint64_t *out);

typedef struct ProcessStat {
    pid_t parent;
    bool leader_ended; /* other threads may live on */
    uint64_t threads;
    uint64_t born;        /* with the id, this names one process for good */
    double reaped_cpu_ms; /* of the children that it has waited for */
} ProcessStat;

bool process_stat(pid_t pid, ProcessStat *out);
/* Of all its threads. One system call and no file. */
bool process_cpu_ns(pid_t pid, uint64_t *out);
/* Memory that the kernel cannot simply drop: anonymous, shared and swapped. The first is quick and
 * counts a shared page in full; the second walks the page tables and divides it among its users. */
uint64_t process_memory(pid_t pid, const ProcessStat *stat);
uint64_t process_memory_share(pid_t pid, const ProcessStat *stat);
/* Does nothing if the id has passed to another process. */
bool process_kill(pid_t pid, uint64_t born);
/* An O_PATH descriptor of its memfd called `name`, or -1. */
int process_open_memfd(pid_t pid, const char *name);
