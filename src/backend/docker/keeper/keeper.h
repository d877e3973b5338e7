/* What the parts of hutch-container share. */
#pragma once

#include "backend/docker/request.h"
#include "confine/hide.h"

/* A mount of the user's files, and what its source was when we checked it. */
typedef struct CheckedMount {
    char *target;
    dev_t device;
    ino_t inode;
} CheckedMount;

typedef struct Keeper {
    ContainerRequest request;
    char *stage; /* a folder in the state folder, locked for as long as we live */
    int lock;
    uid_t uid; /* the code's, inside and as a rule outside */
    gid_t gid;
    char *image;
    bool as_engines_root; /* `uid` and `gid` are 0, which a rootless Docker maps to the caller */
    bool old_client;      /* it has refused the current spelling of a mount's options */
    Strv mounts;          /* the engine's arguments for them */
    CheckedMount *checked;
    size_t checked_count;
} Keeper;

static inline bool keeper_has_podman(const Keeper *keeper) {
    return !keeper->request.socket[0];
}

/* stage.c: the Layout, as folders on the host and mounts of them. */

/* In the stage: what the image is made from. */
#define STAGE_SKELETON "skeleton"

/* Also removes what keepers that were killed left behind. */
int stage_open(Keeper *keeper, Error *error);
/* Sets the ids, `image` and `mounts`. */
int stage_build(Keeper *keeper, Error *error);
void stage_remove(Keeper *keeper);

/* mounts.c: mounts of the host's files. */

/* How the arguments of those begin. client_run() adds the option that differs between clients. */
#define BIND_MOUNT "--mount=type=bind"

void mounts_add(Keeper *keeper, const char *source, const char *target, bool writable);
int mounts_add_device(Keeper *keeper, const LayoutMount *mount, Error *error);
/* Applies the rules for a mount that is not the system's. */
int mounts_add_users(Keeper *keeper, const LayoutMount *mount, const Hidden *hidden, Error *error);
/* Whether the container whose first process is `pid` has the mounts that were checked, and not
 * something swapped in since. */
int mounts_verify(const Keeper *keeper, pid_t pid, Error *error);

/* client.c: the engine's command-line client. */

/* `docker run`. Returns the client's process id. */
pid_t client_run(const Keeper *keeper, const int fds[static 3], Error *error);
/* Whether that is why a `docker run` that complained so has failed. */
bool client_is_old(const Buf *complaint);
int client_import_image(const Keeper *keeper, Error *error);
int client_inspect(const Keeper *keeper, KeeperReport *out, Error *error);
/* Removes the container of the sandbox `id` by force. Succeeds if there is none. */
int client_remove(const Keeper *keeper, const char *id, Error *error);
/* Turns what the client wrote to standard error into a failure. */
int client_failure(const Keeper *keeper, const Buf *complaint, Error *error);

/* rootless.c: a Docker that an ordinary user runs. */

bool docker_is_rootless(const Keeper *keeper);
/* For `as_engines_root`: whether the process `pid` really has the caller's uid on the host. */
int rootless_verify(const Keeper *keeper, pid_t pid, Error *error);
