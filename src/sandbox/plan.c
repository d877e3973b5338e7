#include "sandbox/plan.h"

#include <limits.h>

#include "wire/places.h"

#define SAVED_BY "hutch plan " HUTCH_VERSION
#define NAME_BYTES_MAX 256

void plan_clear(Plan *plan) {
    policy_unref(plan->policy);
    layout_clear(&plan->layout);
    setup_clear(&plan->setup);
    strv_clear(&plan->env);
    free(plan->cwd);
    image_close(plan->image);
    system_copy_unref(plan->system);
    *plan = (Plan){0};
}

const char *plan_cwd(const Plan *plan, const Policy *policy) {
    bool chosen = policy_gives(policy, "cwd") || !streq(policy->cwd, SANDBOX_WORKSPACE);
    return chosen || !plan->cwd ? policy->cwd : plan->cwd;
}

void plan_put_id(Plan *plan, const char *id) {
    if (!env_get(&plan->env, "SANDBOX_ID"))
        env_putf(&plan->env, "SANDBOX_ID=%s", id);
}

void plan_save(const Plan *plan, Buf *out) {
    cleanup_json json_t *policy = policy_to_json(plan->policy, POLICY_FULL);
    cleanup_buf Buf text = {0};
    json_append(&text, policy, 0);
    put_string(out, SAVED_BY);
    put_bytes(out, buf_data(&text), buf_size(&text));
    put_string(out, plan->backend->name);
    put_string(out, plan->image ? plan->image->root : NULL);
    put_string(out, plan->system ? plan->system->etc : NULL);
    put_layout(out, &plan->layout);
    put_setup(out, &plan->setup);
    put_strv(out, &plan->env);
    put_string(out, plan->cwd);
    put_u8(out, plan->long_lived);
    put_u8(out, plan->pooled);
    put_u8(out, plan->network_changes);
}

static int load_policy(const void *text, size_t size, Plan *plan, Error *error) {
    cleanup_json json_t *object = NULL;
    plan->policy = policy_new();
    TRY(json_parse(text, size, &object, error));
    TRY(policy_apply_json(plan->policy, object, "/", error));
    return policy_finish(plan->policy, error);
}

/* The layout mounts the image's files by their paths, so another of the same name will not do. */
static int hold_image(const char *root, Plan *plan, Error *error) {
    const char *name = plan->policy->image;
    if (name)
        TRY(image_open(name, &plan->image, error));
    if (plan->image && !streq(plan->image->root, root))
        return fail(error, ESTALE, "the image %s was replaced after the plan was saved", name);
    return 0;
}

int plan_load(const void *data, size_t size, Plan *out, Error *error) {
    Reader reader = reader_of(data, size);
    cleanup_free char *saved_by = get_string(&reader, NAME_BYTES_MAX);
    if (!streq(saved_by, SAVED_BY))
        return fail(error, EPROTO, "this is no plan that hutch " HUTCH_VERSION " saved");
    size_t policy_size;
    const void *policy = get_bytes(&reader, &policy_size);
    cleanup_free char *backend = get_string(&reader, NAME_BYTES_MAX);
    cleanup_free char *image_root = get_string(&reader, PATH_MAX);
    cleanup_free char *etc = get_string(&reader, PATH_MAX);
    get_layout(&reader, &out->layout);
    get_setup(&reader, &out->setup);
    get_strv(&reader, &out->env);
    cleanup_free char *cwd = get_string(&reader, PATH_MAX);
    out->cwd = cwd[0] ? TAKE(cwd) : NULL;
    out->long_lived = get_u8(&reader);
    out->pooled = get_u8(&reader);
    out->network_changes = get_u8(&reader);
    if (!reader_done(&reader))
        return fail(error, EPROTO, "the saved plan is damaged");
    TRY(load_policy(policy, policy_size, out, error));
    if (!(out->backend = backend_named(backend)))
        return fail(error, ENOTSUP, "the plan needs the %s backend", backend);
    if (etc[0] && !(out->system = system_copy_reopen(etc)))
        return fail(error, ESTALE, "the copy of /etc was replaced after the plan was saved");
    return hold_image(image_root, out, error);
}
