/* `seccomp`. The profile is compiled as the policy loads, so a bad one is an error of usage, and by
 * hutch-seccomp, so that runs without one do not pay for loading libseccomp. */
#include <linux/filter.h>

#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "policy/field.h"
#include "policy/seccomp_profile.h"

#define COMPILE_TIMEOUT_MS 60000

static int compile(const char *path, Buf *filter, Error *error) {
    cleanup_buf Buf profile = {0}, complaint = {0};
    cleanup_free char *program = NULL;
    TRY(read_file(AT_FDCWD, path, PROFILE_MAX, &profile, error));
    TRY(helper_path("hutch-seccomp", &program, error));
    int status = spawn_and_wait((const char *[]){program, NULL}, NULL, &profile, filter, &complaint,
                                COMPILE_TIMEOUT_MS, error);
    TRY(status);
    const char *why = buf_data(&complaint);
    if (status != 0 && why[0])
        return fail(error, EINVAL, "%s: %.*s", path, (int)strcspn(why, "\n"), why);
    if (status != 0 || buf_size(filter) == 0 || buf_size(filter) % sizeof(struct sock_filter) != 0)
        return fail(error, EIO, "%s: hutch-seccomp gave no filter (status %d)", path, status);
    return 0;
}

static void profile_clear(const Field *field, Policy *policy) {
    field_clear_string(field, policy);
    buf_clear(&policy->seccomp_filter);
}

static void profile_copy(const Field *field, Policy *to, const Policy *from) {
    field_copy_string(field, to, from);
    to->seccomp_filter = (Buf){0};
    if (from->seccomp)
        buf_add(&to->seccomp_filter, buf_data(&from->seccomp_filter),
                buf_size(&from->seccomp_filter));
}

static int load(const Field *field, Policy *policy, const char *path, const char *dir,
                Error *error) {
    profile_clear(field, policy);
    TRY(user_path(path, dir, &policy->seccomp, error));
    return compile(policy->seccomp, &policy->seccomp_filter, error);
}

static int profile_from_json(const Field *field, Policy *policy, const json_t *value,
                             const char *dir, Error *error) {
    if (json_is_null(value)) {
        profile_clear(field, policy);
        return 0;
    }
    const char *path;
    TRY(field_string(value, &path, error));
    return load(field, policy, path, dir, error);
}

static int profile_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return load(field, policy, text, NULL, error);
}

static json_t *profile_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(policy->seccomp);
}

static json_t *profile_schema(const Field *field) {
    return json_pack("{s[ss]}", "type", "string", "null");
}

const FieldType SECCOMP_TYPE = {profile_from_json, profile_from_flag, profile_to_json,
                                profile_schema,    profile_copy,      profile_clear};
