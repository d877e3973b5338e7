/* hutch-build's side of builder/order.h. */
#pragma once

/* Returns the exit status. */
int build_for_server(void);
