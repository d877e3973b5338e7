/* What a request may make of a server's policy. A malformed request fails with -EINVAL (a 400). One
 * that asks for too much fails with ERROR_DENIED (a 403), naming the key and the setting to change.
 */
#pragma once

#include "policy/policy.h"

/* `max` is the server config's object, or NULL; its paths are relative to `dir`. Takes a reference
 * to `policy`. Fails if `policy` itself is above `max`. */
int ceiling_new(Policy *policy, const json_t *max, const char *dir, Ceiling **out, Error *error);
void ceiling_free(Ceiling *ceiling);
DEFINE_CLEANUP(Ceiling, ceiling_free)

/* The policy for a one-shot run or a new sandbox. `request` is its `policy`, and may be NULL. */
int policy_narrow(const Ceiling *ceiling, const json_t *request, Policy **out, Error *error);
/* The policy for one call to a sandbox that was made with `sandbox`. Only limits on time, env, cwd,
 * user and output_bytes may differ from it. */
int policy_narrow_call(const Ceiling *ceiling, Policy *sandbox, const json_t *request, Policy **out,
                       Error *error);
/* An entry of max.packages allows that very text and, if it is a bare name, any version of it. */
int ceiling_check_packages(const Ceiling *ceiling, const Strv *packages, Error *error);

/* Whether a sandbox made with one could serve the other: all but the per-call fields agree. */
bool policy_same_sandbox(const Policy *a, const Policy *b);

/* The policy of a sandbox that was made with `sandbox`, with `allow` for its network.allow. */
int policy_narrow_rules(const Ceiling *ceiling, Policy *sandbox, json_t *allow, Policy **out,
                        Error *error);
