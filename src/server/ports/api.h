/* Requests whose Host is PORT-ID.DOMAIN, which go to that port of that sandbox. */
#pragma once

#include "server/http/call.h"

/* It takes every Host of that form, so that nothing else is ever served to a sandbox's page. */
extern const Api PORTS_API;
