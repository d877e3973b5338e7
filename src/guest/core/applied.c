#include "guest/core/applied.h"

static const Setup *applied;

void setup_mark_applied(const Setup *setup) {
    applied = setup;
}

const Setup *setup_applied(void) {
    return applied;
}
