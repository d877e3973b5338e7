#include "builder/policy.h"

int build_settle_policy(Policy *policy, Error *error) {
    cleanup_json json_t *keys = json_pack("{sb ss}", "writable_root", true, "storage", "disk");
    TRY(policy_apply_json(policy, keys, NULL, error));
    return policy_finish(policy, error);
}
