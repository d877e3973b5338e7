/* Who may call. Each is an Api's `authenticate`. */
#pragma once

#include "server/http/call.h"

#define API_KEY_FIELD "X-API-Key"
#define SANDBOX_ID_FIELD "E2b-Sandbox-Id"
#define ACCESS_TOKEN_FIELD "X-Access-Token"
#define TRAFFIC_TOKEN_FIELD "E2B-Traffic-Access-Token"

bool e2b_authenticate_key(Call *call);
/* Sets call->id to the sandbox's, and the tenant to its owner. */
bool e2b_authenticate_sandbox(Call *call);
