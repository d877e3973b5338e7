#include "run/plan/cdi.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/text.h"

#define FOLDERS "/etc/cdi:/var/run/cdi"
#define SPEC_BYTES_MAX (4 * MIB)
#define SPECS_MAX 256

typedef struct Registry {
    const char *folders;
    json_t *specs; /* a later one overrides an earlier */
    char *unread;  /* why a file was passed over, which may be why a name is missing */
} Registry;

static void registry_clear(Registry *registry) {
    json_decref(registry->specs);
    free(registry->unread);
}

/* One vendor's broken file must not keep another's devices from working. */
static void read_spec(Registry *registry, const char *path) {
    json_t *spec;
    Error why;
    if (!text_ends_with(path, ".json"))
        error_set(&why, ENOTSUP,
                  "%s is YAML, and hutch reads only JSON: have the vendor's tool write that, as "
                  "`nvidia-ctk cdi generate --output=/etc/cdi/nvidia.json` does",
                  path);
    else if (json_parse_file(path, SPEC_BYTES_MAX, &spec, &why) == 0) {
        json_array_append_new(registry->specs, spec);
        return;
    }
    registry->unread = registry->unread ?: xstrdup(why.message);
}

static int read_registry(Registry *registry, Error *error) {
    const char *given = getenv("HUTCH_CDI_PATH");
    *registry = (Registry){given && given[0] ? given : FOLDERS, json_array()};
    cleanup_strv Strv folders = {0};
    strv_split(&folders, registry->folders, ":");
    STRV_FOREACH (folder, &folders) {
        if (folder[0] != '/')
            return fail(error, EINVAL, "HUTCH_CDI_PATH must list absolute paths, not \"%.200s\"",
                        folder);
        cleanup_free char *pattern = xasprintf("%s/*.{json,yaml}", folder);
        cleanup(globfree) glob_t found = {0};
        glob(pattern, GLOB_BRACE, NULL, &found);
        if (found.gl_pathc > SPECS_MAX)
            return fail(error, E2BIG, "%s has more than %d specifications", folder, SPECS_MAX);
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_spec(registry, found.gl_pathv[i]);
    }
    return 0;
}

typedef struct Match {
    const json_t *spec, *device;
} Match;

static int refuse_unknown(const Registry *registry, const char *name, const Strv *known,
                          Error *error) {
    cleanup_free char *list = strv_join(known, ", ");
    return fail(error, ENODEV, "there is no device %s in %s%s%.300s%s%s", name, registry->folders,
                known->count ? "; there are " : "", list, registry->unread ? ". " : "",
                registry->unread ?: "");
}

static int find_device(const Registry *registry, const char *name, Match *out, Error *error) {
    cleanup_strv Strv known = {0};
    cleanup_free char *ending = xasprintf("/%s", name);
    for (size_t i = 0; i < json_array_size(registry->specs); i++) {
        const json_t *spec = json_array_get(registry->specs, i);
        const json_t *devices = json_object_get(spec, "devices");
        const char *kind = json_text_at(spec, "kind");
        for (size_t j = 0; j < json_array_size(devices); j++) {
            const json_t *device = json_array_get(devices, j);
            strv_addf(&known, "%s=%s", kind, json_text_at(device, "name"));
            const char *whole = known.items[known.count - 1];
            if (!streq(whole, name) && !text_ends_with(whole, ending))
                continue;
            if (out->spec && !streq(json_text_at(out->spec, "kind"), kind))
                return fail(error, EINVAL, "several vendors have %s; name one, as in --device %s",
                            name, whole);
            *out = (Match){spec, device};
        }
    }
    return out->spec ? 0 : refuse_unknown(registry, name, &known, error);
}

static void add_edits(json_t *list, const json_t *holder) {
    json_t *edits = json_object_get(holder, "containerEdits");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_get(list, i) == edits)
            return;
    json_array_append(list, edits);
}

int cdi_find_edits(const Strv *names, json_t **out, Error *error) {
    cleanup(registry_clear) Registry registry = {0};
    TRY(read_registry(&registry, error));
    cleanup_json json_t *list = json_array();
    STRV_FOREACH (name, names) {
        Match match = {0};
        TRY(find_device(&registry, name, &match, error));
        add_edits(list, match.spec);
        add_edits(list, match.device);
    }
    *out = TAKE(list);
    return 0;
}
