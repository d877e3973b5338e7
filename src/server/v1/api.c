/* hutch's own API: its table of routes, its tokens, and the routes about the server itself. */
#include "server/v1/api.h"

#include "server/v1/routes.h"

static const unsigned char OPENAPI[] = {
#include "openapi.json.inc"
};

static void route_health(Call *call) {
    Service *service = call->service;
    health_refresh(&service->health);
    bool can_start = !service->health.problem.code;
    const char *status = service->draining ? "draining" : can_start ? "ok" : "unavailable";
    bool ready = can_start && !service->draining;
    call_reply_json(call, ready ? 200 : 503,
                    json_pack("{ss sb}", "status", status, "sandbox_ready", ready));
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

static json_t *error_body(const Call *call, int status, const char *code, const char *detail) {
    return json_pack("{ss so}", "code", code, "detail", json_from_text(detail));
}

static const Route ROUTES[] = {
    {"POST", "/v1/run", BODY_JSON, route_run},
    {"POST", "/v1/sandboxes", BODY_JSON, route_create_sandbox},
    {"GET", "/v1/sandboxes", BODY_NONE, route_list_sandboxes},
    {"GET", "/v1/sandboxes/{id}", BODY_NONE, route_get_sandbox},
    {"PATCH", "/v1/sandboxes/{id}", BODY_JSON, route_update_sandbox},
    {"DELETE", "/v1/sandboxes/{id}", BODY_NONE, route_delete_sandbox},
    {"POST", "/v1/sandboxes/{id}/reset", BODY_NONE, route_reset_sandbox},
    {"POST", "/v1/sandboxes/{id}/run", BODY_JSON, route_run_in_sandbox},
    {"GET", "/v1/sandboxes/{id}/files", BODY_NONE, route_get_file},
    {"GET", "/v1/sandboxes/{id}/files/{path*}", BODY_NONE, route_get_file},
    {"PUT", "/v1/sandboxes/{id}/files/{path*}", BODY_STREAM, route_put_file},
    {"DELETE", "/v1/sandboxes/{id}/files/{path*}", BODY_NONE, route_delete_file},
    {"PUT", "/v1/sandboxes/{id}/files", BODY_STREAM, route_put_file},
    {"DELETE", "/v1/sandboxes/{id}/files", BODY_NONE, route_delete_file},
    {"POST", "/v1/sandboxes/{id}/processes", BODY_JSON, route_start_process},
    {"GET", "/v1/sandboxes/{id}/processes", BODY_NONE, route_list_processes},
    {"GET", "/v1/sandboxes/{id}/processes/{process}", BODY_NONE, route_get_process},
    {"DELETE", "/v1/sandboxes/{id}/processes/{process}", BODY_NONE, route_kill_process},
    {"GET", "/v1/sandboxes/{id}/processes/{process}/output", BODY_NONE, route_process_output},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/input", BODY_STREAM, route_process_input},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/signal", BODY_JSON, route_signal_process},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/resize", BODY_JSON, route_resize_process},
    {"POST", "/v1/sandboxes/{id}/ports", BODY_JSON, route_open_port},
    {"GET", "/v1/sandboxes/{id}/ports", BODY_NONE, route_list_ports},
    {"DELETE", "/v1/sandboxes/{id}/ports/{port}", BODY_NONE, route_close_port},
    {"GET", "/v1/sandboxes/{id}/ports/{port}/tunnel", BODY_NONE, route_tunnel},
    {"GET", "/v1/sandboxes/{id}/changes", BODY_NONE, route_get_changes},
    {"POST", "/v1/sandboxes/{id}/changes/apply", BODY_JSON, route_apply_changes},
    {"GET", "/v1/changes", BODY_NONE, route_list_changes},
    {"GET", "/v1/changes/{id}", BODY_NONE, route_get_changes},
    {"POST", "/v1/changes/{id}/apply", BODY_JSON, route_apply_changes},
    {"DELETE", "/v1/changes/{id}", BODY_NONE, route_discard_changes},
    {"POST", "/v1/sandboxes/{id}/snapshots", BODY_JSON, route_take_snapshot},
    {"POST", "/v1/sandboxes/{id}/fork", BODY_JSON, route_fork},
    {"POST", "/v1/sandboxes/{id}/restore", BODY_JSON, route_restore},
    {"POST", "/v1/sandboxes/{id}/pause", BODY_NONE, route_pause},
    {"POST", "/v1/sandboxes/{id}/resume", BODY_NONE, route_resume},
    {"GET", "/v1/snapshots", BODY_NONE, route_list_snapshots},
    {"GET", "/v1/snapshots/{id}", BODY_NONE, route_get_snapshot},
    {"DELETE", "/v1/snapshots/{id}", BODY_NONE, route_delete_snapshot},
    {"POST", "/v1/images", BODY_JSON, route_build_image},
    {"POST", "/execute", BODY_JSON, route_execute},
    {"GET", "/health", BODY_NONE, route_health, .public = true},
    {"GET", "/metrics", BODY_NONE, route_metrics},
    {"GET", "/openapi.json", BODY_NONE, route_openapi},
    {0},
};

const Api V1_API = {
    .routes = ROUTES,
    .authenticate = call_authenticate_bearer,
    .error_body = error_body,
};
