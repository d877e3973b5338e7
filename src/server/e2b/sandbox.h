/* What this front end keeps about one sandbox. It is the box's extension, so it lasts until the
 * sandbox has gone. */
#pragma once

#include "run/run.h"
#include "server/core/box.h"
#include "server/e2b/reply.h"

#define E2B_TOKEN_SIZE 65

typedef struct Process Process;
typedef struct Watcher Watcher;

typedef struct E2bSandbox {
    Box *box;
    const char *template; /* a literal */
    char access_token[E2B_TOKEN_SIZE];
    char traffic_token[E2B_TOKEN_SIZE]; /* the only one that clients send to /contexts */
    char *idempotency_key;              /* or NULL */
    json_t *network, *internet;         /* as they were asked for; either may be NULL */
    TAILQ_HEAD(, Process) processes;
    LIST_HEAD(, Watcher) watchers;
    size_t process_count, watcher_count;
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
/* Sets the policy of one command or piece of code. `env` and `cwd` may be NULL, and `timeout_s` 0.
 */
int e2b_sandbox_prepare_run(const E2bSandbox *e2b, json_t *env, const char *cwd, double timeout_s,
                            RunRequest *request, Error *error);

/* For the end of a sandbox. */
void processes_free(E2bSandbox *e2b);
void watchers_free(E2bSandbox *e2b);
