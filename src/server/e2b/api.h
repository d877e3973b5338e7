/* E2B's protocol, so that programs written for its clients run here unchanged. */
#pragma once

#include "server/http/call.h"

/* What is asked of one sandbox, with that sandbox's own tokens. It shares paths with V1_API. */
extern const Api E2B_SANDBOX_API;

bool e2b_is_control_path(const char *path);
/* Says that hutch does not offer what the call asks for. */
void e2b_route_missing(Call *call);

/* clang-format off */
#define E2B_OTHER_ROUTES                                  \
    {"GET", "/{path*}", BODY_NONE, e2b_route_missing},    \
    {"POST", "/{path*}", BODY_NONE, e2b_route_missing},   \
    {"PUT", "/{path*}", BODY_NONE, e2b_route_missing},    \
    {"PATCH", "/{path*}", BODY_NONE, e2b_route_missing},  \
    {"DELETE", "/{path*}", BODY_NONE, e2b_route_missing}
/* clang-format on */
