/* A sandbox's table of processes: commands and terminals that belong to the sandbox, and not to the
 * request that started them. Any protocol can find one, follow its output and send it input.
 *
 * A process leaves the table when it ends or its sandbox does, so keep a pointer to one only
 * through a ProcessFollower or a ProcessInput. No callback comes from inside a function here. */
#pragma once

#include "server/core/tenant_run.h"

#define PROCESSES_MAX 128 /* in one sandbox */
/* Each piece of output is encoded once for every follower, on the loop. */
#define FOLLOWERS_MAX 32

typedef struct BoxProcess BoxProcess;

typedef struct ProcessInfo {
    uint32_t pid;        /* inside the sandbox; 0 until it has started */
    char *name;          /* or NULL; it need not be unique */
    json_t *description; /* the command, in the words of the protocol that started it */
    bool terminal, input_open;
} ProcessInfo;

/* Takes the contents of `request`, and keeps `name` and `description` as in ProcessInfo. Follow the
 * process at once: one that loses its last follower before it has a pid is cancelled, since nobody
 * could learn of it. */
int box_process_start(Box *box, RunRequest *request, const char *name, json_t *description,
                      BoxProcess **out, Error *error);
/* From now on it does not keep its sandbox from expiring. At most once. */
void box_process_make_passive(BoxProcess *process);
const ProcessInfo *box_process_info(const BoxProcess *process);

/* These see only processes that have a pid, oldest first. `previous` is NULL for the first. */
BoxProcess *box_process_next(const Box *box, const BoxProcess *previous);
/* By `name`, or by `pid` if that is NULL. */
int box_process_find(const Box *box, const char *name, uint32_t pid, BoxProcess **out,
                     Error *error);

/* For a process that has a pid. A signal goes to its process group. */
void box_process_signal(BoxProcess *process, int signal);
int box_process_resize(BoxProcess *process, uint16_t rows, uint16_t columns, Error *error);
/* Kills it and all that it started. Its followers hear `ended` later. */
void box_process_kill(BoxProcess *process);

/* All but `ended` may be NULL. Only `ended` may unfollow. */
typedef struct FollowerHandler {
    void (*started)(void *arg); /* it has a pid */
    void (*output)(void *arg, unsigned lane, const void *data, size_t size);
    /* Output goes at the pace of the slowest follower, and is dropped while there is none. */
    bool (*is_behind)(void *arg);
    /* With a result, or else with why there is none: it was refused, or its sandbox has ended. The
     * follower has been removed, and `info` lasts until this returns. */
    void (*ended)(void *arg, const ProcessInfo *info, const Result *result, const Error *why);
} FollowerHandler;

/* The caller owns the memory and fills in the first two members. */
typedef struct ProcessFollower {
    const FollowerHandler *handler;
    void *arg;
    BoxProcess *process; /* NULL unless it is following */
    LIST_ENTRY(ProcessFollower) link;
} ProcessFollower;

/* Fails only for one with an `output`, past FOLLOWERS_MAX. */
int box_process_follow(BoxProcess *process, ProcessFollower *follower, Error *error);
/* These do nothing for one that is not following. */
void box_process_unfollow(ProcessFollower *follower);
void box_process_follower_caught_up(const ProcessFollower *follower);

/* Input waits with its sender, in a queue, and is handed over only as the process takes it. So a
 * process that does not read holds its senders up, and costs no memory beyond their requests. The
 * caller owns the memory and fills in the first four members. */
typedef struct ProcessInput {
    /* It has left the queue, and may be sent again. `why` is NULL if all of it was handed over. */
    void (*done)(void *arg, const Error *why);
    void *arg;
    Buf data;            /* drained as it is handed over */
    bool closes;         /* the process's standard input, after `data` */
    BoxProcess *process; /* while it is in that one's queue */
    TAILQ_ENTRY(ProcessInput) link;
} ProcessInput;

void box_process_send_input(BoxProcess *process, ProcessInput *input);
/* Takes it out of the queue, if it is in one. `done` does not follow. */
void box_process_withdraw_input(ProcessInput *input);
