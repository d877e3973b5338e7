/* How a run ended, as every front end reports it. */
#pragma once

#include "sandbox/sandbox.h"

#define DENIALS_MAX 100
#define OUTPUT_TAIL_SIZE (16 * KIB)

typedef enum Status {
    STATUS_SUCCESS,
    STATUS_ERROR,
    STATUS_TIMEOUT,
    STATUS_RESOURCE_EXCEEDED,
    STATUS_DENIED,
    STATUS_CANCELLED,
    STATUS_SANDBOX_ERROR,
} Status;

/* Exit codes of our own. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_HUTCH = 125,
    EXIT_DENIED = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_CANCELLED = 130,
};

typedef struct Output {
    Buf kept;
    Buf tail;                 /* the end of what came after `kept` */
    uint64_t passed, dropped; /* bytes within the cap, kept or not, and beyond it */
    uint64_t only_streamed;   /* bytes beyond the cap that were not dropped: see `uncapped` */
} Output;

typedef struct Result {
    char id[ID_SIZE];
    Status status;
    const char *limit; /* cpu, memory, processes, disk or open_files; or NULL */
    bool compiling;    /* it ended before its own program began */
    int exit_code;     /* always set, and what the CLI exits with */
    int signal;        /* or 0 */
    Output out, err;
    double duration_ms, cpu_ms;
    uint64_t memory_peak_bytes;
    json_t *files, *deleted, *results, *denials; /* arrays */
    json_t *error;                               /* from a persistent interpreter, or NULL */
    json_t *changes;                             /* a one-shot run's to its project, or NULL */
    size_t bundle_values;                        /* parsed so far */
    bool state_lost;
    uint64_t execution_count; /* which call to its context this was, or 0 */
    int main_result;          /* the index in `results` of the last expression's value, or -1 */
    char *hint;
    Isolation isolation; /* `backend` is NULL if no sandbox was ready */
} Result;

void result_init(Result *result);
void result_clear(Result *result);
/* Moves it to the heap, where it may outlive its run and sandbox, and be read by a worker. */
Result *result_take(Result *result);
/* Frees what result_take() gave. */
void result_free(Result *taken);
/* Keeps each denial once, and no more than DENIALS_MAX. Returns whether this one was new. */
bool result_add_denial(Result *result, const char *kind, const char *target);
printf_like(2, 3) void result_add_hint(Result *result, const char *format, ...);

const char *status_name(Status status);
json_t *isolation_to_json(const Isolation *isolation);
/* Adds the keys that a result shares with its audit record: status, usage, denials. */
void result_put_outcome(const Result *result, json_t *object);
json_t *result_to_json(const Result *result);

#define RESULTS_MAX 100
#define RESULTS_BYTES_MAX (32 * MIB) /* in one run */
#define BUNDLE_VALUES_MAX 20000
#define RUN_VALUES_MAX 100000 /* in all the bundles of one run */
/* A JSON object that the code wrote, such as one of `results`. The first argument counts towards
 * RUN_VALUES_MAX, as a result's `bundle_values`. */
int result_parse_bundle(size_t *values_so_far, const Buf *text, json_t **out, Error *error);
