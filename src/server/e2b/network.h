/* From E2B's network options to hutch's rules. */
#pragma once

#include "policy/narrow.h"

/* If not, no option changes anything, and a sandbox need not wait for the proxy. */
bool e2b_has_network(const Ceiling *ceiling);
/* Changes the network of `policy`, which must be the server's own so far. `options` is E2B's
 * `network` object or NULL, and `body` the object that may hold `allow_internet_access`. */
int e2b_apply_network(const Ceiling *ceiling, const json_t *options, const json_t *body,
                      Policy *policy, Error *error);
/* Only the part that sets headers, for a policy whose hosts are settled. */
int e2b_apply_headers(const json_t *options, Policy *policy, Error *error);
/* What is shown again of options that were applied. NULL for NULL. */
json_t *e2b_network_to_json(const json_t *options);
