/* Names how a run ended, and tells the caller what to change. */
#pragma once

#include "run/state.h"

/* Sets the result's status, limit, exit code, signal and usage, and puts its hint first. */
void diagnose(Run *run);
