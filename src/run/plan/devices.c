/* Of a specification's edits, hooks are never run: they are programs of the host's that would work
 * on the sandbox's root with the caller's rights. */
#include "run/plan/devices.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "run/plan/cdi.h"
#include "store/merge.h"

static bool has_mount_at(const Layout *layout, const char *target) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (streq(layout->mounts[i].target, target))
            return true;
    return false;
}

static int read_path(const json_t *edit, const char *key, char **out, Error *error) {
    const char *path = json_text_at(edit, key);
    if (path[0] != '/' || path_has_segment(path, ".."))
        return fail(error, EINVAL, "%s must be an absolute path, not \"%.200s\"", key, path);
    *out = path_normalize(path);
    return 0;
}

static int find_source(const char *path, char **out, struct stat *status, Error *error) {
    if (!(*out = realpath(path, NULL)) || stat(*out, status) < 0)
        return fail_errno(error, "cannot find %s", path);
    return 0;
}

static int add_node(const json_t *node, Layout *layout, Error *error) {
    cleanup_free char *target = NULL, *given = NULL, *source = NULL;
    struct stat status;
    TRY(read_path(node, "path", &target, error));
    TRY(read_path(node, json_text_at(node, "hostPath")[0] ? "hostPath" : "path", &given, error));
    TRY(find_source(given, &source, &status, error));
    const char *rights = json_text_at(node, "permissions"), *within = path_within(target, "/dev");
    if (!within || !within[0])
        return fail(error, EINVAL, "%s is not in /dev", target);
    if (!S_ISCHR(status.st_mode))
        return fail(error, ENOTSUP, "%s is no character device", given);
    if (rights[0] && !(strchr(rights, 'r') && strchr(rights, 'w')))
        return fail(error, ENOTSUP, "%s has the permissions \"%.10s\", and hutch can grant only rw",
                    target, rights);
    if (access(source, R_OK | W_OK) < 0)
        return fail_errno(error, "cannot use %s", given);
    if (!has_mount_at(layout, target))
        layout_add_mount(layout, source, target, MOUNT_SYSTEM | MOUNT_DEVICE);
    return 0;
}

static bool is_in_hosts_system(const char *path) {
    return path_within(path, "/usr") || path_within(path, "/lib") || path_within(path, "/lib64");
}

static int add_files(const Policy *policy, const json_t *mount, Layout *layout, Error *error) {
    cleanup_free char *target = NULL, *given = NULL, *source = NULL;
    struct stat status;
    TRY(read_path(mount, "containerPath", &target, error));
    TRY(read_path(mount, "hostPath", &given, error));
    TRY(find_source(given, &source, &status, error));
    bool shown = !policy->image && streq(given, target) && is_in_hosts_system(target);
    /* A socket would lead to a daemon of the host's. Drivers work without those that they list. */
    if (shown || has_mount_at(layout, target) || S_ISSOCK(status.st_mode))
        return 0;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, ENOTSUP, "%s is neither a file nor a folder", given);
    TRY(layout_make_room(layout, target, error));
    /* A folder is searched for sockets, as the user's own are. */
    layout_add_mount(layout, source, target, S_ISREG(status.st_mode) ? MOUNT_SYSTEM : 0);
    return 0;
}

static int apply(const Policy *policy, const json_t *edits, Layout *layout, Strv *env,
                 Error *error) {
    size_t i;
    const json_t *item;
    if (json_array_size(json_object_get(edits, "netDevices")) > 0)
        return fail(error, ENOTSUP, "a network interface would lead around the proxy");
    json_array_foreach (json_object_get(edits, "deviceNodes"), i, item)
        TRY(add_node(item, layout, error));
    json_array_foreach (json_object_get(edits, "mounts"), i, item)
        TRY(add_files(policy, item, layout, error));
    json_array_foreach (json_object_get(edits, "env"), i, item) {
        const char *assignment = json_c_string(item) ?: "";
        if (assignment[0] == '=' || !strchr(assignment, '='))
            return fail(error, EINVAL, "\"%.100s\" is not NAME=VALUE", assignment);
        env_put(env, assignment);
    }
    return 0;
}

int devices_add_to_layout(const Policy *policy, Layout *layout, Strv *env, Error *error) {
    if (policy->devices.count == 0)
        return 0;
    cleanup_json json_t *list = NULL;
    TRY(cdi_find_edits(&policy->devices, &list, error));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (apply(policy, json_array_get(list, i), layout, env, error) < 0)
            return fail_prefix(error, "cannot grant a device");
    return 0;
}
