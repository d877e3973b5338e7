/* hutch-changes' side of run/session/change_order.h. */
#pragma once

/* Returns the exit status. */
int changes_for_engine(void);
