/* Progress on standard error: one line redrawn on a terminal, and occasional lines elsewhere. */
#pragma once

#include <stdint.h>

/* `step` need not be safe to print. `total` is 0 if it is not known. */
void progress_show(const char *step, uint64_t done, uint64_t total);
void progress_end(void);
