/* `project`. Its links are resolved here, once, and a sandbox is refused if the path holds one
 * later: applied changes can put a link anywhere in the folders that a server offers. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/field.h"
#include "policy/mounts.h"
#include "wire/places.h"

static void replace(char **member, char *value) {
    free(*member);
    *member = value;
}

/* Nothing is said of a path that does not exist, which a request may have no right to know. */
static int set_project(Policy *policy, const char *text, const char *dir, Error *error) {
    cleanup_free char *path = NULL;
    if (text)
        TRY(user_path(text, dir, &path, error));
    if (policy->project && !policy_gives(policy, "cwd"))
        replace(&policy->cwd, xstrdup(SANDBOX_WORKSPACE));
    replace(&policy->project, path ? realpath(path, NULL) ?: TAKE(path) : NULL);
    return 0;
}

static int project_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return set_project(policy, text, NULL, error);
}

static int project_from_json(const Field *field, Policy *policy, const json_t *value,
                             const char *dir, Error *error) {
    const char *text = NULL;
    if (!json_is_null(value))
        TRY(field_string(value, &text, error));
    return set_project(policy, text, dir, error);
}

static json_t *project_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(policy->project);
}

static json_t *project_schema(const Field *field) {
    return json_pack("{s[ss]}", "type", "string", "null");
}

static void drop_mount(Policy *policy) {
    size_t kept = 0;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *at = &policy->mounts[i];
        if (!at->is_project) {
            policy->mounts[kept++] = *at;
            continue;
        }
        free(at->source);
        free(at->target);
    }
    policy->mount_count = kept;
}

static int check_project(const Policy *policy, Error *error) {
    const char *project = policy->project;
    struct stat status;
    if (!utf8_valid(project, strlen(project)))
        return fail(error, EINVAL, "its path is not UTF-8");
    if (path_has_segment(project, ".git"))
        return fail(error, EINVAL, "%s is part of a repository's own files, which git obeys",
                    project);
    if (stat(project, &status) < 0)
        return fail(error, EINVAL, "%s: %s", project, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return fail(error, EINVAL, "%s is not a folder", project);
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *mount = &policy->mounts[i];
        cleanup_free char *source = realpath(mount->source, NULL);
        if (streq(mount->target, project))
            return fail(error, EINVAL, "%s is mounted at %s too", mount->source, project);
        if (mount->writable && source &&
            (path_within(project, source) || path_within(source, project)))
            return fail(error, EINVAL,
                        "the writable mount %s would let the code change it on the host",
                        mount->source);
    }
    return mount_check_target(project, error);
}

static int project_finish(const Field *field, Policy *policy, Error *error) {
    drop_mount(policy);
    if (!policy->project)
        return 0;
    if (check_project(policy, error) < 0)
        return fail_prefix(error, "project");
    *APPEND(policy->mounts, policy->mount_count) =
        (Mount){xstrdup(policy->project), xstrdup(policy->project), .is_project = true};
    const char *relative =
        policy->cwd_is_relative ? path_within(policy->cwd, SANDBOX_WORKSPACE) : NULL;
    if (relative || !policy_gives(policy, "cwd")) {
        cleanup_free char *joined = path_join(policy->project, relative ?: "");
        replace(&policy->cwd, path_normalize(joined));
    }
    policy->cwd_is_relative = false;
    return 0;
}

static int project_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    if (!asked->project || streq(asked->project, ceiling->policy->project ?: ""))
        return 0;
    STRV_FOREACH (offered, &ceiling->projects)
        if (path_within(asked->project, offered))
            return 0;
    return fail_as(error, ERROR_DENIED, "that project is not offered; max.projects would allow it");
}

const FieldType PROJECT_TYPE = {project_from_json, project_from_flag, project_to_json,
                                project_schema,    field_copy_string, field_clear_string,
                                project_finish,    project_narrow};
