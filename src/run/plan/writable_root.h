/* The part of a plan that makes its root a writable copy of its image. */
#pragma once

#include "sandbox/plan.h"

/* Once the plan has its image, layout and environment. */
int writable_root_add_to_plan(Plan *plan, Error *error);
/* Takes out of `env`, which has the image's variables, what assumes hutch's usual account. Unless
 * the image sets HOME and the like, hutch-init will. */
void writable_root_adapt_env(const Image *image, Strv *env);
