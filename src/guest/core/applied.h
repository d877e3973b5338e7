/* The Setup under which hutch-init has confined itself, for the parts that act by it. */
#pragma once

#include "wire/messages.h"

void setup_mark_applied(const Setup *setup);
/* NULL unless every step held. */
const Setup *setup_applied(void);
