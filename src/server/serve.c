/* `hutch serve`: start, serve until a signal, drain, stop. */
#include <stdio.h>

#include "base/child.h"
#include "base/loop/timer.h"
#include "pool/pool.h"
#include "server/apis.h"
#include "server/core/log.h"
#include "server/core/tenant_run.h"
#include "server/core/work/pressure.h"
#include "server/core/work/transition.h"
#include "server/http/listener.h"
#include "server/serve.h"

/* For cancelled runs to be answered, and then for those answers to be taken. */
#define FAREWELL_S 2
#define INTERRUPT_S 3

static bool has_probed(const Service *service) {
    return !service->health.probe || service->stop_requests > 0;
}

static bool is_asked_to_stop(const Service *service) {
    return service->stop_requests > 0;
}

static bool has_no_calls(const Service *service) {
    return service->call_count == 0;
}

static bool is_drained(const Service *service) {
    const Box *box;
    bool keeps_sandboxes = false;
    TAILQ_FOREACH (box, &service->boxes, link)
        keeps_sandboxes |= service->config->drain_sandboxes && !box->persists;
    return service->stop_requests > 1 || (has_no_calls(service) && !keeps_sandboxes);
}

static bool has_no_connections(const Service *service) {
    return service->connection_count == 0;
}

static bool has_no_transitions(const Service *service) {
    return service->transition_count == 0;
}

static bool is_at_rest(const Service *service) {
    return LIST_EMPTY(&service->runs);
}

/* A cell that is interrupted first keeps its interpreter's variables. */
static void save_persistent_boxes(Service *service) {
    Box *box;
    bool any = false;
    TAILQ_FOREACH (box, &service->boxes, link)
        any |= box->persists;
    if (!any)
        return;
    tenant_run_cancel_all(service);
    service_run_until(service, is_at_rest, INTERRUPT_S);
    /* One that is being forked or restored waits for the second round, and delays no other. */
    for (int round = 0; round < 2; round++) {
        TAILQ_FOREACH (box, &service->boxes, link)
            if (box->persists && box_is_open(box) && !box->is_in_transition)
                transition_put_away(box);
        service_run_until(service, has_no_transitions, -1);
    }
}

static int set_up_access(Config *config, const Address *address, Error *error) {
    if (config->no_auth && config->tenants.count > 0)
        return fail(error, EINVAL, "--no-auth cannot be used with a config that has \"tokens\"");
    if (config->no_auth && !address_is_local(address))
        return fail(error, EINVAL,
                    "--no-auth is only for loopback or a Unix socket: on %s it would let anyone "
                    "on the network run code",
                    config->listen);
    if (config->no_auth)
        tenants_add(&config->tenants, "anonymous", NULL);
    if (config->tenants.count > 0)
        return 0;
    cleanup_free char *token = NULL, *path = NULL;
    TRY(default_token(true, &token, &path, error));
    tenants_add(&config->tenants, "default", token);
    if (path)
        log_message("token", "the token is in %s", path);
    return 0;
}

static void on_pool_notice(const char *text) {
    log_message("pool", "%s", text);
}

static void on_input(evutil_socket_t fd, short what, void *arg) {
    char dropped[256];
    ssize_t got = read(fd, dropped, sizeof dropped);
    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
        ((Service *)arg)->stop_requests = 2;
}

static int serve(Service *service, Listener *listener, const Address *address, bool follows_stdin,
                 Error *error) {
    const Config *config = service->config;
    TRY(pools_start(service->engine, config->pools, config->demand_pools, config->ceiling->policy,
                    config->dir, on_pool_notice, error));
    struct event *input =
        xevent_new(service->base, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, service);
    if (follows_stdin && event_add(input, NULL) < 0) {
        event_free(input);
        return fail(error, EINVAL, "--exit-with-stdin needs a pipe, socket or terminal there");
    }
    service->put_away = transition_put_away;
    Pressure *pressure = pressure_start(service);
    transition_recover_all(service);
    health_refresh(&service->health);
    service_run_until(service, has_probed, -1);
    listener_start(listener);
    cleanup_free char *url = address_url(address);
    printf("listening on %s\n", url);
    fflush(stdout);
    service_run_until(service, is_asked_to_stop, -1);
    event_free(input);

    service->draining = true;
    pools_stop(service->engine);
    if (!is_drained(service))
        log_message("draining", "waiting up to %g s for work in progress", config->drain_s);
    service_run_until(service, is_drained, config->drain_s);
    save_persistent_boxes(service);
    service_stop(service);
    service_run_until(service, has_no_calls, FAREWELL_S);
    listener_finish(listener);
    service_run_until(service, has_no_connections, FAREWELL_S);
    pressure_stop(pressure);
    return 0;
}

int serve_main(int argc, char **argv, Error *error) {
    cleanup(config_clear) Config config = {0};
    bool follows_stdin = false;
    const Flag flags[] = {
        {"listen", 0, "ADDRESS", "HOST:PORT or unix:PATH; " DEFAULT_ADDRESS " by default",
         .string = &config.listen},
        CONFIG_FLAG,
        INTERPRETER_FLAG(config),
        {"no-auth", 0, NULL, "ask for no token; only on loopback or a Unix socket",
         .on = &config.no_auth},
        {"node", 0, "NAME", "begin every id with NAME and a dash, for a load balancer",
         .string = &config.node},
        {"exit-with-stdin", 0, NULL, "stop when standard input closes", .on = &follows_stdin},
        {0},
    };
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch serve [POLICY] [--listen HOST:PORT|unix:PATH] [--config FILE] [--no-auth]",
        .summary = "Serves sandboxes over HTTP. POLICY is what every request gets.",
        .flags = flags,
    };
    int loaded = config_load(&config, &line, argc, argv, error);
    if (loaded != 0)
        return MIN(loaded, 0);
    Address address;
    TRY(address_resolve(config.listen, 0, &address, error));
    TRY(set_up_access(&config, &address, error));
    spawn_reserve_descriptors();
    cleanup(service_free_p) Service *service = NULL;
    TRY(service_new(&config, &service, error));
    Listener *listener;
    TRY(listener_open(service, &SERVER_APIS, &address, &listener, error));
    int result = serve(service, listener, &address, follows_stdin, error);
    listener_free(listener);
    return result;
}
