/* `hutch-init template`, as wire/fork.h describes it. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

/* Becomes the template's interpreter, or fails. */
int template_enter(Handover *unused, Error *error);
