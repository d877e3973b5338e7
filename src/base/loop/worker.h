/* Runs slow work on threads, and tells the event loop of its end. A thread lasts for one task, so a
 * process that has no task has no threads. Every function but task_is_cancelled() is for the loop.
 *
 * Each task has an owner, such as a token's name. An owner's tasks run one at a time, in the order
 * given, and owners take turns, so no owner can hold more than one of the WORKERS_MAX threads. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

#define WORKERS_MAX 16
/* Work that takes time in proportion to its bytes may stay on the loop up to this size. */
#define LOOP_BYTES_MAX (64 * KIB)

typedef struct Workers Workers;
typedef struct Task Task;

/* On a thread with all signals blocked. It may touch only what the loop leaves alone until `done`,
 * and nothing of libevent's. It must wait for any child that it starts: the kernel ties a child's
 * parent-death signal to the thread. If the system refuses a thread, this runs on the loop. */
typedef void TaskWork(void *arg);
/* On the loop, exactly once, and never from inside a call of this file's but workers_free(). The
 * Task is gone. If `cancelled`, the work may have been done wholly, in part or not at all. */
typedef void TaskDone(void *arg, bool cancelled);

int workers_new(struct event_base *base, Workers **out, Error *error);
/* Runs the loop until every task is done. */
void workers_free(Workers *workers);
bool workers_are_idle(const Workers *workers);

/* `owner` is copied. The caller bounds how many tasks it has waiting. */
Task *task_submit(Workers *workers, const char *owner, TaskWork *work, TaskDone *done, void *arg);
/* Returns at once, and `done` still follows, so `arg` must last until then. Accepts NULL. */
void task_cancel(Task *task);
/* For long work to ask of the task that it is part of. False outside any task. */
bool task_is_cancelled(void);
