/* Everything is checked against two accounts, the tenant's and the server's. A ticket that waits
 * for its tenant's quota holds up only that tenant; one that waits for the server holds up all who
 * need the same, so that small runs cannot starve a large one.
 *
 * With several tenants, the last quarter of each of the server's limits is a reserve. A tenant with
 * no quota of its own draws on it only while it holds little, so it cannot shut the others out. */
#include "server/core/admission.h"

#include <inttypes.h>

#include "base/loop/timer.h"

#define ACCOUNTS 2
#define RESERVE_DIVISOR 4
#define RESERVE_NOTE ", and the rest is kept for other tokens"
/* What a sandbox is taken to use until spare memory is next measured. */
#define STARTING_MB 16

/* A tenant's wish for more of one thing. */
typedef struct Demand {
    uint64_t more;
    uint64_t own, quota;   /* the tenant's */
    uint64_t total, limit; /* the server's */
} Demand;

#define DEMAND(admission, tenant, member, more)                                                    \
    ((Demand){more, (tenant)->account.used.member, (tenant)->account.limit.member,                 \
              (admission)->account.used.member, (admission)->account.limit.member})

static const char *const OWNERS[ACCOUNTS] = {"this token", "the server"};

static Ledger *account_at(Admission *admission, Tenant *tenant, size_t index) {
    return index == 0 ? &tenant->account : &admission->account;
}

static uint64_t needed_mb(const Promise *promise) {
    return promise->made ? 0 : promise->memory_mb;
}

static bool has_memory(const Ledger *account, const Promise *promise) {
    return account->used.memory_mb + needed_mb(promise) <= account->limit.memory_mb;
}

static bool has_spare(const Admission *admission, const Promise *promise) {
    return promise->made || admission->spare_mb >= STARTING_MB;
}

/* With no run under way, none will give memory back. So a one-shot run then goes ahead, and a
 * long-lived sandbox is refused. */
static bool awaits_spare(const Admission *admission, const Promise *promise) {
    return !has_spare(admission, promise) && (promise->lasting || admission->account.used.runs > 0);
}

static int refuse_for_spare(Error *error) {
    return fail_as(error, ERROR_OVERLOADED,
                   "the machine has no memory to spare for another sandbox; delete one");
}

static bool fits(const Ledger *account, const Ticket *ticket) {
    return account->used.runs < account->limit.runs && has_memory(account, ticket->promise);
}

static bool spares_reserve(const Admission *admission, Demand demand) {
    if (admission->tenant_count < 2 || demand.quota != NO_QUOTA || !demand.more || !demand.own)
        return true;
    uint64_t reserve = (demand.limit + RESERVE_DIVISOR - 1) / RESERVE_DIVISOR;
    return demand.total + demand.more <= demand.limit - reserve ||
           demand.own + demand.more <= reserve / (admission->tenant_count - 1);
}

/* Whether nothing but the server's own limits could keep it from starting. */
static bool is_within_share(const Admission *admission, const Ticket *ticket) {
    const Tenant *tenant = ticket->tenant;
    return fits(&tenant->account, ticket) &&
           spares_reserve(admission, DEMAND(admission, tenant, runs, 1)) &&
           spares_reserve(admission,
                          DEMAND(admission, tenant, memory_mb, needed_mb(ticket->promise)));
}

static int check_possible(Admission *admission, Tenant *tenant, const Promise *promise,
                          Error *error) {
    for (size_t i = 0; i < ACCOUNTS; i++) {
        uint64_t limit = account_at(admission, tenant, i)->limit.memory_mb;
        if (promise->memory_mb > limit)
            return fail_as(error, ERROR_DENIED,
                           "memory_mb is %" PRIu64 ", and the \"memory_mb\" of %s is only %" PRIu64,
                           promise->memory_mb, OWNERS[i], limit);
    }
    return 0;
}

/* Waiting is of no use for memory that long-lived sandboxes hold. */
static int check_worth_waiting(Admission *admission, const Ticket *ticket, Error *error) {
    if (admission->account.used.runs == 0 && awaits_spare(admission, ticket->promise))
        return refuse_for_spare(error);
    for (size_t i = 0; i < ACCOUNTS; i++) {
        const Ledger *account = account_at(admission, ticket->tenant, i);
        if (account->lasting_mb + needed_mb(ticket->promise) > account->limit.memory_mb)
            return fail_as(error, ERROR_OVERLOADED,
                           "long-lived sandboxes hold %" PRIu64 " of the %" PRIu64
                           " MB that %s may promise (\"memory_mb\"); delete one or ask for less",
                           account->lasting_mb, account->limit.memory_mb, OWNERS[i]);
    }
    Demand demand = DEMAND(admission, ticket->tenant, memory_mb, needed_mb(ticket->promise));
    demand.own = ticket->tenant->account.lasting_mb;
    demand.total = admission->account.lasting_mb;
    if (!spares_reserve(admission, demand))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token's long-lived sandboxes hold %" PRIu64
                       " MB of the server's \"memory_mb\"" RESERVE_NOTE "; delete one",
                       demand.own);
    return 0;
}

