#include "server/apis.h"

#include "server/console/api.h"
#include "server/e2b/api.h"
#include "server/e2b/control/api.h"
#include "server/e2b/templates/uploads.h"
#include "server/mcp/mcp.h"
#include "server/ports/api.h"
#include "server/v1/api.h"

static const Api *const APIS[] = {&E2B_PORTS_API, &PORTS_API,   &E2B_UPLOADS_API, &E2B_SANDBOX_API,
                                  &V1_API,        &CONSOLE_API, &MCP_API,         &E2B_CONTROL_API};

const ApiList SERVER_APIS = {APIS, COUNT(APIS), .fallback = &V1_API};
