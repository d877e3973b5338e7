/* What a sandbox may do. Flags, files and requests all fill this struct through one table of
 * fields. Once shared it is never changed: to vary one, copy it. */
#pragma once

#include "base/json.h"
#include "policy/net/network.h"

typedef struct Mount {
    char *source;    /* absolute */
    char *target;    /* absolute and normalised */
    bool writable;   /* the host's files change */
    bool is_project; /* the code changes a private copy instead. It is the policy's `project` */
} Mount;

typedef enum Choice { CHOICE_UNSET, CHOICE_OFF, CHOICE_ON } Choice;

typedef enum Level { LEVEL_NONE, LEVEL_LOW, LEVEL_MEDIUM, LEVEL_HIGH, LEVEL_CRITICAL } Level;

/* NULL for LEVEL_NONE. */
const char *level_name(Level level);
int image_check_name(const char *name, Error *error);
#define DEFAULT_IMAGE "base" /* of a writable root */
/* The start of the name of an image that a server has built, which nobody else can guess. With "*"
 * after it, it stands for all of those in a list of offered images. */
#define BUILT_IMAGE_PREFIX "built/"
bool image_is_offered(const Strv *offered, const char *name);

typedef struct Preset Preset;

/* What `@NAME` in network.allow stands for. See policy/groups.h. */
typedef struct Groups {
    Strv members; /* NAME=HOST, from network.groups */
    Strv apt_hosts;
    char *apt_image; /* whose sources those are: "" for the host's, or NULL if there are none */
} Groups;

typedef struct Policy {
    unsigned references;
    uint64_t given;       /* a bit for each field that a file, flag or request has set */
    const Preset *preset; /* or NULL */
    double timeout_s;     /* 0 for none */
    bool timeout_set;     /* by a file, flag or request, not by default */
    bool fair_timeout;    /* time spent waiting for a CPU does not count */
    double cpu_s;         /* 0 for no limit */
    uint64_t memory_mb;
    double cpus;
    uint64_t processes;
    uint64_t disk_mb;
    bool on_disk; /* `storage` */
    uint64_t open_files;
    uint64_t output_bytes;
    bool output_bytes_set;
    Strv env; /* NAME=VALUE */
    Mount *mounts;
    size_t mount_count;
    char *project;           /* without links, or NULL. Once finished, it is among the mounts too */
    Strv publish;            /* see policy/fields/publish.h */
    Strv hide;               /* globs */
    bool callers_toolchains; /* shows those on the PATH that hutch was started with */
    char *cwd;
    bool cwd_is_relative; /* until finished: it was given so, and belongs in the project */
    Choice workspace_exec;
    bool debug;
    bool warm; /* `preload` is a list, if an empty one */
    Strv preload;
    bool own_hash_seed;
    bool restrict_commands;
    Strv commands; /* with presets expanded */
    Strv deny_patterns;
    char *seccomp;      /* the profile's path, or NULL */
    Buf seccomp_filter; /* its BPF, compiled when the policy is loaded */
    char *backend;      /* NULL if not chosen */
    Level level;
    char *image; /* NULL for the host's /usr */
    bool writable_root;
    char *user;                                 /* USER or USER:GROUP; NULL for the image's */
    char *container_engine, *container_runtime; /* NULL if not chosen */
    Choice allow_emulation;
    char *vm_monitor; /* NULL if not chosen */
    Strv devices;
    Network network;
    Groups groups;
    char *pypi_index, *npm_index; /* NULL for the public one */
    Strv index_allow;
    uint64_t package_cache_mb;
} Policy;

/* What a server lets its requests have. See narrow.h. */
typedef struct Ceiling {
    Policy *policy; /* what every request gets */
    Policy *max;    /* the most that one may ask for */
    /* The choices that `max` opens. "*" stands for any. */
    Strv backends, images, packages;
    Strv projects; /* folders, without links, within which a request may name its project */
} Ceiling;

/* Whether a file, flag or request set `key`, and not a default or a preset. */
bool policy_gives(const Policy *policy, const char *key);

/* The defaults. */
Policy *policy_new(void);
Policy *policy_copy(const Policy *policy);
Policy *policy_ref(Policy *policy);
void policy_unref(Policy *policy);
DEFINE_CLEANUP(Policy, policy_unref)

/* Overrides `policy` with the keys of `object`. Paths are relative to `dir`, or to the current
 * folder if that is NULL. `env` and `deny_patterns` add to what is there. */
int policy_apply_json(Policy *policy, const json_t *object, const char *dir, Error *error);
int policy_apply_file(Policy *policy, const char *path, Error *error);
/* Settles what depends on several fields. command_line_parse() and narrow.h call it themselves. */
int policy_finish(Policy *policy, Error *error);

typedef enum PolicyView {
    POLICY_FULL,     /* loads again as the same policy */
    POLICY_REDACTED, /* for the audit log: no environment values */
} PolicyView;

json_t *policy_to_json(const Policy *policy, PolicyView view);
/* A JSON Schema for policy files; with `for_request`, of only the keys that a request may hold. */
json_t *policy_schema(bool for_request);
