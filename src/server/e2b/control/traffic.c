/* Requests to the ports of E2B's sandboxes. No call opens such a port: the first request that may
 * reach it does. It needs the sandbox's traffic token or its owner's, unless the sandbox is public,
 * which takes the operator's consent. */
#include "base/alloc.h"
#include "server/core/work/exposure.h"
#include "server/e2b/access.h"
#include "server/e2b/control/api.h"
#include "server/e2b/lifecycle.h"
#include "server/ports/api.h"
#include "server/ports/forward.h"

#define PORT_PLACEHOLDER "${PORT}"

typedef struct Target {
    uint16_t port;
    char id[ID_SIZE];
    E2bSandbox *e2b; /* or NULL */
    Snapshot *saved; /* or NULL */
    Tenant *owner;
    const json_t *notes; /* NULL if there is no such sandbox */
} Target;

static void target_clear(Target *target) {
    snapshot_unref(target->saved);
}

/* Returns whether the Host has the form of a port's. */
static bool find_target(const Call *call, Target *target) {
    Service *service = call->service;
    Error error;
    if (!exposure_parse_host(service->config, http_get(&call->head, "Host"), &target->port,
                             target->id))
        return false;
    if (e2b_sandbox_find(service, NULL, target->id, &target->e2b, &error) == 0) {
        target->owner = target->e2b->box->tenant;
        target->notes = target->e2b->box->notes;
    } else if (box_find(service, NULL, target->id, &(Box *){NULL}, &error) < 0 &&
               e2b_saved_find(service, &target->owner, target->id, &target->saved, &error) == 0) {
        target->notes = json_object_get(target->saved->record, "notes");
    }
    return true;
}

static const json_t *option_of(const Target *target, const char *key) {
    return json_object_get(json_object_get(target->notes, "network"), key);
}

static bool lets_in(const Call *call, const Target *target) {
    return e2b_holds_token(call, TRAFFIC_TOKEN_FIELD, target->notes, "traffic_token") ||
           (call->service->config->public_ports &&
            !json_is_false(option_of(target, "allowPublicTraffic")));
}

static bool has_just_ended(const Service *service, const char *id) {
    for (size_t i = 0; i < MIN(service->ended_count, COUNT(service->ended)); i++)
        if (streq(service->ended[i], id))
            return true;
    return false;
}

/* Once /v1 has opened a port of the sandbox, PORTS_API judges what we would not let in. */
static bool claims(const Call *call) {
    cleanup(target_clear) Target target = {0};
    if (!find_target(call, &target))
        return false;
    if (!target.notes)
        return has_just_ended(call->service, target.id);
    return !target.e2b || !target.e2b->box->port_secret[0] || lets_in(call, &target);
}

static int admit(Call *call, const Target *target, Error *error) {
    bool may_enter = lets_in(call, target);
    http_remove(&call->head, TRAFFIC_TOKEN_FIELD);
    http_remove(&call->head, ACCESS_TOKEN_FIELD);
    if (target->e2b)
        may_enter |= ports_take_credentials(call, target->e2b->box, &(bool){false});
    if (!may_enter)
        return fail(error, EACCES, "send the sandbox's traffic token in " TRAFFIC_TOKEN_FIELD "%s",
                    json_is_false(option_of(target, "allowPublicTraffic"))
                        ? ""
                        : "; the config's ports.public would let anybody in");
    /* Every port is reached by the sandbox's loopback, whatever address its program listens on. */
    if (json_is_false(option_of(target, "exposeLocalhostPorts")))
        return e2b_not_offered("the ports of a sandbox whose exposeLocalhostPorts is false", NULL,
                               error);
    call->tenant = target->owner;
    return target->e2b ? e2b_wake(target->e2b, error)
                       : e2b_wake_saved(call->service, target->owner, target->saved, error);
}

static bool authenticate(Call *call) {
    cleanup(target_clear) Target target = {0};
    Error error;
    find_target(call, &target);
    call_set_id(call, target.id);
    if (!target.notes)
        call_refuse(call, 502, "", "The sandbox was not found"); /* in E2B's own words */
    else if (admit(call, &target, &error) < 0)
        e2b_fail(call, &error);
    else
        return true;
    return false;
}

static void mask_host(Call *call, const char *mask, uint16_t port) {
    cleanup_free char *given = xstrdup(http_get(&call->head, "Host"));
    cleanup_buf Buf host = {0};
    for (const char *at; (at = strstr(mask, PORT_PLACEHOLDER));
         mask = at + strlen(PORT_PLACEHOLDER))
        buf_printf(&host, "%.*s%u", (int)(at - mask), mask, port);
    buf_add_text(&host, mask);
    http_set(&call->head, "X-Forwarded-Host", given);
    http_set(&call->head, "Host", buf_data(&host));
}

static void route_forward(Call *call) {
    cleanup(target_clear) Target target = {0};
    Port *port;
    Error error;
    find_target(call, &target);
    Box *box = target.e2b->box;
    const char *mask = json_string_value(option_of(&target, "maskRequestHost"));
    if (ports_open(&box->session->ports, target.port, NULL, &port, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    if (mask && *mask)
        mask_host(call, mask, target.port);
    forward_request(call, box, port);
}

static json_t *error_body(const Call *call, int status, const char *code, const char *detail) {
    return json_pack("{si so so}", "code", status, "sandboxId", json_from_text(call->id), "message",
                     json_from_text(detail));
}

static const Route ROUTES[] = {{"*", "{target*}", BODY_STREAM, route_forward}, {0}};

const Api E2B_PORTS_API = {
    ROUTES, claims, authenticate, error_body, .serves_one_sandbox = true, .forwards = true};
