/* E2B's protocol, so that programs written for its clients run here unchanged. */
#pragma once

#include "server/http/call.h"

/* What is asked of one sandbox, with that sandbox's own tokens. It shares paths with V1_API. */
extern const Api E2B_SANDBOX_API;
/* What makes and ends sandboxes, with a token of the server's. It answers for any path, so it is
 * the last to be asked. */
extern const Api E2B_CONTROL_API;
