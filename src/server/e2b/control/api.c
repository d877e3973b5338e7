#include "server/e2b/control/api.h"

#include "server/e2b/access.h"
#include "server/e2b/api.h"
#include "server/e2b/control/routes.h"
#include "server/e2b/templates/routes.h"

static const Route CONTROL_ROUTES[] = {
    {"POST", "/v2/sandboxes", BODY_JSON, e2b_create},
    {"POST", "/sandboxes", BODY_JSON, e2b_create},
    {"GET", "/v2/sandboxes", BODY_NONE, e2b_list},
    {"GET", "/sandboxes", BODY_NONE, e2b_list},
    {"POST", "/v2/sandboxes/{id}/connect", BODY_JSON, e2b_connect},
    {"POST", "/sandboxes/{id}/connect", BODY_JSON, e2b_connect},
    {"POST", "/sandboxes/{id}/resume", BODY_JSON, e2b_connect},
    {"GET", "/sandboxes/{id}", BODY_NONE, e2b_info},
    {"DELETE", "/sandboxes/{id}", BODY_NONE, e2b_kill},
    {"POST", "/sandboxes/{id}/timeout", BODY_JSON, e2b_set_timeout},
    {"PUT", "/sandboxes/{id}/network", BODY_JSON, e2b_set_network},
    {"POST", "/sandboxes/{id}/pause", BODY_JSON, e2b_pause},
    {"PUT", "/sandboxes/{id}/paused-retention", BODY_JSON, e2b_set_retention},
    {"GET", "/sandboxes/{id}/metrics", BODY_NONE, e2b_metrics},
    {"POST", "/sandboxes/{id}/snapshots", BODY_JSON, e2b_take_snapshot},
    {"POST", "/sandboxes/{id}/fork", BODY_JSON, e2b_fork},
    {"GET", "/snapshots", BODY_NONE, e2b_snapshots},
    {"POST", "/v3/templates", BODY_JSON, e2b_request_build},
    {"GET", "/templates/{name}/files/{hash}", BODY_NONE, e2b_offer_upload},
    {"POST", "/v2/templates/{name}/builds/{build}", BODY_JSON, e2b_start_build},
    {"GET", "/templates/{name}/builds/{build}/status", BODY_NONE, e2b_build_status},
    {"GET", "/templates/aliases/{name}", BODY_NONE, e2b_template_exists},
    {"POST", "/templates/tags", BODY_JSON, e2b_add_tags},
    {"DELETE", "/templates/tags", BODY_JSON, e2b_remove_tags},
    {"GET", "/templates/{name}/tags", BODY_NONE, e2b_tags},
    {"GET", "/templates/{name}/builds", BODY_NONE, e2b_builds},
    {"GET", "/v2/templates", BODY_NONE, e2b_templates},
    {"GET", "/templates", BODY_NONE, e2b_templates},
    {"GET", "/v2/templates/{name}", BODY_NONE, e2b_template},
    {"GET", "/templates/{name}", BODY_NONE, e2b_template},
    {"DELETE", "/templates/{name}", BODY_NONE, e2b_delete_template},
    E2B_OTHER_ROUTES,
    {0},
};

static bool is_for_control(const Call *call) {
    return http_get(&call->head, API_KEY_FIELD) || e2b_is_control_path(call->path);
}

const Api E2B_CONTROL_API = {CONTROL_ROUTES, is_for_control, e2b_authenticate_key, e2b_error_body};
