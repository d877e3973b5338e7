/* Requests to the server that HUTCH_URL names, one at a time, for a command line. */
#pragma once

#include "base/json.h"
#include "http/conn.h"
#include "policy/flags.h"
#include "server/core/address.h"

typedef struct Remote {
    Address address;
    char *host, *prefix; /* for the Host header, and before every path */
    char *token;         /* or NULL */
} Remote;

int remote_open(Remote *remote, Error *error);
void remote_clear(Remote *remote);

typedef int RemoteData(void *arg, const void *data, size_t size, Error *error);

typedef struct RemoteCall {
    const char *method, *path;
    const json_t *json; /* the body, or NULL */
    const int *upload;  /* or a descriptor to read it from */
    const char *accept; /* or NULL */
    const Buf *bytes;   /* or a body that is not JSON */
    int *tunnel;        /* asks for an upgrade, and gets the socket; `data` takes what came early */
    RemoteData *data;   /* takes the pieces of a successful response that is not JSON */
    void *arg;
    uint32_t *mode; /* gets the permissions of a downloaded file before its first piece; or NULL */
} RemoteCall;

/* A refusal fails with the server's own sentence. `*reply`, unless `reply` is NULL, gets a JSON
 * response, and stays as it was for any other. */
int remote_call(const Remote *remote, const RemoteCall *call, json_t **reply, Error *error);
/* /v1/sandboxes/ID, then `rest`, then `file` encoded. */
char *remote_sandbox_path(const char *id, const char *rest, const char *file);
/* The route of a file, with `query`, which is empty or begins with "?". */
char *remote_file_path(const char *id, const char *file, const char *query);
/* /v1/sandboxes/ID/processes/PROCESS, then `rest`. */
char *remote_process_path(const char *id, const char *process, const char *rest);
/* One call, to the server that the environment names. A `reply` that is asked for must come. */
int remote_ask(const RemoteCall *call, json_t **reply, Error *error);
/* Gives `body` a `policy` of only what the line set, so that the server's applies to the rest. */
int remote_add_policy(json_t *body, const CommandLine *line, Error *error);
/* On standard output, as one line of ASCII. */
void remote_print(const json_t *value);
