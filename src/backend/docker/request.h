/* What the docker backend asks of hutch-container, the keeper of one container.
 *
 * The keeper's descriptors are the channel (0 and 1), KEEPER_CONTROL and KEEPER_REQUEST. On the
 * control socket it sends KeeperReports. One byte in answer to the report of a start lets the
 * channel open; the socket's end, by hutch's choice or by its death, ends the container. */
#pragma once

#include "limits/limiter.h"
#include "wire/layout.h"

#define KEEPER_CONTROL 3
#define KEEPER_REQUEST 4
#define CONTAINER_ID_SIZE 65

typedef struct ContainerRequest {
    char *id;
    char *program;   /* docker or podman */
    char *socket;    /* Docker's; empty for Podman */
    char *runtime;   /* empty for the engine's default */
    char *init;      /* hutch-init's path in the layout */
    bool own_kernel; /* so its mounts cannot be seen from the host */
    bool is_kata;
    Limits limits;
    uint64_t open_files;
    Layout layout;
} ContainerRequest;

void put_container_request(Buf *buf, const ContainerRequest *request);
void get_container_request(Reader *reader, ContainerRequest *request);
/* For what get_container_request() filled. */
void container_request_clear(ContainerRequest *request);

typedef struct KeeperReport {
    enum { KEEPER_FAILED, KEEPER_STARTED, KEEPER_SAW_KILL } kind;
    pid_t pid; /* of the container's first process, as the engine gives it */
    char container[CONTAINER_ID_SIZE];
    Error error;
} KeeperReport;
