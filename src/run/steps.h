/* The executor for ordinary programs: each step of a recipe is a process, and the last is the code.
 */
#pragma once

#include "run/executor.h"

extern const Executor STEPS_EXECUTOR;
