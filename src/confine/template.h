/* `hutch-init template`, as wire/fork.h describes it. */
#pragma once

#include "base/error.h"

/* Becomes the template's interpreter, or fails. */
int template_enter(Error *error);
