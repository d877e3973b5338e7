/* Decides when a run may start: by the number of runs and by memory, for the server and
 * for each tenant. What cannot start waits in a bounded queue, in order.
 *
 * A refusal is ERROR_OVERLOADED where trying later may help, and ERROR_DENIED where it never will.
 */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "server/core/tenant.h"

/* The memory that one sandbox may come to use. */
typedef struct Promise {
    uint64_t memory_mb;
    bool lasting; /* a long-lived sandbox's */
    bool made;
} Promise;

typedef struct Admission Admission;

/* One run's place. The caller owns the memory and fills in the first four members. */
typedef struct Ticket {
    Tenant *tenant;
    Promise *promise; /* made when the ticket is admitted, unless it has been */
    /* For a ticket that was queued or returning. `why` is NULL if it is now admitted. */
    void (*decided)(void *arg, const Error *why);
    void *arg;
    enum {
        TICKET_NONE,
        TICKET_QUEUED,
        TICKET_ADMITTED,
        TICKET_PARKED,    /* it was admitted, and has given its place back while it waits */
        TICKET_RETURNING, /* it was parked, and is in the queue with no deadline */
    } state;
    double deadline_ms;
    TAILQ_ENTRY(Ticket) link;
} Ticket;

struct Admission {
    Ledger account;
    uint64_t spare_mb; /* see admission_set_spare(); else NO_QUOTA */
    double wait_s;
    size_t tenant_count;
    struct event *review;
    TAILQ_HEAD(, Ticket) queue;
};

void admission_init(Admission *admission, struct event_base *base, const Share *limit,
                    double wait_s, size_t tenant_count);
void admission_clear(Admission *admission);
/* From now on a sandbox gets its promise only while the host has memory to spare. */
void admission_set_spare(Admission *admission, uint64_t spare_mb);

/* On success the ticket is admitted or queued. */
int admission_enter(Admission *admission, Ticket *ticket, Error *error);
/* For an admitted ticket whose run can only wait. Does nothing in another state. */
void admission_park(Admission *admission, Ticket *ticket);
/* Asks for a parked ticket's place again, which is never refused. Returns whether the ticket is
 * admitted; if not, `decided` follows. */
bool admission_resume(Admission *admission, Ticket *ticket);
/* In any state. The promise stays. */
void admission_leave(Admission *admission, Ticket *ticket);

/* Makes the promise now, if it has not been made, or refuses. */
int admission_promise(Admission *admission, Tenant *tenant, Promise *promise, Error *error);
void admission_release(Admission *admission, Tenant *tenant, Promise *promise);

/* Counts a long-lived sandbox, whose promise is made only when it is first used. A
 * replacement overlaps with the sandbox that it replaces, so it may pass the limit, up to double.
 */
int admission_add_sandbox(Admission *admission, Tenant *tenant, const Promise *promise,
                          bool is_replacement, Error *error);
void admission_remove_sandbox(Admission *admission, Tenant *tenant);

/* Counts a connection while it carries a request of the tenant's. Any other can be closed to make
 * room, so only these can shut a tenant out. */
int admission_add_connection(Admission *admission, Tenant *tenant, Error *error);
void admission_remove_connection(Admission *admission, Tenant *tenant);
