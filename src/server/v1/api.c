/* hutch's own API: its table of routes, its tokens, and the routes about the server itself. */
#include "server/v1/api.h"

#include "base/alloc.h"
#include "server/core/oversight/operator.h"
#include "server/core/oversight/overview.h"
#include "server/v1/routes.h"

static const unsigned char OPENAPI[] = {
#include "openapi.json.inc"
};

static void route_health(Call *call) {
    Service *service = call->service;
    health_refresh(&service->health);
    const char *status = service_status(service);
    bool ready = streq(status, "ok");
    call_reply_json(call, ready ? 200 : 503,
                    json_pack("{ss sb}", "status", status, "sandbox_ready", ready));
}

static void route_host(Call *call) {
    health_refresh(&call->service->health);
    call_reply_json(call, 200, overview_to_json(call->service, call->tenant));
}

/* The version and the policy's schema are filled in here, so that they cannot go stale. */
static void route_openapi(Call *call) {
    json_t *document;
    Error error;
    if (json_parse(OPENAPI, sizeof OPENAPI, &document, &error) < 0)
        abort();
    json_t *schemas = json_object_get(json_object_get(document, "components"), "schemas");
    json_object_set_new(schemas, "Policy", policy_schema(true));
    json_object_set_new(json_object_get(document, "info"), "version", json_string(HUTCH_VERSION));
    call_reply_json(call, 200, document);
}

static int read_scope(Call *call, Error *error) {
    bool all;
    TRY(call_query_flag(call, "all", &all, error));
    if (!all)
        return 0;
    TRY(operator_check(call->tenant, error));
    if (!call->route->overseen)
        return fail(error, EINVAL,
                    "this route reaches only a token's own, so it takes no all=true");
    if (!streq(call->route->method, "GET")) {
        cleanup_free char *request = xasprintf("%s %s", call->route->method, call->route->pattern);
        TRY(operator_audit(call->service, call->tenant, request, call->params[0], error));
    }
    call->sees_all = true;
    return 0;
}

static bool authenticate(Call *call) {
    Error error;
    if (!call_authenticate_bearer(call))
        return false;
    if (read_scope(call, &error) == 0)
        return true;
    call_fail(call, &error);
    return false;
}

json_t *v1_error_body(const Call *call, int status, const char *code, const char *detail) {
    return json_pack("{ss so}", "code", code, "detail", json_from_text(detail));
}

static const Route ROUTES[] = {
    {"POST", "/v1/run", BODY_JSON, route_run},
    {"POST", "/v1/sandboxes", BODY_JSON, route_create_sandbox},
    {"GET", "/v1/sandboxes", BODY_NONE, route_list_sandboxes, .overseen = true},
    {"GET", "/v1/sandboxes/{id}", BODY_NONE, route_get_sandbox, .overseen = true},
    {"PATCH", "/v1/sandboxes/{id}", BODY_JSON, route_update_sandbox},
    {"DELETE", "/v1/sandboxes/{id}", BODY_NONE, route_delete_sandbox, .overseen = true},
    {"POST", "/v1/sandboxes/{id}/reset", BODY_NONE, route_reset_sandbox},
    {"GET", "/v1/sandboxes/{id}/usage", BODY_NONE, route_get_usage, .overseen = true},
    {"POST", "/v1/sandboxes/{id}/run", BODY_JSON, route_run_in_sandbox},
    {"GET", "/v1/sandboxes/{id}/files", BODY_NONE, route_get_file},
    {"GET", "/v1/sandboxes/{id}/files/{path*}", BODY_NONE, route_get_file},
    {"PUT", "/v1/sandboxes/{id}/files/{path*}", BODY_STREAM, route_put_file},
    {"DELETE", "/v1/sandboxes/{id}/files/{path*}", BODY_NONE, route_delete_file},
    {"PUT", "/v1/sandboxes/{id}/files", BODY_STREAM, route_put_file},
    {"DELETE", "/v1/sandboxes/{id}/files", BODY_NONE, route_delete_file},
    {"POST", "/v1/sandboxes/{id}/processes", BODY_JSON, route_start_process},
    {"GET", "/v1/sandboxes/{id}/processes", BODY_NONE, route_list_processes, .overseen = true},
    {"GET", "/v1/sandboxes/{id}/processes/{process}", BODY_NONE, route_get_process},
    {"DELETE", "/v1/sandboxes/{id}/processes/{process}", BODY_NONE, route_kill_process},
    {"GET", "/v1/sandboxes/{id}/processes/{process}/output", BODY_NONE, route_process_output,
     .overseen = true},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/input", BODY_STREAM, route_process_input},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/signal", BODY_JSON, route_signal_process},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/resize", BODY_JSON, route_resize_process},
    {"POST", "/v1/sandboxes/{id}/ports", BODY_JSON, route_open_port},
    {"GET", "/v1/sandboxes/{id}/ports", BODY_NONE, route_list_ports, .overseen = true},
    {"DELETE", "/v1/sandboxes/{id}/ports/{port}", BODY_NONE, route_close_port},
    {"GET", "/v1/sandboxes/{id}/ports/{port}/tunnel", BODY_NONE, route_tunnel},
    {"GET", "/v1/sandboxes/{id}/changes", BODY_NONE, route_get_changes},
    {"POST", "/v1/sandboxes/{id}/changes/apply", BODY_JSON, route_apply_changes},
    {"GET", "/v1/changes", BODY_NONE, route_list_changes, .overseen = true},
    {"GET", "/v1/changes/{id}", BODY_NONE, route_get_changes, .overseen = true},
    {"POST", "/v1/changes/{id}/apply", BODY_JSON, route_apply_changes, .overseen = true},
    {"DELETE", "/v1/changes/{id}", BODY_NONE, route_discard_changes, .overseen = true},
    {"POST", "/v1/sandboxes/{id}/snapshots", BODY_JSON, route_take_snapshot},
    {"POST", "/v1/sandboxes/{id}/fork", BODY_JSON, route_fork},
    {"POST", "/v1/sandboxes/{id}/restore", BODY_JSON, route_restore},
    {"POST", "/v1/sandboxes/{id}/pause", BODY_NONE, route_pause, .overseen = true},
    {"POST", "/v1/sandboxes/{id}/resume", BODY_NONE, route_resume, .overseen = true},
    {"GET", "/v1/snapshots", BODY_NONE, route_list_snapshots, .overseen = true},
    {"GET", "/v1/snapshots/{id}", BODY_NONE, route_get_snapshot},
    {"DELETE", "/v1/snapshots/{id}", BODY_NONE, route_delete_snapshot},
    {"GET", "/v1/runs", BODY_NONE, route_list_runs, .overseen = true},
    {"GET", "/v1/runs/{id}", BODY_NONE, route_get_run, .overseen = true},
    {"GET", "/v1/host", BODY_NONE, route_host},
    {"POST", "/v1/images", BODY_JSON, route_build_image},
    {"POST", "/execute", BODY_JSON, route_execute},
    {"GET", "/health", BODY_NONE, route_health, .public = true},
    {"GET", "/metrics", BODY_NONE, route_metrics},
    {"GET", "/openapi.json", BODY_NONE, route_openapi},
    {0},
};

const Api V1_API = {
    .routes = ROUTES,
    .authenticate = authenticate,
    .error_body = v1_error_body,
};
