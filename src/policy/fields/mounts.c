/* `mounts`. Targets are judged here. Sources are judged by mounts.h as each sandbox is made, since
 * what a path leads to can change. */
#include "policy/mounts.h"
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/field.h"
#include "wire/places.h"

#define MOUNTS_MAX 64

static const struct {
    const char *path;
    bool open_within; /* a mount may go inside it, though not over it */
} RESERVED[] = {
    {"/usr", true}, {"/etc", true},   {"/bin", true},   {"/sbin", true},
    {"/lib", true}, {"/lib64", true}, {"/proc"},        {"/dev"},
    {"/sys"},       {SANDBOX_RUN},    {SANDBOX_ASSETS},
};

int mount_check_target(const char *target, Error *error) {
    for (size_t i = 0; i < COUNT(RESERVED); i++) {
        const char *path = RESERVED[i].path;
        bool covers = path_within(path, target);
        if (covers || (!RESERVED[i].open_within && path_within(target, path)))
            return fail(error, EINVAL,
                        "a mount at %s would %s the sandbox's own %s; choose another target",
                        target, covers ? "cover" : "be inside", path);
    }
    return 0;
}

static int add_mount(Policy *policy, const char *from, const char *to, bool writable,
                     const char *dir, Error *error) {
    if (to && (to[0] != '/' || strlen(to) >= PATH_MAX))
        return fail(error, EINVAL,
                    "the target \"%.100s\" must be an absolute path of under %d bytes", to,
                    PATH_MAX);
    cleanup_free char *source = NULL, *resolved = NULL;
    TRY(user_path(from, dir, &source, error));
    cleanup_free char *target = path_normalize(to ? to : source);
    if (mount_check_target(target, error) < 0) {
        /* For --mount /proc, another target would not help. */
        TRY(mount_check_source(source, writable, &resolved, error));
        return -EINVAL;
    }

    for (size_t i = 0; i < policy->mount_count; i++) {
        Mount *mount = &policy->mounts[i];
        if (mount->is_project || !streq(mount->target, target))
            continue;
        if (!streq(mount->source, source))
            return fail(error, EINVAL, "%s and %s are both mounted at %s", mount->source, source,
                        target);
        mount->writable = writable;
        return 0;
    }
    if (policy->mount_count == MOUNTS_MAX)
        return fail(error, EINVAL, "there can be at most %d mounts", MOUNTS_MAX);
    *APPEND(policy->mounts, policy->mount_count) = (Mount){TAKE(source), TAKE(target), writable};
    return 0;
}

static void mounts_clear(const Field *field, Policy *policy) {
    for (size_t i = 0; i < policy->mount_count; i++) {
        free(policy->mounts[i].source);
        free(policy->mounts[i].target);
    }
    free(TAKE(policy->mounts));
    policy->mount_count = 0;
}

static void mounts_copy(const Field *field, Policy *to, const Policy *from) {
    to->mounts = NULL;
    to->mount_count = 0;
    for (size_t i = 0; i < from->mount_count; i++) {
        const Mount *mount = &from->mounts[i];
        *APPEND(to->mounts, to->mount_count) = (Mount){
            xstrdup(mount->source), xstrdup(mount->target), mount->writable, mount->is_project};
    }
}

static int mount_from_json(Policy *policy, const json_t *item, const char *dir, Error *error) {
    if (!json_is_object(item))
        return field_wrong_type(item, "an object with \"source\"", error);
    TRY(json_check_keys(item, (const char *[]){"source", "target", "writable", NULL}, error));
    const json_t *target = json_object_get(item, "target");
    const json_t *writable = json_object_get(item, "writable");
    const char *from, *to = NULL;
    if (field_string(json_object_get(item, "source"), &from, error) < 0)
        return fail_prefix(error, "source");
    if (target && field_string(target, &to, error) < 0)
        return fail_prefix(error, "target");
    if (writable && !json_is_boolean(writable))
        return fail(error, EINVAL, "writable: expected true or false, not %s",
                    json_type_name(writable));
    return add_mount(policy, from, to, json_is_true(writable), dir, error);
}

static int mounts_from_json(const Field *field, Policy *policy, const json_t *list, const char *dir,
                            Error *error) {
    if (!json_is_array(list))
        return field_wrong_type(list, "a list", error);
    mounts_clear(field, policy);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (mount_from_json(policy, json_array_get(list, i), dir, error) < 0)
            return fail_prefix(error, "item %zu", i + 1);
    return 0;
}

static int mounts_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    bool writable = text_ends_with(text, ":rw");
    size_t mode_size = writable || text_ends_with(text, ":ro") ? strlen(":rw") : 0;
    cleanup_free char *source = xmemdup(text, strlen(text) - mode_size);
    char *target = strchr(source, ':');
    if (target)
        *target++ = '\0';
    if (target && strchr(target, ':'))
        return fail(
            error, EINVAL,
            "expected SRC[:DEST][:rw], not \"%.200s\"; a path with a colon needs a policy file",
            text);
    return add_mount(policy, source, target, writable, NULL, error);
}

static json_t *mounts_to_json(const Field *field, const Policy *policy, PolicyView view) {
    json_t *list = json_array();
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *mount = &policy->mounts[i];
        if (!mount->is_project)
            json_array_append_new(
                list, json_pack("{so so sb}", "source", json_from_text(mount->source), "target",
                                json_from_text(mount->target), "writable", mount->writable));
    }
    return list;
}

static json_t *mounts_schema(const Field *field) {
    json_t *properties = json_pack("{s{ss} s{ss} s{ss}}", "source", "type", "string", "target",
                                   "type", "string", "writable", "type", "boolean");
    json_t *item = json_pack("{ss sb s[s] so}", "type", "object", "additionalProperties", false,
                             "required", "source", "properties", properties);
    return json_pack("{ss si so}", "type", "array", "maxItems", MOUNTS_MAX, "items", item);
}

const FieldType MOUNTS_TYPE = {mounts_from_json, mounts_from_flag, mounts_to_json,
                               mounts_schema,    mounts_copy,      mounts_clear};

/* toolchains. Like a mount it shows the host's files, so no request may set it. */

static int toolchains_from_flag(const Field *field, Policy *policy, const char *text,
                                Error *error) {
    if (!streq(text, "system") && !streq(text, "caller"))
        return fail(error, EINVAL, "expected system or caller, not \"%.100s\"", text);
    policy->callers_toolchains = streq(text, "caller");
    return 0;
}

static int toolchains_from_json(const Field *field, Policy *policy, const json_t *value,
                                const char *dir, Error *error) {
    const char *text;
    TRY(field_string(value, &text, error));
    return toolchains_from_flag(field, policy, text, error);
}

static json_t *toolchains_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_string(policy->callers_toolchains ? "caller" : "system");
}

static json_t *toolchains_schema(const Field *field) {
    return field_schema("{\"enum\": [\"system\", \"caller\"]}");
}

const FieldType TOOLCHAINS_TYPE = {toolchains_from_json, toolchains_from_flag, toolchains_to_json,
                                   toolchains_schema};
