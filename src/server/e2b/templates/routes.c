/* Showing the templates that have been built, and changing their tags. */
#include "server/e2b/templates/routes.h"

#include "base/alloc.h"
#include "server/core/json_field.h"
#include "server/e2b/templates/catalog.h"

void e2b_template_exists(Call *call) {
    cleanup_json json_t *template = NULL;
    cleanup_free char *name = template_bare_name(call->params[0]);
    Error error;
    int result = template_open(call->tenant, name, &template, &error);
    if (result == -ENOENT && template_is_builtin(name))
        result = 0;
    else if (result == 0 && strchr(call->params[0], ':') &&
             !template_build_id(template, call->params[0]))
        result = fail(&error, ENOENT, "the template has no such tag");
    if (result < 0)
        e2b_fail(call, &error);
    else
        call_reply_json(call, 200, json_pack("{ss sb}", "templateID", name, "public", false));
}

/* A size of 0 is the server's own. */
static json_t *build_to_json(const char *id, const json_t *build) {
    const char *finished = json_text_at(build, "finished_at");
    return json_pack("{ss ss ss ss ss sI sI ss}", "buildID", id, "status", "ready", "createdAt",
                     json_text_at(build, "created_at"), "updatedAt", finished, "finishedAt",
                     finished, "cpuCount", json_integer_value(json_object_get(build, "cpus")),
                     "memoryMB", json_integer_value(json_object_get(build, "memory_mb")),
                     "envdVersion", ENVD_VERSION);
}

static json_t *tags_of_build(const json_t *template, const char *id) {
    json_t *list = json_array(), *tagged;
    const char *tag;
    json_object_foreach (json_object_get(template, "tags"), tag, tagged) {
        if (streq(json_text_at(tagged, "build"), id))
            json_array_append_new(list, json_string(tag));
    }
    return list;
}

static json_t *builds_to_json(const json_t *template) {
    json_t *list = json_array(), *build;
    const char *id;
    json_object_foreach (json_object_get(template, "builds"), id, build) {
        json_t *shown = build_to_json(id, build);
        json_object_set_new(shown, "tags", tags_of_build(template, id));
        json_array_insert_new(list, 0, shown);
    }
    return list;
}

/* As its default build, or else its latest. NULL if it has none. */
static json_t *template_to_json(const json_t *template) {
    cleanup_json json_t *builds = builds_to_json(template);
    const char *name = json_text_at(template, "name");
    const char *id =
        template_build_id(template, name) ?: json_text_at(json_array_get(builds, 0), "buildID");
    if (!id[0])
        return NULL;
    json_t *shown = build_to_json(id, json_object_get(json_object_get(template, "builds"), id));
    json_object_update_new(
        shown, json_pack("{sb ss ss sb s[s] s[s] sn sn si si sI ss}", "isDefault", false,
                         "templateID", name, "createdAt", json_text_at(template, "created_at"),
                         "public", false, "names", name, "aliases", name, "createdBy",
                         "lastSpawnedAt", "spawnCount", 0, "diskSizeMB", 0, "buildCount",
                         (json_int_t)json_array_size(builds), "buildStatus", "ready"));
    return shown;
}

static json_t *whole_to_json(const json_t *template) {
    json_t *shown = template_to_json(template);
    json_object_set_new(shown, "builds", builds_to_json(template));
    return shown;
}

static json_t *tags_to_json(const json_t *template) {
    json_t *list = json_array(), *tagged;
    const char *tag;
    json_object_foreach (json_object_get(template, "tags"), tag, tagged) {
        json_array_append_new(list, json_pack("{ss ss ss}", "tag", tag, "buildID",
                                              json_text_at(tagged, "build"), "createdAt",
                                              json_text_at(tagged, "created_at")));
    }
    return list;
}

static void show(Call *call, json_t *(*to_json)(const json_t *template)) {
    cleanup_json json_t *template = NULL;
    Error error = {ENOENT, "the template has no tagged build"};
    json_t *shown = template_open(call->tenant, call->params[0], &template, &error) < 0
                        ? NULL
                        : to_json(template);
    if (shown)
        call_reply_json(call, 200, shown);
    else
        e2b_fail(call, &error);
}

void e2b_template(Call *call) {
    show(call, whole_to_json);
}

void e2b_builds(Call *call) {
    show(call, builds_to_json);
}

void e2b_tags(Call *call) {
    show(call, tags_to_json);
}

static int collect_templates(const Tenant *tenant, const char *query, json_t *list, Error *error) {
    cleanup_strv Strv names = {0};
    TRY(template_names(tenant, &names, error));
    STRV_FOREACH (name, &names) {
        cleanup_json json_t *template = NULL;
        int result = template_open(tenant, name, &template, error);
        TRY(result == -ENOENT ? 0 : result);
        json_array_append_new(list, template ? template_to_json(template) : NULL);
    }
    return 0;
}

void e2b_templates(Call *call) {
    e2b_reply_with_page(call, collect_templates);
}

static int add_tags(Call *call, Error *error) {
    cleanup_json json_t *template = NULL;
    cleanup_strv Strv tags = {0};
    const char *target = "";
    TRY(json_field_string(call->json, "target", &target, error));
    TRY(template_read_tags(call->json, &tags, error));
    TRY(template_open(call->tenant, target, &template, error));
    const char *id = template_build_id(template, target);
    if (!id)
        return fail(error, ENOENT, "there is no build \"%.200s\"", target);
    TRY(template_tag(call->tenant, target, id, NULL, &tags, error));
    call_reply_json(call, 201, json_pack("{ss so}", "buildID", id, "tags", json_from_strv(&tags)));
    return 0;
}

void e2b_add_tags(Call *call) {
    Error error;
    if (add_tags(call, &error) < 0)
        e2b_fail(call, &error);
}

void e2b_remove_tags(Call *call) {
    cleanup_strv Strv tags = {0};
    Error error;
    if (template_read_tags(call->json, &tags, &error) < 0 ||
        template_untag(call->tenant, json_text_at(call->json, "name"), &tags, &error) < 0)
        e2b_fail(call, &error);
    else
        call_reply(call, 204, NULL, NULL, 0);
}
