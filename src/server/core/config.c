#include "server/core/config.h"

#include <sys/sysinfo.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/policy.h"
#include "pool/pool.h"
#include "server/core/address.h"
#include "server/core/json_field.h"

#define CONFIG_FILE_MAX (4 * MIB)
#define YEAR_S (366 * 24 * 3600.0)

static void set_defaults(Config *config) {
    *config = (Config){
        .listen = DEFAULT_ADDRESS,
        .limits = {.runs = MAX(32, 4 * get_nprocs()),
                   .queued = 256,
                   .sandboxes = 1000,
                   .connections = 2048},
        .body_mb = 16,
        .queue_timeout_s = 30,
        .client_timeout_s = 30,
        .max_ttl_s = 24 * 3600,
        .drain_s = 30,
        .demand_pools = 4,
        .build_timeout_s = 3600,
        .pause_in_memory_s = 3600,
        .snapshots = {1000, 65536},
    };
}

/* The file comes before the flags that override it, so it is looked for ahead of them. */
static const char *find_config_flag(int argc, char **argv) {
    const char *path = NULL;
    for (int i = 1; i < argc && !streq(argv[i], "--"); i++) {
        if (streq(argv[i], "--config") && i + 1 < argc)
            path = argv[++i];
        else if (text_after(argv[i], "--config="))
            path = text_after(argv[i], "--config=");
    }
    return path;
}

static int read_bounds(Config *config, const json_t *file, Error *error) {
    TRY(share_read(file, &config->limits, error));
    TRY(snapshot_quota_read(file, &config->snapshots, error));
    TRY(json_field_count(file, "body_mb", 1, 256, &config->body_mb, error));
    TRY(json_field_number(file, "queue_timeout_s", 0.001, YEAR_S, &config->queue_timeout_s, error));
    TRY(json_field_number(file, "client_timeout_s", 0.1, 3600, &config->client_timeout_s, error));
    TRY(json_field_number(file, "max_ttl_s", 1, YEAR_S, &config->max_ttl_s, error));
    TRY(json_field_number(file, "ttl_s", 0.001, config->max_ttl_s, &config->ttl_s, error));
    TRY(json_field_number(file, "pause_in_memory_s", 0, YEAR_S, &config->pause_in_memory_s, error));
    TRY(json_field_number(file, "drain_s", 0, YEAR_S, &config->drain_s, error));
    return json_field_bool(file, "drain_sandboxes", &config->drain_sandboxes, error);
}

static int read_admit(Config *config, const json_t *file, Error *error) {
    const char *admit = "promise";
    TRY(json_field_string(file, "admit", &admit, error));
    config->admits_by_use = streq(admit, "use");
    if (!config->admits_by_use && !streq(admit, "promise"))
        return fail(error, EINVAL, "\"admit\" must be \"promise\" or \"use\"");
    return 0;
}

static int read_ports(Config *config, const json_t *file, Error *error) {
    json_t *ports = NULL;
    TRY(json_field_object(file, "ports", &ports, error));
    if (!ports)
        return 0;
    TRY(json_fields_check(ports, "ports", KEYS("domain", "https", "public"), error));
    TRY(json_field_string(ports, "domain", &config->port_domain, error));
    char host[HOST_SIZE];
    const char *domain = config->port_domain;
    if (domain && host_canonical(domain, strlen(domain), host, error) < 0)
        return fail_prefix(error, "ports.domain");
    TRY(json_field_bool(ports, "https", &config->port_tls, error));
    return json_field_bool(ports, "public", &config->public_ports, error);
}

