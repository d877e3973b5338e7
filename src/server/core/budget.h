/* The server's memory that one tenant's requests, results and unread replies hold. Whatever holds
 * some has a Charge. What can be refused asks charge_check() first. A run that has begun cannot be
 * refused, so it asks charge_reserve() and waits for the tenant's other replies to be read. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "run/result.h"

/* A charge may always grow to this size, so that a full budget does not hold up small answers. */
#define CHARGE_SMALL (64 * KIB)

typedef struct Charge Charge;

typedef struct Budget {
    uint64_t held, limit;
    uint64_t unsent;         /* the part of `held` that is in whole replies */
    uint64_t lasting;        /* the part that is kept for sandboxes and their processes */
    const Charge *overdrawn; /* the one that may go past the limit, or NULL */
    LIST_HEAD(, Charge) waiting;
} Budget;

/* The owner fills in the first four members. */
struct Charge {
    Budget *budget;
    struct event *wake; /* for charge_reserve() */
    bool is_reply;      /* it ends when a client has read it, and waits for nothing else */
    /* It is held for as long as a sandbox or process lives. Such charges may fill only half of the
     * budget, however small each is. */
    bool lasts;
    uint64_t size;
    bool waits;
    LIST_ENTRY(Charge) link;
};

/* ERROR_OVERLOADED unless the charge may grow by `size`. */
int charge_check(const Charge *charge, uint64_t size, Error *error);
/* For memory that is held already, whether or not it fits. */
void charge_add(Charge *charge, uint64_t size);
/* Adds `size` if it fits, or fails with ERROR_OVERLOADED. */
int charge_try(Charge *charge, uint64_t size, Error *error);
/* Adds `size`, which may be 0, if that leaves the budget within its limit. Otherwise it returns
 * false, and `wake` is activated when it is worth asking again. */
bool charge_reserve(Charge *charge, uint64_t size);
/* Whether the budget is over its limit with replies that have yet to be read. If so, `wake` is
 * activated as for charge_reserve(). */
bool charge_awaits_readers(Charge *charge);
/* Sets `is_reply`, for a charge that will need no more room to become one. */
void charge_make_reply(Charge *charge);
/* Gives all of it back. A zeroed Charge is accepted. */
void charge_clear(Charge *charge);

/* About the most that these bytes take in a JSON reply: escaped, and in base64 too unless they are
 * UTF-8. */
uint64_t cost_of_text(const void *data, size_t size);
/* About the memory that a parsed value takes. */
uint64_t cost_of_json(json_t *value);
/* About the bytes that `value` stands for, with each value counted as what handling it costs. It
 * stops counting once it is over `limit`, so its own time is bounded. */
uint64_t json_weight(const json_t *value, uint64_t limit);
/* Whether reading or writing it is too much for the loop. */
bool json_is_heavy(const json_t *value);
/* json_weight() for all that a result holds. */
uint64_t result_weight(const Result *result);
