/* Long-lived sandboxes: who owns each, and when it ends. Every front end shares this registry. */
#pragma once

#include "sandbox/usage_history.h"
#include "server/core/service.h"

#define EXPIRY_SENTENCE                                                                            \
    "the sandbox expired %g s after its last call, which ended its background processes; give it " \
    "a longer ttl_s, or follow their output"

typedef struct BoxSpec {
    Policy *policy;
    Strv packages;        /* borrowed */
    double ttl_s;         /* 0 for no end */
    bool fixed_end;       /* the TTL counts from when it was set, and not from the last call */
    json_t *metadata;     /* the client's labels, or NULL */
    bool network_changes; /* as in Plan */
    bool is_replacement;  /* it takes over the place in the quota of a box that is about to end */
    json_t *asked;        /* the policy as the client gave it, or NULL */
    Snapshot *from;       /* or NULL */
    const char *id;       /* of one that it goes on from, or NULL */
    bool persists;        /* it is saved when the server stops */
    bool pauses_on_expiry;
    json_t *notes;                                        /* as in Box, or NULL */
    void (*extend)(Box *box, const struct BoxSpec *spec); /* gives it its extension; or NULL */
} BoxSpec;

struct Box {
    Service *service;
    Tenant *tenant;
    Session *session;
    Sandbox *sandbox;                   /* the session's; watch it to hear `ready` and `gone` */
    json_t *metadata;                   /* an object; see box_set_metadata() */
    json_t *shown_policy;               /* made once, since a list has every box's */
    Charge charge;                      /* for those two */
    TAILQ_HEAD(, BoxProcess) processes; /* see server/core/box_process.h */
    Strv packages;                      /* those that it was made with */
    /* Seconds since 1970. A resume or a restore starts it anew. `expires` is 0 while no end is set.
     */
    double created, started, expires;
    double ttl_s;
    bool fixed_end;
    const char *end_reason; /* NULL while it lives */
    json_t *asked;          /* an object: as in BoxSpec, with its rules as they are now */
    bool persists, pauses_on_expiry;
    bool is_in_transition; /* being reset, or see server/core/work/transition.h */
    Snapshot *disk;        /* see server/core/saved.h; or NULL */
    char *disk_path;
    /* A front end's own state, freed when the sandbox has gone. */
    void *extension;
    void (*extension_free)(void *extension);
    /* The part of that state which is saved with the box, or NULL. Only the front end that wrote
     * it can resume such a box. */
    json_t *notes;
    /* May be NULL. Hears that the TTL has passed, and returns whether it has dealt with that. */
    bool (*expire)(Box *box);
    double delete_at; /* once it is saved, it is kept until then; 0 for no end */

    TAILQ_HEAD(, Background) background; /* see server/core/work/background.h */
    unsigned background_started;
    char port_secret[33]; /* see server/core/work/exposure.h */

    UsageHistory *usage; /* NULL once the sandbox has gone */
    unsigned holds;
    unsigned passive_holds; /* those of `holds` that leave the TTL's clock running */
    bool gone, is_in_use;
    Promise promise;
    SandboxWatcher watcher;
    AuditWaiter record; /* the sandbox does not start until it is in the audit log */
    struct event *timer;
    TAILQ_ENTRY(Box) link; /* in service->boxes, oldest first, until it has gone */
};

/* Gives a held box that is not ready yet. */
int box_create(Service *service, Tenant *tenant, const BoxSpec *spec, Box **out, Error *error);
/* ERROR_DENIED unless the tenant may keep one more sandbox that is saved, or is to be. */
int box_check_room_to_save(Service *service, const Tenant *tenant, Error *error);
/* Whether it is ready and has not been ended. Only such a box is shown to clients. */
bool box_is_open(const Box *box);
/* ERROR_SANDBOX_GONE also for another tenant's. A NULL tenant matches any, for those who check a
 * token of the box's own. The box is not held. */
int box_find(Service *service, const Tenant *tenant, const char *id, Box **out, Error *error);
/* Turns what a watcher's `gone` says of a box that was never ready into a refusal. */
int box_start_failure(const Error *why, Error *error);

/* A hold keeps the struct, even once the sandbox has gone, and stops the TTL's clock unless the
 * end is fixed. box_release() accepts NULL. */
Box *box_hold(Box *box);
void box_release(Box *box);
/* Adds to `passive_holds`, or takes from it. */
void box_count_passive(Box *box, int change);
/* Restarts the TTL, as a call does. */
void box_touch(Box *box);
/* Must succeed before anything is put or started in the box, other than by tenant_run_start(). */
int box_promise_memory(Box *box, Error *error);
/* Keeps a reference, if the tenant's budget has room. */
int box_set_metadata(Box *box, json_t *metadata, Error *error);
/* Replaces its network.allow with the list `allow`, if the server's ceiling lets a request. */
int box_set_rules(Box *box, json_t *allow, Error *error);
/* Counts from now. */
void box_set_ttl(Box *box, double ttl_s);
/* `reason` is a literal for the audit log, such as "deleted". Watchers hear `gone` later. */
void box_end(Box *box, const char *reason);

json_t *box_to_json(const Box *box);
/* What a snapshot's record has of it. `in_place` adds what makes it the saved box itself. */
json_t *box_to_record(const Box *box, bool in_place);
/* For another like it. Its members are borrowed. */
BoxSpec box_spec_of(const Box *box);