static int read_settings(Config *config, Policy *policy, Error *error) {
    const json_t *file = config->file;
    json_t *tokens = NULL, *given_policy = NULL;
    TRY(json_fields_check(file, "the config",
                          KEYS("policy", "max", "tokens", "audit", "pools", "demand_pools",
                               "listen", "node", "hosts", "origins", SHARE_KEYS, "admit", "body_mb",
                               "queue_timeout_s", "client_timeout_s", "ttl_s", "max_ttl_s",
                               "drain_s", "drain_sandboxes", "builds", "ports", "pause_in_memory_s",
                               SNAPSHOT_QUOTA_KEYS),
                          error));
    TRY(read_bounds(config, file, error));
    TRY(read_admit(config, file, error));
    TRY(read_ports(config, file, error));
    TRY(json_field_string(file, "listen", &config->listen, error));
    TRY(json_field_string(file, "node", &config->node, error));
    TRY(json_field_strings(file, "hosts", &config->hosts, error));
    TRY(json_field_strings(file, "origins", &config->origins, error));
    TRY(json_field_object(file, "audit", &config->audit, error));
    TRY(json_field_list(file, "pools", SIZE_MAX, &config->pools, error));
    if (config->pools)
        config->demand_pools = 0;
    TRY(json_field_count(file, "demand_pools", 0, POOLS_MAX, &config->demand_pools, error));
    TRY(json_field_list(file, "tokens", 1000, &tokens, error));
    if (tokens)
        TRY(tenants_read(&config->tenants, tokens, config->dir, error));
    TRY(json_field_object(file, "policy", &given_policy, error));
    if (given_policy && policy_apply_json(policy, given_policy, config->dir, error) < 0)
        return fail_prefix(error, "policy");
    return 0;
}

static int read_config(Config *config, const char *path, Policy *policy, Error *error) {
    cleanup_free char *here = getcwd(NULL, 0);
    cleanup_free char *absolute = path_join(here ?: "/", path ?: "config.json");
    config->dir = path_dirname(absolute);
    if (!path)
        return 0;
    TRY(json_parse_file(path, CONFIG_FILE_MAX, &config->file, error));
    return read_settings(config, policy, error) < 0 ? fail_prefix(error, "%s", path) : 0;
}

static int read_builds(Config *config, Error *error) {
    json_t *builds = NULL, *policy = NULL;
    TRY(json_field_object(config->file, "builds", &builds, error));
    if (!builds)
        return 0;
    TRY(json_fields_check(builds, "builds", KEYS("policy", "timeout_s"), error));
    TRY(json_field_number(builds, "timeout_s", 0.001, YEAR_S, &config->build_timeout_s, error));
    TRY(json_field_object(builds, "policy", &policy, error));
    config->build_policy = policy_copy(config->ceiling->policy);
    if ((policy && policy_apply_json(config->build_policy, policy, config->dir, error) < 0) ||
        build_settle_policy(config->build_policy, error) < 0)
        return fail_prefix(error, "builds.policy");
    strv_add(&config->ceiling->images, BUILT_IMAGE_PREFIX "*");
    return 0;
}

int config_load(Config *config, CommandLine *line, int argc, char **argv, Error *error) {
    cleanup(policy_unref_p) Policy *policy = policy_new();
    set_defaults(config);
    TRY(read_config(config, find_config_flag(argc, argv), policy, error));
    line->policy = policy;
    int parsed = command_line_parse(line, argc, argv, error);
    line->policy = NULL;
    if (parsed != 0)
        return parsed;
    if (line->words.count + line->rest.count > 0)
        return fail(error, EINVAL, "unexpected argument \"%s\"; usage: %s",
                    (line->words.count ? line->words : line->rest).items[0], line->usage);
    TRY(ceiling_new(policy, json_field_get(config->file, "max"), config->dir, &config->ceiling,
                    error));
    if (config->ttl_s == 0)
        config->ttl_s = MIN(300, config->max_ttl_s);
    if (config->limits.memory_mb == 0)
        config->limits.memory_mb =
            config->admits_by_use ? UINT32_MAX : MAX(host_memory_mb(), policy->memory_mb);
    if (config->limits.memory_mb < policy->memory_mb)
        return fail(error, EINVAL, "\"memory_mb\" is less than the policy's, so nothing could run");
    return read_builds(config, error);
}

void config_clear(Config *config) {
    json_decref(config->file);
    free(config->dir);
    ceiling_free(config->ceiling);
    policy_unref(config->build_policy);
    tenants_clear(&config->tenants);
    strv_clear(&config->hosts);
    strv_clear(&config->origins);
    strv_clear(&config->interpreters);
}