static bool may_start(Admission *admission, const Ticket *ticket) {
    if (!is_within_share(admission, ticket) || !fits(&admission->account, ticket) ||
        awaits_spare(admission, ticket->promise))
        return false;
    const Ticket *earlier;
    TAILQ_FOREACH (earlier, &admission->queue, link) {
        if (earlier == ticket)
            break;
        bool own_turn = is_within_share(admission, earlier);
        if (own_turn && fits(&admission->account, earlier) &&
            !awaits_spare(admission, earlier->promise))
            return false;
        if (needed_mb(ticket->promise) > 0 && (own_turn || earlier->tenant == ticket->tenant))
            return false;
    }
    return true;
}

static void set_promise(Admission *admission, Tenant *tenant, Promise *promise, bool made) {
    if (promise->made == made)
        return;
    promise->made = made;
    if (made && admission->spare_mb != NO_QUOTA)
        admission->spare_mb -= MIN(admission->spare_mb, STARTING_MB);
    uint64_t change = made ? promise->memory_mb : -promise->memory_mb;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        Ledger *account = account_at(admission, tenant, i);
        account->used.memory_mb += change;
        account->lasting_mb += promise->lasting ? change : 0;
    }
}

static bool is_in_queue(unsigned state) {
    return state == TICKET_QUEUED || state == TICKET_RETURNING;
}

static bool is_parked(unsigned state) {
    return state == TICKET_PARKED || state == TICKET_RETURNING;
}

static void set_state(Admission *admission, Ticket *ticket, unsigned state) {
    for (size_t i = 0; i < ACCOUNTS; i++) {
        Ledger *account = account_at(admission, ticket->tenant, i);
        Share *used = &account->used;
        account->parked += is_parked(state) - is_parked(ticket->state);
        used->queued += (state == TICKET_QUEUED) - (ticket->state == TICKET_QUEUED);
        used->runs += (state == TICKET_ADMITTED) - (ticket->state == TICKET_ADMITTED);
    }
    if (is_in_queue(ticket->state))
        TAILQ_REMOVE(&admission->queue, ticket, link);
    if (is_in_queue(state))
        TAILQ_INSERT_TAIL(&admission->queue, ticket, link);
    /* A parked run's sandbox may have gone since, and given its promise back. */
    if (state == TICKET_ADMITTED && !is_parked(ticket->state))
        set_promise(admission, ticket->tenant, ticket->promise, true);
    ticket->state = state;
}

static void review_soon(Admission *admission) {
    if (!TAILQ_EMPTY(&admission->queue))
        event_soon(admission->review);
}

/* Decides about one ticket at most, since its callback may change the queue. */
static bool decide_next(Admission *admission) {
    Ticket *ticket;
    double now = clock_ms();
    TAILQ_FOREACH (ticket, &admission->queue, link) {
        Error why;
        bool admitted = may_start(admission, ticket);
        if (!admitted && ticket->state == TICKET_RETURNING)
            continue;
        if (!admitted && ticket->deadline_ms <= now)
            error_set_kind(&why, ERROR_OVERLOADED,
                           "no room to run came free in %g s (\"queue_timeout_s\")",
                           admission->wait_s);
        else if (!admitted && check_worth_waiting(admission, ticket, &why) == 0)
            continue;
        set_state(admission, ticket, admitted ? TICKET_ADMITTED : TICKET_NONE);
        ticket->decided(ticket->arg, admitted ? NULL : &why);
        return true;
    }
    return false;
}

static void on_review(evutil_socket_t fd, short what, void *arg) {
    Admission *admission = arg;
    while (decide_next(admission))
        continue;
    const Ticket *first = TAILQ_FIRST(&admission->queue);
    while (first && first->state == TICKET_RETURNING)
        first = TAILQ_NEXT(first, link);
    if (first)
        timer_set(admission->review, MAX(first->deadline_ms - clock_ms(), 0) + 1);
}

void admission_init(Admission *admission, struct event_base *base, const Share *limit,
                    double wait_s, size_t tenant_count) {
    *admission = (Admission){
        .account.limit = *limit,
        .spare_mb = NO_QUOTA,
        .wait_s = wait_s,
        .tenant_count = tenant_count,
        .review = timer_new(base, on_review, admission),
    };
    TAILQ_INIT(&admission->queue);
}

void admission_clear(Admission *admission) {
    event_drop(&admission->review);
}

void admission_set_spare(Admission *admission, uint64_t spare_mb) {
    admission->spare_mb = spare_mb;
    review_soon(admission);
}

/* Parked runs take nothing from other tenants' queues, so they need a bound of their own. */
static int check_parked(const Admission *admission, const Ledger *own, Error *error) {
    const Share *limit = &admission->account.limit;
    if (own->parked >= MIN(own->limit.runs, limit->runs) + MIN(own->limit.queued, limit->queued))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token has %" PRIu64 " runs that wait for an interpreter, packages or "
                       "its unread replies, which fills its \"queue\"",
                       own->parked);
    return 0;
}

