/* What this front end keeps about one sandbox. It is the box's extension, so it lasts until the
 * sandbox has gone. */
#pragma once

#include "run/run.h"
#include "server/core/box.h"
#include "server/e2b/reply.h"

#define E2B_TOKEN_SIZE 65

typedef struct Watcher Watcher;

typedef struct E2bSandbox {
    Box *box;
    const char *template; /* a literal */
    char access_token[E2B_TOKEN_SIZE];
    char traffic_token[E2B_TOKEN_SIZE]; /* the only one that clients send to /contexts */
    char *idempotency_key;              /* or NULL */
    json_t *network, *internet;         /* as they were asked for; either may be NULL */
    Charge charge;                      /* for `network` */
    LIST_HEAD(, Watcher) watchers;
    size_t watcher_count;
} E2bSandbox;

E2bSandbox *e2b_sandbox_attach(Box *box, const char *template);
/* NULL unless the box is open and was made through E2B's API. */
E2bSandbox *e2b_sandbox_of(const Box *box);
/* As box_find(). */
int e2b_sandbox_find(Service *service, const Tenant *tenant, const char *id, E2bSandbox **out,
                     Error *error);
/* The one that an authenticated call to E2B_SANDBOX_API is for; or NULL once it has been refused,
 * because the sandbox ended while the body was on its way. */
E2bSandbox *e2b_sandbox_for(Call *call);
/* As the clients' getInfo() and list() show it. */
json_t *e2b_sandbox_to_json(const E2bSandbox *e2b);
/* What create() and connect() answer, which holds the tokens. */
json_t *e2b_sandbox_keys_to_json(const E2bSandbox *e2b);

/* A path as the clients mean it: "", "~" and what is relative start from the home folder. */
char *e2b_sandbox_path(const char *given);
/* The policy that one command or piece of code asks for. `env` and `cwd` may be NULL. */
json_t *e2b_run_policy(const char *sandbox_id, json_t *env, const char *cwd);
/* Puts E2B's bounds on time and output in the request's policy. `timeout_s` may be 0. */
void e2b_set_bounds(const Service *service, double timeout_s, RunRequest *request);

/* For the end of a sandbox. */
void watchers_free(E2bSandbox *e2b);
