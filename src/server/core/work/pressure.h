/* For a server that admits by memory in use: tells admission how much is spare, and when memory
 * runs out ends the sandbox that has the most. */
#pragma once

#include "server/core/service.h"

typedef struct Pressure Pressure;

/* NULL if the config admits by promise. */
Pressure *pressure_start(Service *service);
/* NULL is accepted. */
void pressure_stop(Pressure *pressure);
