/* `hutch-init runsc`: starts gVisor, itself inside a native sandbox. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

/* Builds a native sandbox that holds an OCI bundle, and there becomes runsc with the arguments in
 * the bundle. Returns only on failure. */
int runsc_enter(Handover *unused, Error *error);

/* runsc_enter() leaves this argument out for a release that is too old to have the feature. */
#define RUNSC_NO_DIRECTFS "--directfs=false"
