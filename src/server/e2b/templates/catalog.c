#include "server/e2b/templates/catalog.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/store.h"
#include "store/tree.h"

#define TEMPLATE_FORMAT 1
#define TEMPLATES_MAX 1000 /* of one tenant */
#define SUFFIX ".json"

char *template_bare_name(const char *reference) {
    const char *name = path_basename(reference);
    return xmemdup(name, strcspn(name, ":"));
}

int template_check_name(const char *what, const char *name, Error *error) {
    if (snapshot_check_name(name, NULL) == 0)
        return 0;
    return fail(error, EINVAL,
                "%s has 1 to 100 letters, digits or any of . _ -, and begins with neither . nor -; "
                "not \"%.100s\"",
                what, name);
}

bool template_is_builtin(const char *name) {
    return streq(name, DEFAULT_TEMPLATE) || streq(name, "code-interpreter-v1");
}

static int not_found(const char *reference, Error *error) {
    return fail(error, ENOENT, "there is no template \"%.200s\"", reference);
}

static int folder_path(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, "templates");
    return 0;
}

static int record_path(const Tenant *tenant, const char *reference, char **out, Error *error) {
    cleanup_free char *folder = NULL, *name = template_bare_name(reference);
    if (template_check_name("", name, NULL) < 0)
        return not_found(reference, error);
    TRY(folder_path(&folder, error));
    *out = xasprintf("%s/%s=%s" SUFFIX, folder, tenant->name, name);
    return 0;
}

int template_open(const Tenant *tenant, const char *reference, json_t **out, Error *error) {
    cleanup_free char *path = NULL;
    cleanup_json json_t *template = NULL;
    TRY(record_path(tenant, reference, &path, error));
    int result = store_read_record(AT_FDCWD, path, &template, error);
    TRY(result == -ENOENT ? not_found(reference, error) : result);
    if (store_check_version(template, TEMPLATE_FORMAT, error) < 0)
        return fail_prefix(error, "the template %.200s", reference);
    *out = TAKE(template);
    return 0;
}

int template_names(const Tenant *tenant, Strv *out, Error *error) {
    cleanup_free char *folder = NULL, *start = xasprintf("%s=", tenant->name);
    TRY(folder_path(&folder, error));
    cleanup_dir DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot list %s", folder);
    for (const char *entry; (entry = next_entry(entries));) {
        const char *name = text_after(entry, start);
        if (name && text_ends_with(name, SUFFIX))
            strv_take(out, xmemdup(name, strlen(name) - strlen(SUFFIX)));
    }
    strv_sort(out);
    return 0;
}

const char *template_build_id(const json_t *template, const char *reference) {
    const char *colon = strchr(reference, ':'), *tag = colon ? colon + 1 : DEFAULT_TAG;
    const json_t *tagged = json_object_get(json_object_get(template, "tags"), tag);
    const char *id = tagged ? json_text_at(tagged, "build") : tag;
    return json_object_get(json_object_get(template, "builds"), id) ? id : NULL;
}

int template_find_build(const Tenant *tenant, const char *reference, json_t **out, Error *error) {
    cleanup_json json_t *template = NULL;
    cleanup_free char *name = template_bare_name(reference);
    int result = template_open(tenant, reference, &template, error);
    TRY(result == -ENOENT ? 0 : result);
    const char *id = template_build_id(template, reference);
    if (id)
        *out = json_incref(json_object_get(json_object_get(template, "builds"), id));
    bool is_default = !strchr(reference, ':') || text_ends_with(reference, ":" DEFAULT_TAG);
    return id || (is_default && template_is_builtin(name)) ? 0 : not_found(reference, error);
}

static void drop_untagged_builds(json_t *template) {
    json_t *builds = json_object_get(template, "builds"), *kept = json_object(), *tagged;
    const char *tag;
    json_object_foreach (json_object_get(template, "tags"), tag, tagged) {
        const char *id = json_text_at(tagged, "build");
        json_object_set(kept, id, json_object_get(builds, id));
    }
    json_object_set_new(template, "builds", kept);
}

static int store(const Tenant *tenant, json_t *template, Error *error) {
    cleanup_free char *path = NULL;
    cleanup_buf Buf text = {0};
    drop_untagged_builds(template);
    json_append(&text, template, JSON_INDENT(2));
    if (json_object_size(json_object_get(template, "tags")) > TAGS_MAX ||
        buf_size(&text) > STORE_RECORD_MAX)
        return fail(error, E2BIG, "a template has at most %d tags, in 1 MiB; remove some",
                    TAGS_MAX);
    TRY(record_path(tenant, json_text_at(template, "name"), &path, error));
    cleanup_free char *folder = path_dirname(path), *draft = xasprintf("%s.new", path);
    TRY(make_dirs(folder, 0700, error));
    unlink(draft);
    TRY(write_new_file(AT_FDCWD, draft, 0600, buf_data(&text), buf_size(&text), error));
    return rename(draft, path) < 0 ? fail_errno(error, "cannot write %s", path) : 0;
}

static int new_template(const Tenant *tenant, const char *name, const char *now, json_t **out,
                        Error *error) {
    cleanup_strv Strv names = {0};
    TRY(template_names(tenant, &names, error));
    if (names.count >= TEMPLATES_MAX)
        return fail(error, EDQUOT, "this token has its %d templates; delete one", TEMPLATES_MAX);
    *out = json_pack("{si ss ss s{} s{}}", "version", TEMPLATE_FORMAT, "name", name, "created_at",
                     now, "tags", "builds");
    return 0;
}

int template_tag(const Tenant *tenant, const char *name, const char *build_id, json_t *build,
                 const Strv *tags, Error *error) {
    cleanup_json json_t *template = NULL;
    char now[TIMESTAMP_SIZE];
    timestamp_format(clock_unix(), now);
    int result = template_open(tenant, name, &template, error);
    TRY(result == -ENOENT && build ? new_template(tenant, name, now, &template, error) : result);
    if (build)
        json_object_set(json_object_get(template, "builds"), build_id, build);
    STRV_FOREACH (tag, tags)
        json_object_set_new(json_object_get(template, "tags"), tag,
                            json_pack("{ss ss}", "build", build_id, "created_at", now));
    return store(tenant, template, error);
}

int template_untag(const Tenant *tenant, const char *name, const Strv *tags, Error *error) {
    cleanup_json json_t *template = NULL;
    TRY(template_open(tenant, name, &template, error));
    STRV_FOREACH (tag, tags)
        if (json_object_del(json_object_get(template, "tags"), tag) < 0)
            return fail(error, ENOENT, "the template has no tag \"%s\"", tag);
    return store(tenant, template, error);
}

int template_delete(const Tenant *tenant, const char *reference, Error *error) {
    cleanup_free char *path = NULL;
    TRY(record_path(tenant, reference, &path, error));
    if (strchr(reference, ':') && !text_ends_with(reference, ":" DEFAULT_TAG))
        return fail(error, EINVAL, "this would delete every tag; give the name alone to do so");
    if (unlink(path) == 0)
        return 0;
    return errno == ENOENT ? not_found(reference, error)
                           : fail_errno(error, "cannot remove %s", path);
}
