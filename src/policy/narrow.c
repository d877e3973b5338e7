/* A request's policy is laid over a copy of the server's, and each key that it set is then judged
 * by its field. Keys that no request may set are refused unread, since reading opens host files. */
#include "policy/narrow.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/text.h"
#include "policy/field.h"
#include "policy/preset.h"

#define DEFAULT_MAX_TIMEOUT_S 120
#define CHOICES_MAX 4096
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* Moves the list `key` out of `max`. */
static int take_choices(json_t *max, const char *key, Strv *out, Error *error) {
    const json_t *list = json_object_get(max, key);
    if (list && (!json_is_array(list) || json_array_size(list) > CHOICES_MAX))
        return fail(error, EINVAL, "%s: expected a list of at most %d names, or [\"*\"] for any",
                    key, CHOICES_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        if (field_string(json_array_get(list, i), &name, error) < 0)
            return fail_prefix(error, "%s: item %zu", key, i + 1);
        strv_add(out, name);
    }
    json_object_del(max, key);
    return 0;
}

static int take_projects(json_t *max, const char *dir, Strv *out, Error *error) {
    cleanup_strv Strv given = {0};
    TRY(take_choices(max, "projects", &given, error));
    STRV_FOREACH (text, &given) {
        cleanup_free char *path = NULL;
        TRY(user_path(text, dir, &path, error));
        char *resolved = realpath(path, NULL);
        if (!resolved)
            return fail_errno(error, "projects: %s", path);
        strv_take(out, resolved);
    }
    return 0;
}

static int check_backend_names(const Strv *names, Error *error) {
    cleanup(policy_unref_p) Policy *scratch = policy_new();
    STRV_FOREACH (name, names)
        if (!streq(name, "*") && BACKEND_TYPE.from_flag(NULL, scratch, name, error) < 0)
            return fail_prefix(error, "backends");
    return 0;
}

/* A key of `max` that bounded nothing would mislead the operator who wrote it. */
static int check_max_keys(const json_t *max, Error *error) {
    static const char *const chosen_from_lists[] = {"backend", "image", "package", "project"};
    for (size_t i = 0; i < COUNT(chosen_from_lists); i++)
        if (json_object_get(max, chosen_from_lists[i]))
            return fail(error, EINVAL, "unknown key \"%s\"; did you mean \"%ss\"?",
                        chosen_from_lists[i], chosen_from_lists[i]);
    TRY(fields_check_keys(max, error));
    FIELD_FOREACH (field) {
        const FieldType *type = field->type;
        bool bounds = type->narrow && type->narrow != field_any_value && type != &COMMANDS_TYPE;
        if (!bounds && field_find(field, max))
            return fail(error, EINVAL, "%s has no maximum; set it in `policy`", field->key);
    }
    return 0;
}

static int read_max(Ceiling *ceiling, const json_t *given, const char *dir, Error *error) {
    if (!json_is_object(given))
        return field_wrong_type(given, "an object", error);
    cleanup_json json_t *max = json_copy((json_t *)given);
    TRY(take_choices(max, "backends", &ceiling->backends, error));
    TRY(take_choices(max, "images", &ceiling->images, error));
    TRY(take_choices(max, "packages", &ceiling->packages, error));
    TRY(take_projects(max, dir, &ceiling->projects, error));
    TRY(check_backend_names(&ceiling->backends, error));
    TRY(check_max_keys(max, error));
    TRY(policy_apply_json(ceiling->max, max, dir, error));
    TRY(policy_finish(ceiling->max, error));

    if (ceiling->policy->preset)
        preset_bound(ceiling->policy, ceiling);
    cleanup(policy_unref_p) Policy *given_to_all = policy_copy(ceiling->policy);
    FIELD_FOREACH (field)
        if (field_find(field, max) && field->type->narrow(field, given_to_all, ceiling, error) < 0)
            return fail(error, EINVAL, "the server's own policy is above it: %s", error->message);
    return 0;
}

int ceiling_new(Policy *policy, const json_t *max, const char *dir, Ceiling **out, Error *error) {
    TRY(policy_finish(policy, error));
    if (policy->publish.count > 0)
        return fail(
            error, EINVAL,
            "publish is for `hutch run` and `hutch exec`; a server's clients ask for each port");
    cleanup(ceiling_free_p) Ceiling *ceiling = NEW(Ceiling);
    ceiling->policy = policy_ref(policy);
    ceiling->max = policy_copy(policy);
    if (policy->timeout_s > 0)
        ceiling->max->timeout_s = MAX(policy->timeout_s, DEFAULT_MAX_TIMEOUT_S);
    if (max && read_max(ceiling, max, dir, error) < 0)
        return fail_prefix(error, "max");
    *out = TAKE(ceiling);
    return 0;
}

