/* A server's settings, from its config file and its flags. docs/server.md describes each. */
#pragma once

#include "policy/flags.h"
#include "policy/narrow.h"
#include "server/core/tenant.h"

typedef struct Config {
    json_t *file; /* or NULL; strings and objects here point into it, or into argv */
    char *dir;    /* what the file's paths are relative to */
    Ceiling *ceiling;
    const char *listen;
    const char *node; /* or NULL */
    bool no_auth;
    Tenants tenants; /* empty unless the file has `tokens` */
    Strv hosts, origins;
    Strv interpreters;
    Share limits;
    bool admits_by_use;      /* of memory, and not by what is promised */
    SnapshotQuota snapshots; /* for each tenant */
    uint64_t body_mb;
    double queue_timeout_s, client_timeout_s, ttl_s, max_ttl_s, drain_s;
    bool drain_sandboxes;
    json_t *audit, *pools; /* or NULL */
    uint64_t demand_pools;
    Policy *build_policy; /* of a build's steps; NULL unless builds are offered */
    double build_timeout_s;
    double pause_in_memory_s;
    const char *port_domain; /* or NULL */
    bool public_ports, port_tls;
} Config;

/* Reads the file that --config names, then lets the flags of `line` and the POLICY flags override
 * it. `line->flags` must hold CONFIG_FLAG, and may point into `config`. Returns 1 after --help. */
int config_load(Config *config, CommandLine *line, int argc, char **argv, Error *error);
void config_clear(Config *config);

#define CONFIG_FLAG                                                                                \
    {                                                                                              \
        "config", 0, "FILE", "settings, as JSON", .string = &(const char *) {                      \
            NULL                                                                                   \
        }                                                                                          \
    }

#define INTERPRETER_FLAG(config)                                                                   \
    {"interpreter", 0, "PATH", "use this one, from a venv, pyenv, conda or nvm; one a language",   \
     .list = &(config).interpreters}
