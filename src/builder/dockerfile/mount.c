#include "builder/dockerfile/mount.h"

#include <strings.h>

/* Those with no main name only say how a cache is shared or a mount is bounded, which changes
 * nothing where each RUN has a copy of its own. */
static const struct {
    const char *name, *main_name;
} OPTIONS[] = {
    {"type", "type"},
    {"target", "target"},
    {"dst", "target"},
    {"destination", "target"},
    {"source", "source"},
    {"src", "source"},
    {"from", "from"},
    {"uid", "uid"},
    {"gid", "gid"},
    {"mode", "mode"},
    {"id"},
    {"sharing"},
    {"size"},
    {"ro"},
    {"readonly"},
    {"rw"},
    {"readwrite"},
};

static int add_option(RunMount *mount, char *value, Error *error) {
    const char *name = strsep(&value, "=");
    for (size_t i = 0; i < COUNT(OPTIONS); i++) {
        if (strcasecmp(name, OPTIONS[i].name) != 0)
            continue;
        if (OPTIONS[i].main_name && !value)
            return fail(error, EINVAL, "the mount's option %s needs a value, after =", name);
        if (OPTIONS[i].main_name)
            env_putf(&mount->options, "%s=%s", OPTIONS[i].main_name, value);
        return 0;
    }
    return fail(error, EOPNOTSUPP, "the mount's option \"%.40s\" is not supported", name);
}

int run_mount_parse(const char *text, RunMount *out, Error *error) {
    cleanup_strv Strv fields = {0};
    strv_split(&fields, text, ",");
    const char *type = env_get(&fields, "type");
    out->binds = !type || streq(type, "bind");
    if (!out->binds && !streq(type, "cache") && !streq(type, "tmpfs"))
        return fail(error, EOPNOTSUPP, "RUN --mount=type=%.40s is not supported%s", type,
                    streq(type, "secret") ? "; grant a secret with --credential, which keeps it "
                                            "out of the step's reach"
                                          : "");
    for (size_t i = 0; i < fields.count; i++)
        TRY(add_option(out, fields.items[i], error));
    if (!env_get(&out->options, "target"))
        return fail(error, EINVAL, "a mount needs a target");
    if (!out->binds && (env_get(&out->options, "from") || env_get(&out->options, "source")))
        return fail(error, EOPNOTSUPP, "a %s mount with from or source is not supported", type);
    return 0;
}

void run_mount_clear(RunMount *mount) {
    strv_clear(&mount->options);
}
