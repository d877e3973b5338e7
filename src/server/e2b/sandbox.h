/* What this front end keeps about one sandbox. The E2bSandbox is the box's extension, and lasts
 * until the sandbox has gone. What must outlast a pause on the disk is in the box's notes:
 *
 *   version                          E2B_NOTES_FORMAT
 *   template                         its name
 *   user, workdir, start, ready      the template's settings, each a string or absent
 *   has_user                         whether the image has been given the account `user`
 *   access_token, traffic_token      for calls into it; for its ports and /contexts
 *   network, allow_internet_access   as they were asked for
 *   auto_pause, auto_pause_memory, auto_resume, retention_s, timeout_s
 *   paused_at, kept_memory           of its last pause
 */
#pragma once

#include "run/run.h"
#include "server/core/box.h"
#include "server/e2b/reply.h"

#define E2B_NOTES_FORMAT 1
/* The clients decide by this which of their features to use. */
#define ENVD_VERSION "0.6.4"

typedef struct Watcher Watcher;
typedef struct Startup Startup;

typedef struct E2bSandbox {
    Box *box;
    char *idempotency_key; /* or NULL */
    Charge charge;         /* for what a client has put in the notes */
    Startup *startup;      /* see server/e2b/startup.h; NULL once that is over */
    Error *start_failure;  /* or NULL */
    LIST_HEAD(, Watcher) watchers;
    size_t watcher_count;
} E2bSandbox;

/* For a box that has notes. */
E2bSandbox *e2b_sandbox_attach(Box *box);
/* After the notes have changed. */
void e2b_sandbox_recharge(E2bSandbox *e2b);
/* NULL unless the box is open and was made through E2B's API. */
E2bSandbox *e2b_sandbox_of(const Box *box);
/* As box_find(). */
int e2b_sandbox_find(Service *service, const Tenant *tenant, const char *id, E2bSandbox **out,
                     Error *error);
/* The same for one that is saved. If `*tenant` is NULL it finds anybody's, and sets that. */
int e2b_saved_find(const Service *service, Tenant **tenant, const char *id, Snapshot **out,
                   Error *error);
/* The one that an authenticated call to E2B_SANDBOX_API is for; or NULL once it has been refused,
 * because the sandbox ended or paused while the body was on its way. */
E2bSandbox *e2b_sandbox_for(Call *call);
bool e2b_is_paused(const E2bSandbox *e2b);
/* Whether the call's header `field` is the token that `notes` have under `key`. */
bool e2b_holds_token(const Call *call, const char *field, const json_t *notes, const char *key);
/* Copies a template's settings and `has_user`, as snapshots and builds keep them too. */
void e2b_copy_settings(json_t *to, const json_t *from);

/* A path as the clients mean it: "", "~" and what is relative start from `home`. */
char *e2b_path_from(const char *home, const char *given);
/* The policy that one command or piece of code asks for. `env` and `cwd` may be NULL. */
json_t *e2b_run_policy(const char *sandbox_id, json_t *env, const char *cwd);
/* Puts E2B's bounds on time and output in the request's policy. `timeout_s` may be 0. */
void e2b_set_bounds(const Service *service, double timeout_s, RunRequest *request);

/* For the end of a sandbox. */
void watchers_free(E2bSandbox *e2b);
