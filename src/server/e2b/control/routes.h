/* The control routes for sandboxes, by file, and what they share. */
#pragma once

#include "server/e2b/routes.h"

/* create.c, sandboxes.c, list.c and metrics.c */
E2bRoute e2b_create, e2b_info, e2b_set_timeout, e2b_set_network, e2b_kill, e2b_list, e2b_metrics;
/* pause.c */
E2bRoute e2b_pause, e2b_connect, e2b_set_retention;
/* snapshots.c */
E2bRoute e2b_take_snapshot, e2b_fork, e2b_snapshots, e2b_delete_template;

/* The sandbox that a call's path names. Exactly one member is set. */
typedef struct Named {
    E2bSandbox *e2b;
    Snapshot *saved;
} Named;

/* Returns false once the call has been refused. Or, if the sandbox is between two states, once it
 * has been put off: its route is then called again. */
bool e2b_find_named(Call *call, Named *out);
void named_clear(Named *named);
#define cleanup_named cleanup(named_clear)
/* The same for a route that needs one in memory; NULL in place of false. */
E2bSandbox *e2b_named_in_memory(Call *call);

/* The body's `timeout`, or the default. */
int e2b_read_timeout(const Call *call, double *seconds, Error *error);
/* Puts the body's `pausedRetentionSeconds` in `notes`. */
int e2b_read_retention(const json_t *body, json_t *notes, Error *error);
/* By a snapshot's id as the clients have it. */
int e2b_open_snapshot(const Tenant *tenant, const char *id, Snapshot **out, Error *error);

/* As the clients' list() shows it: one in memory, or from the record of one that is saved. */
json_t *e2b_sandbox_to_json(const E2bSandbox *e2b);
json_t *e2b_saved_to_json(const json_t *record);
/* What create() and connect() answer, which holds the tokens. */
json_t *e2b_keys_to_json(const Call *call, const E2bSandbox *e2b);
