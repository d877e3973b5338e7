/* The records of wire/tree.h, between the loop and a hutch-snapshot that carries out one order:
 * see snapshots/ordered.h. */
#pragma once

#include <event2/event.h>

#include "base/json.h"

#define PIPED_ORDER_OPTION "--piped-order"
#define PIPED_ORDER_FD 3 /* a file that holds the order. The records are on descriptor 0 */

typedef struct TreePipe TreePipe;

/* Only `ended` is needed, and only it may free the pipe. */
typedef struct TreePipeHandler {
    void (*data)(void *arg, const void *data, size_t size);
    /* tree_pipe_write() returned false, and there is room again. */
    void (*drained)(void *arg);
    /* The program has exited, and all its data has come. `why` is NULL for success. */
    void (*ended)(void *arg, const Error *why);
} TreePipeHandler;

int tree_pipe_start(struct event_base *base, const json_t *order, const TreePipeHandler *handler,
                    void *arg, TreePipe **out, Error *error);
/* Kills the program. NULL is accepted. */
void tree_pipe_free(TreePipe *pipe);

/* Takes all of `data`, and returns whether there is room for more. */
bool tree_pipe_write(TreePipe *pipe, const void *data, size_t size);
/* Ends the records. Once all are sent, `order` becomes the second line of the program's order. */
void tree_pipe_finish(TreePipe *pipe, json_t *order);
void tree_pipe_pause(TreePipe *pipe, bool paused);
