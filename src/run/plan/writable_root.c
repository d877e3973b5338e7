#include "run/plan/writable_root.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/ids/id_range.h"
#include "confine/landlock.h"
#include "store/stack.h"
#include "store/tree.h"
#include "wire/places.h"

#define APT_SETTINGS "/etc/apt/apt.conf.d"

static const char *setting_of(const Image *image, const char *key) {
    const char *text = json_c_string(json_object_get(image->config, key));
    return text && text[0] ? text : NULL;
}

static bool image_has(const Image *image, const char *path) {
    cleanup_close int fd = open_in_root(image->root_fd, path, O_PATH);
    return fd >= 0;
}

static bool is_provided(const Layout *layout, const char *path) {
    bool provided = path_within(path, "/proc") || path_within(path, "/dev");
    for (size_t i = 0; i < layout->file_count; i++)
        provided |= path_within(path, layout->files[i].path) != NULL;
    for (size_t i = 0; i < layout->mount_count; i++)
        provided |= path_within(path, layout->mounts[i].target) != NULL;
    return provided;
}

/* As container engines do, this makes the first working folder if nothing else has it. */
static void choose_cwd(Plan *plan) {
    cleanup_free char *images =
        path_join("/", setting_of(plan->image, "WorkingDir") ?: SANDBOX_WORKSPACE);
    plan->cwd = path_normalize(images);
    const char *first = plan_cwd(plan, plan->policy);
    if (!image_has(plan->image, first) && !is_provided(&plan->layout, first))
        layout_add_file(&plan->layout, first, S_IFDIR | 0755, "", 0);
}

/* Where the layer of an image in format 1 will be is known before it is there. */
static int add_layers(Plan *plan, Error *error) {
    Image *image = plan->image;
    cleanup_free char *store = NULL;
    plan->lacks_layers = image_needs_conversion(image);
    if (plan->lacks_layers) {
        TRY(store_path(&store, error));
        strv_addf(&plan->layout.layers, "%s/layers/%s/" LAYER_FILES, store, image->id);
        return 0;
    }
    TRY(image_load_layers(image, error));
    strv_extend(&plan->layout.layers, &image->layer_paths);
    return 0;
}

static bool has_writable_mount(const Layout *layout) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if ((layout->mounts[i].flags & (MOUNT_WRITABLE | MOUNT_OVERLAID)) == MOUNT_WRITABLE)
            return true;
    return false;
}

int writable_root_add_to_plan(Plan *plan, Error *error) {
    Layout *layout = &plan->layout;
    Setup *setup = &plan->setup;
    TRY(id_range_find(&layout->ids, error));
    TRY(add_layers(plan, error));
    layout->writable_root = true;
    choose_cwd(plan);

    setup->root_ids = layout->ids.source == IDS_SINGLE ? ROOT_IDS_SINGLE : ROOT_IDS_RANGE;
    setup->user = xstrdup(plan->policy->user ?: setting_of(plan->image, "User") ?: "root");
    /* A filter cannot tell one path from another, and only overlays are out of the host's reach.
     */
    setup->makes_set_id = !has_writable_mount(layout);
    /* On the host's kernel, only Landlock keeps the code from reaching hutch-init's own file. */
    if (!plan->backend->wall && landlock_abi() == 0)
        setup->makes_set_id = false;
    setup->shifts_ports = plan->long_lived || plan->policy->network.rule_count > 0;
    strv_add(&setup->readable, "/");
    strv_add(&setup->writable, "/");
    /* apt checks that it has become its own account before it downloads. */
    if (setup->root_ids == ROOT_IDS_SINGLE && image_has(plan->image, APT_SETTINGS))
        layout_add_text(layout, APT_SETTINGS "/00hutch-single-id",
                        "APT::Sandbox::User \"root\";\n");
    return 0;
}

void writable_root_adapt_env(const Image *image, Strv *env) {
    static const char *const names[] = {"HOME", "USER", "LOGNAME", "NPM_CONFIG_PREFIX"};
    Strv kept = {0};
    strv_add(&kept, "PIP_ROOT_USER_ACTION=ignore");
    STRV_FOREACH (assignment, env) {
        bool assumes = false;
        for (size_t i = 0; i < COUNT(names); i++)
            assumes |= (text_after(assignment, names[i]) ?: "")[0] == '=';
        if (!assumes)
            env_put(&kept, assignment);
    }
    for (size_t i = 0; i < COUNT(names); i++)
        if (env_get(&image->env, names[i]))
            env_putf(&kept, "%s=%s", names[i], env_get(&image->env, names[i]));
    env_putf(&kept, "PATH=%s:" SANDBOX_ASSETS "/bin", image_search_path(image));
    strv_clear(env);
    *env = kept;
}