static int check_queue(Admission *admission, Tenant *tenant, Error *error) {
    for (size_t i = 0; i < ACCOUNTS; i++) {
        const Ledger *account = account_at(admission, tenant, i);
        if (account->used.queued >= account->limit.queued)
            return fail_as(error, ERROR_OVERLOADED,
                           "%s has %" PRIu64 " runs going and %" PRIu64
                           " waiting, which fills its \"queue\"",
                           OWNERS[i], account->used.runs, account->used.queued);
    }
    if (!spares_reserve(admission, DEMAND(admission, tenant, queued, 1)))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token has %" PRIu64 " runs in the server's \"queue\"" RESERVE_NOTE,
                       tenant->account.used.queued);
    return 0;
}

int admission_enter(Admission *admission, Ticket *ticket, Error *error) {
    TRY(check_possible(admission, ticket->tenant, ticket->promise, error));
    TRY(check_parked(admission, &ticket->tenant->account, error));
    if (may_start(admission, ticket)) {
        set_state(admission, ticket, TICKET_ADMITTED);
        return 0;
    }
    TRY(check_worth_waiting(admission, ticket, error));
    TRY(check_queue(admission, ticket->tenant, error));
    ticket->deadline_ms = clock_ms() + admission->wait_s * 1000;
    set_state(admission, ticket, TICKET_QUEUED);
    review_soon(admission);
    return 0;
}

void admission_park(Admission *admission, Ticket *ticket) {
    if (ticket->state != TICKET_ADMITTED)
        return;
    set_state(admission, ticket, TICKET_PARKED);
    review_soon(admission);
}

bool admission_resume(Admission *admission, Ticket *ticket) {
    if (ticket->state == TICKET_PARKED) {
        bool admitted = may_start(admission, ticket);
        set_state(admission, ticket, admitted ? TICKET_ADMITTED : TICKET_RETURNING);
        review_soon(admission);
    }
    return ticket->state == TICKET_ADMITTED;
}

void admission_leave(Admission *admission, Ticket *ticket) {
    set_state(admission, ticket, TICKET_NONE);
    review_soon(admission);
}

int admission_promise(Admission *admission, Tenant *tenant, Promise *promise, Error *error) {
    if (!has_spare(admission, promise))
        return refuse_for_spare(error);
    for (size_t i = 0; i < ACCOUNTS; i++) {
        const Ledger *account = account_at(admission, tenant, i);
        if (!has_memory(account, promise))
            return fail_as(error, ERROR_OVERLOADED,
                           "%" PRIu64 " of the %" PRIu64 " MB that %s may promise are taken "
                           "(\"memory_mb\"), and this sandbox needs %" PRIu64,
                           account->used.memory_mb, account->limit.memory_mb, OWNERS[i],
                           promise->memory_mb);
    }
    if (!spares_reserve(admission, DEMAND(admission, tenant, memory_mb, needed_mb(promise))))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token holds %" PRIu64 " MB of the server's \"memory_mb\"" RESERVE_NOTE,
                       tenant->account.used.memory_mb);
    set_promise(admission, tenant, promise, true);
    review_soon(admission);
    return 0;
}

void admission_release(Admission *admission, Tenant *tenant, Promise *promise) {
    set_promise(admission, tenant, promise, false);
    review_soon(admission);
}

int admission_add_sandbox(Admission *admission, Tenant *tenant, const Promise *promise,
                          bool is_replacement, Error *error) {
    TRY(check_possible(admission, tenant, promise, error));
    for (size_t i = 0; i < ACCOUNTS; i++) {
        const Ledger *account = account_at(admission, tenant, i);
        if (account->used.sandboxes >= account->limit.sandboxes * (is_replacement ? 2 : 1))
            return fail_as(error, account->limit.sandboxes ? ERROR_OVERLOADED : ERROR_DENIED,
                           "%s may have no more than %" PRIu64
                           " long-lived sandboxes (\"sandboxes\")",
                           OWNERS[i], account->limit.sandboxes);
    }
    if (!is_replacement && !spares_reserve(admission, DEMAND(admission, tenant, sandboxes, 1)))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token has %" PRIu64 " of the server's \"sandboxes\"" RESERVE_NOTE,
                       tenant->account.used.sandboxes);
    tenant->account.used.sandboxes++;
    admission->account.used.sandboxes++;
    return 0;
}

void admission_remove_sandbox(Admission *admission, Tenant *tenant) {
    tenant->account.used.sandboxes--;
    admission->account.used.sandboxes--;
}

/* The listener keeps the server's own limit. */
int admission_add_connection(Admission *admission, Tenant *tenant, Error *error) {
    Demand demand = DEMAND(admission, tenant, connections, 1);
    if (demand.own >= demand.quota || !spares_reserve(admission, demand))
        return fail_as(error, ERROR_OVERLOADED,
                       "this token has requests under way on %" PRIu64 " \"connections\"%s",
                       demand.own,
                       demand.own >= demand.quota ? ", which is its limit" : RESERVE_NOTE);
    tenant->account.used.connections++;
    admission->account.used.connections++;
    return 0;
}

void admission_remove_connection(Admission *admission, Tenant *tenant) {
    tenant->account.used.connections--;
    admission->account.used.connections--;
}
