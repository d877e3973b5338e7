/* The lists belong to the loop, so there is no lock. A thread shares two flags with the loop, and
 * wakes it through an eventfd. */
#include "base/loop/worker.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/alloc.h"

/* Named, since the default follows RLIMIT_STACK. Parsers of JSON and patterns recurse. */
#define STACK_SIZE (8 * MIB)

typedef TAILQ_HEAD(TaskList, Task) TaskList;

typedef struct Owner {
    char *name;
    TaskList waiting;
    bool busy;
    TAILQ_ENTRY(Owner) link;
} Owner;

struct Task {
    Workers *workers;
    Owner *owner; /* NULL once it was cancelled while waiting */
    TaskWork *work;
    TaskDone *done;
    void *arg;
    pthread_t thread;
    bool begun, has_thread;
    atomic_bool cancelled, finished;
    TAILQ_ENTRY(Task) link;
};

struct Workers {
    struct event_base *base;
    int wake_fd;
    struct event *wake;         /* pending only while there are tasks */
    TAILQ_HEAD(, Owner) owners; /* those with tasks, the next to be served first */
    TaskList begun;             /* running, or finished and not yet reported */
    size_t busy_count, task_count;
};

static _Thread_local Task *current_task;

static void mark_finished(Task *task) {
    int wake_fd = task->workers->wake_fd;
    task->finished = true;
    /* The loop would wait for ever. */
    while (eventfd_write(wake_fd, 1) < 0)
        usleep(1000);
}

static void *perform(void *arg) {
    Task *task = current_task = arg;
    task->work(task->arg);
    current_task = NULL;
    mark_finished(task);
    return NULL;
}

static bool start_thread(Task *task) {
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    bool started = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
                   pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                   pthread_create(&task->thread, &attributes, perform, task) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void leave_queue(Task *task) {
    TAILQ_REMOVE(&task->owner->waiting, task, link);
    TAILQ_INSERT_TAIL(&task->workers->begun, task, link);
    task->begun = true;
}

static void dispatch(Workers *workers) {
    Owner *owner;
    TAILQ_FOREACH (owner, &workers->owners, link) {
        if (owner->busy || workers->busy_count == WORKERS_MAX)
            continue;
        Task *task = TAILQ_FIRST(&owner->waiting);
        leave_queue(task);
        owner->busy = true;
        workers->busy_count++;
        task->has_thread = start_thread(task);
        if (!task->has_thread)
            perform(task);
    }
}

static void forget_if_unused(Workers *workers, Owner *owner) {
    if (owner->busy || !TAILQ_EMPTY(&owner->waiting))
        return;
    TAILQ_REMOVE(&workers->owners, owner, link);
    free(owner->name);
    free(owner);
}

static void end_turn(Workers *workers, Owner *owner) {
    owner->busy = false;
    workers->busy_count--;
    TAILQ_REMOVE(&workers->owners, owner, link);
    TAILQ_INSERT_TAIL(&workers->owners, owner, link);
    forget_if_unused(workers, owner);
}

static void report(Workers *workers, Task *task) {
    if (task->has_thread)
        pthread_join(task->thread, NULL);
    if (task->owner)
        end_turn(workers, task->owner);
    workers->task_count--;
    task->done(task->arg, task->cancelled);
    free(task);
}

static void on_wake(evutil_socket_t fd, short what, void *arg) {
    Workers *workers = arg;
    eventfd_read(fd, &(eventfd_t){0});
    /* A `done` can only add to the end of the list, so `next` stays valid. */
    for (Task *task = TAILQ_FIRST(&workers->begun), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (task->finished) {
            TAILQ_REMOVE(&workers->begun, task, link);
            report(workers, task);
        }
    }
    dispatch(workers);
    if (workers->task_count == 0)
        event_del(workers->wake);
}

int workers_new(struct event_base *base, Workers **out, Error *error) {
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return fail_errno(error, "cannot create an eventfd");
    Workers *workers = *out = NEW(Workers);
    workers->base = base;
    workers->wake_fd = wake_fd;
    workers->wake = event_new(base, wake_fd, EV_READ | EV_PERSIST, on_wake, workers);
    if (!workers->wake)
        abort();
    TAILQ_INIT(&workers->owners);
    TAILQ_INIT(&workers->begun);
    return 0;
}

bool workers_are_idle(const Workers *workers) {
    return workers->task_count == 0;
}

void workers_free(Workers *workers) {
    if (!workers)
        return;
    while (!workers_are_idle(workers) && event_base_loop(workers->base, EVLOOP_ONCE) == 0) {
    }
    event_free(workers->wake);
    close(workers->wake_fd);
    free(workers);
}

static Owner *owner_named(Workers *workers, const char *name) {
    Owner *owner;
    TAILQ_FOREACH (owner, &workers->owners, link)
        if (streq(owner->name, name))
            return owner;
    owner = NEW(Owner);
    owner->name = xstrdup(name);
    TAILQ_INIT(&owner->waiting);
    TAILQ_INSERT_TAIL(&workers->owners, owner, link);
    return owner;
}

Task *task_submit(Workers *workers, const char *owner, TaskWork *work, TaskDone *done, void *arg) {
    Task *task = NEW(Task);
    *task = (Task){workers, owner_named(workers, owner), work, done, arg};
    TAILQ_INSERT_TAIL(&task->owner->waiting, task, link);
    workers->task_count++;
    if (event_add(workers->wake, NULL) < 0)
        abort();
    dispatch(workers);
    return task;
}

void task_cancel(Task *task) {
    if (!task)
        return;
    task->cancelled = true;
    if (task->begun)
        return;
    leave_queue(task);
    forget_if_unused(task->workers, TAKE(task->owner));
    mark_finished(task);
}

bool task_is_cancelled(void) {
    return current_task && current_task->cancelled;
}