void ceiling_free(Ceiling *ceiling) {
    if (!ceiling)
        return;
    policy_unref(ceiling->policy);
    policy_unref(ceiling->max);
    strv_clear(&ceiling->backends);
    strv_clear(&ceiling->images);
    strv_clear(&ceiling->packages);
    strv_clear(&ceiling->projects);
    free(ceiling);
}

static const Field *first_sandbox_difference(const Policy *a, const Policy *b) {
    FIELD_FOREACH (field)
        if (a != b && !field->per_call && !field_same_value(field, a, b))
            return field;
    return NULL;
}

bool policy_same_sandbox(const Policy *a, const Policy *b) {
    return !first_sandbox_difference(a, b);
}

static int narrow_from(const Ceiling *ceiling, Policy *start, const json_t *request, Policy **out,
                       Error *error) {
    if (!request || json_is_null(request) ||
        (json_is_object(request) && json_object_size(request) == 0)) {
        *out = policy_ref(start);
        return 0;
    }
    TRY(fields_check_keys(request, error));
    FIELD_FOREACH (field)
        if (!field->type->narrow && field_find(field, request))
            return fail_as(error, ERROR_DENIED,
                           "a request cannot set %s; the server's policy.%s does", field->key,
                           field->key);

    cleanup(policy_unref_p) Policy *asked = policy_copy(start);
    if (policy_apply_json(asked, request, "/", error) < 0)
        return fail(error, EINVAL, "%s", error->message);
    FIELD_FOREACH (field)
        if (field_find(field, request))
            TRY(field->type->narrow(field, asked, ceiling, error));
    /* The image's own account may be root, so a request that names none is bounded too. */
    TRY(USER_TYPE.narrow(NULL, asked, ceiling, error));
    TRY(policy_finish(asked, error));
    *out = TAKE(asked);
    return 0;
}

int policy_narrow(const Ceiling *ceiling, const json_t *request, Policy **out, Error *error) {
    return narrow_from(ceiling, ceiling->policy, request, out, error);
}

int policy_narrow_call(const Ceiling *ceiling, Policy *sandbox, const json_t *request, Policy **out,
                       Error *error) {
    cleanup(policy_unref_p) Policy *asked = NULL;
    TRY(narrow_from(ceiling, sandbox, request, &asked, error));
    const Field *fixed = first_sandbox_difference(sandbox, asked);
    if (fixed)
        return fail(error, EINVAL,
                    "%s is fixed when a sandbox is made; only timeout_s, fair_timeout, cpu_s, env, "
                    "cwd, user "
                    "and output_bytes vary by call",
                    fixed->key);
    *out = TAKE(asked);
    return 0;
}

int policy_narrow_rules(const Ceiling *ceiling, Policy *sandbox, json_t *allow, Policy **out,
                        Error *error) {
    cleanup_json json_t *request = json_pack("{s{sO}}", "network", "allow", allow);
    return narrow_from(ceiling, sandbox, request, out, error);
}

/* Only versions: "name @ URL" and "name@npm:other" would install something else. */
static bool is_version_of(const char *package, const char *name) {
    const char *rest = text_after(package, name);
    if (!rest || !rest[0] || !strchr("=<>~!@", rest[0]))
        return false;
    rest += strspn(rest, "=<>~!@^");
    return rest[0] >= '0' && rest[0] <= '9' && !rest[strspn(rest, NAME_CHARACTERS "=<>~!,*+")];
}

static bool package_allowed(const Ceiling *ceiling, const char *package) {
    STRV_FOREACH (entry, &ceiling->packages)
        if (streq(entry, "*") || streq(entry, package) || is_version_of(package, entry))
            return true;
    return false;
}

int ceiling_check_packages(const Ceiling *ceiling, const Strv *packages, Error *error) {
    STRV_FOREACH (package, packages)
        if (!package_allowed(ceiling, package))
            return fail_as(error, ERROR_DENIED,
                           "packages cannot hold \"%.100s\"; max.packages would allow it", package);
    return 0;
}
