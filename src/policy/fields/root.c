/* writable_root and user. */
#include "base/alloc.h"
#include "policy/field.h"

#define USER_BYTES_MAX 100
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@$"

/* The other two rest on the code's not being able to change programs. */
static int check_writable_root(Policy *policy, Error *error) {
    if (policy->restrict_commands)
        return fail(error, EINVAL,
                    "commands cannot be enforced with writable_root, where the code can replace "
                    "any command; use deny_patterns, or drop one of the two");
    if (policy->workspace_exec == CHOICE_OFF)
        return fail(error, EINVAL,
                    "workspace_exec cannot be false with writable_root, where every file can be "
                    "executed");
    if (!policy->image)
        policy->image = xstrdup(DEFAULT_IMAGE);
    return 0;
}

static int user_finish(const Field *field, Policy *policy, Error *error) {
    if (policy->writable_root)
        return check_writable_root(policy, error);
    /* A preset's user goes when its writable root is turned off. */
    if (!field_is_given(field, policy) && policy_gives(policy, "writable_root"))
        field_clear_string(field, policy);
    if (policy->user)
        return fail(
            error, EINVAL,
            "%s needs writable_root, which a server offers if its max.writable_root is true",
            field_is_given(field, policy) ? "user" : "this preset");
    return 0;
}

static int user_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    size_t name = strspn(text, NAME_CHARACTERS);
    size_t group = text[name] == ':' ? strspn(text + name + 1, NAME_CHARACTERS) : 0;
    if (name == 0 || text[name + (group ? 1 + group : 0)] || strlen(text) > USER_BYTES_MAX)
        return fail(error, EINVAL,
                    "expected USER or USER:GROUP, as names or numbers of at most %d characters in "
                    "all, not \"%.100s\"",
                    USER_BYTES_MAX, text);
    free(policy->user);
    policy->user = xstrdup(text);
    return 0;
}

static int user_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                          Error *error) {
    if (json_is_null(value)) {
        field_clear_string(field, policy);
        return 0;
    }
    const char *text;
    TRY(field_string(value, &text, error));
    return user_from_flag(field, policy, text, error);
}

static json_t *user_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(policy->user);
}

static json_t *user_schema(const Field *field) {
    return json_pack("{s[ss] si}", "type", "string", "null", "maxLength", USER_BYTES_MAX);
}

/* Null means the operator's account, or a request could get the image's, which may be root. */
static int user_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    const char *given = ceiling->policy->user, *most = ceiling->max->user;
    if (!asked->user && asked->writable_root)
        asked->user = xstrdup(given ?: most && !streq(most, "root") ? most : NULL);
    if (!asked->user || !most || streq(most, "root") || streq(asked->user, most) ||
        (given && streq(asked->user, given)))
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "user \"%s\" is not offered; a max.user of \"root\" would allow any",
                   asked->user);
}

const FieldType USER_TYPE = {user_from_json,    user_from_flag,     user_to_json, user_schema,
                             field_copy_string, field_clear_string, user_finish,  user_narrow};
