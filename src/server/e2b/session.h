/* What this front end keeps about one sandbox. It is the box's extension, so it lasts until the
 * sandbox has gone. */
#pragma once

#include "run/run.h"
#include "server/core/box.h"
#include "server/e2b/reply.h"

#define SESSION_TOKEN_SIZE 65

typedef struct Process Process;
typedef struct Watcher Watcher;

typedef struct Session {
    Box *box;
    const char *template; /* a literal */
    char access_token[SESSION_TOKEN_SIZE];
    char traffic_token[SESSION_TOKEN_SIZE]; /* the only one that clients send to /contexts */
    char *idempotency_key;                  /* or NULL */
    json_t *network, *internet;             /* as they were asked for; either may be NULL */
    TAILQ_HEAD(, Process) processes;
    LIST_HEAD(, Watcher) watchers;
    size_t process_count, watcher_count;
} Session;

Session *session_attach(Box *box, const char *template);
/* NULL unless the box is open and was made through E2B's API. */
Session *session_of(const Box *box);
/* As box_find(). */
int session_find(Service *service, const Tenant *tenant, const char *id, Session **out,
                 Error *error);
/* The one that an authenticated call to E2B_SANDBOX_API is for; or NULL once it has been refused,
 * because the sandbox ended while the body was on its way. */
Session *session_for(Call *call);
/* As the clients' getInfo() and list() show it. */
json_t *session_to_json(const Session *session);
/* What create() and connect() answer, which holds the tokens. */
json_t *session_keys_to_json(const Session *session);

/* A path as the clients mean it: "", "~" and what is relative start from the home folder. */
char *session_path(const char *given);
/* Sets the policy of one command or piece of code. `env` and `cwd` may be NULL, and `timeout_s` 0.
 */
int session_prepare_run(const Session *session, json_t *env, const char *cwd, double timeout_s,
                        RunRequest *request, Error *error);

/* For the end of a session. */
void processes_free(Session *session);
void watchers_free(Session *session);
