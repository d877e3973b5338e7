/* A backend puts hutch-init behind a wall and hands over one byte stream to it. It only starts,
 * kills and measures: everything else is frames on that stream, and the same for all. */
#pragma once

#include "limits/disk/disk.h"
#include "limits/limiter.h"
#include "policy/policy.h"
#include "wire/layout.h"
#include "wire/messages.h"

typedef struct Backend Backend;
typedef struct Template Template;

/* What answers the code's system calls. */
typedef enum Wall {
    WALL_SHARED,      /* the host's kernel, or an emulator that is no boundary */
    WALL_USER_KERNEL, /* a program made for it: gVisor, or a WebAssembly runtime */
    WALL_KVM,         /* a guest kernel on KVM */
} Wall;

/* A running hutch-init. It is the first member of each backend's own struct. */
typedef struct Guest {
    const Backend *backend;
    int channel; /* a connected stream socket, which the engine takes */
    /* Set by `start`: the host cannot count the code's processes, so hutch-init must. */
    bool counts_processes;
    /* Read once it is ready. The pointers may be NULL. */
    const LimiterInfo *limits; /* the backend's own way to limit, if not the Limiter's */
    bool disk_is_sampled;
    json_t *isolation; /* the backend's own; more members for a result's `isolation` */
} Guest;

/* Pointers hold only during `start`, except `base`, `limiter` and `arg`. */
typedef struct GuestSpec {
    struct event_base *base;
    Limiter *limiter;
    Disks *disks;
    const char *disk_folder; /* as in DiskSpec */
    const char *id;
    const Policy *policy;
    const Layout *layout;
    const int *pipes;         /* if it `takes_pipes`: see LAUNCH_PIPES_FD; or NULL */
    const Template *template; /* if it `takes_forks`: what the code is a fork of; or NULL */
    bool pooled;              /* made for a pool, so others like it will follow */
    /* Called once, from the loop, when nothing of the guest runs any more. `why` is the backend's
     * account of a start that failed, or NULL. EAGAIN, ENOMEM and the like are worth a retry. */
    void (*gone)(void *arg, const Error *why);
    void *arg;
} GuestSpec;

struct Backend {
    const char *name;
    unsigned start_timeout_s;

    /* What it can do. Others ask these, and policy/fields/isolation.h, rather than compare names.
     */
    bool own_cgroups;     /* it needs none of the Limiter's */
    bool own_cpus;        /* the guest's kernel has only the sandbox's CPUs */
    bool takes_pipes;     /* the code can be handed pipes that bypass the channel */
    bool takes_forks;     /* the code can be a fork of a template interpreter */
    bool takes_disk;      /* it can make a Layout with `disk_bytes` */
    bool takes_root;      /* it can make a Layout's `writable_root` */
    bool takes_layers;    /* it keeps changes in the host's folders: `changes`, and `disk_folder` */
    bool takes_devices;   /* it can make a MOUNT_DEVICE */
    bool takes_snapshot;  /* it can make a Layout's `snapshot` */
    bool takes_runtime;   /* the policy's container.runtime */
    bool dies_unattended; /* after `kill`, the kernel alone ends it: hutch need not stay */
    Wall best_wall;       /* if some policy would get a better one than `wall` gives for this one */

    /* These three may be NULL, and do not block. */
    /* Whether it is installed and can serve `policy`. The error names the fix. */
    int (*check)(const Policy *policy, Error *error);
    /* `start` fails rather than give less. NULL is WALL_SHARED. */
    Wall (*wall)(const Policy *policy);
    /* Rewrites each command before it is sent. */
    void (*adapt)(const Policy *policy, Command *command);

    /* Does not block. The guest is up when it answers on the channel. */
    int (*start)(const GuestSpec *spec, Guest **out, Error *error);
    /* `gone` follows. */
    void (*kill)(Guest *guest);
    /* Valid until `free`. */
    void (*usage)(Guest *guest, Usage *out);
    /* After `gone`. */
    void (*free)(Guest *guest);
};

/* For a backend that `takes_devices`: adds them to the guest's `isolation`. */
void guest_report_devices(Guest *guest, const Policy *policy);

extern const Backend NATIVE_BACKEND, WASM_BACKEND, GVISOR_BACKEND, DOCKER_BACKEND, MICROVM_BACKEND;
/* Lightest first; ends with NULL. */
extern const Backend *const BACKENDS[];
/* NULL for an unknown name, or for NULL. */
const Backend *backend_named(const char *name);

/* The backend that `policy` names; else, for a WebAssembly `module`, that one; else the lightest
 * that is ready and meets its level. A refusal for the level's sake is ERROR_DENIED. */
int backend_choose(const Policy *policy, const Limiter *limiter, bool module, const Backend **out,
                   Error *error);

/* A preset asks for disk storage only where the backend and the host can give it. backend_choose()
 * refuses a `storage` that is given and cannot be had. */
bool backend_uses_disk(const Policy *policy, const Backend *backend);

/* A preset asks for `debug` only where it can be had. backend_choose() refuses one that is given.
 */
Tracing backend_tracing(const Policy *policy, const Backend *backend);
