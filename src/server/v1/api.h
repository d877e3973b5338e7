/* hutch's own HTTP API. */
#pragma once

#include "server/http/call.h"

extern const Api V1_API;

json_t *v1_error_body(const Call *call, int status, const char *code, const char *detail);
