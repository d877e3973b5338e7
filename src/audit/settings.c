#include "audit/settings.h"

#include "base/dirs.h"
#include "base/path.h"

#define CONFIG_MAX MIB

static const AuditSettings DEFAULTS = {
    .keep_code = true, .code_bytes = 64 * KIB, .rotate_bytes = 64 * MIB, .keep_files = 32};

/* Null gives 0 where `optional` allows it. */
static int read_number(const json_t *object, const char *key, double min, double max, bool optional,
                       double *out, Error *error) {
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    if (value && !(optional && json_is_null(value)) && (number < min || number > max))
        return fail(error, EINVAL, "%s: expected a number between %.15g and %.15g%s", key, min, max,
                    optional ? ", or null" : "");
    if (value)
        *out = number;
    return 0;
}

static int read_kb(const json_t *object, const char *key, double min, double max, size_t *bytes,
                   Error *error) {
    double kb = (double)*bytes / KIB;
    TRY(read_number(object, key, min, max, false, &kb, error));
    *bytes = (size_t)(kb * KIB);
    return 0;
}

static int read_object(const json_t *object, AuditSettings *out, Error *error) {
    static const char *const keys[] = {"code",      "code_kb",   "output_kb",
                                       "plots_kb",  "rotate_mb", "keep_files",
                                       "keep_days", "sync",      NULL};
    if (!json_is_object(object))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(object));
    TRY(json_check_keys(object, keys, error));

    const json_t *code = json_object_get(object, "code"), *sync = json_object_get(object, "sync");
    const char *mode = code ? json_c_string(code) : "full";
    if (!mode || (!streq(mode, "full") && !streq(mode, "hash")))
        return fail(error, EINVAL, "code: expected \"full\" or \"hash\"");
    if (sync && !json_is_boolean(sync))
        return fail(error, EINVAL, "sync: expected true or false, not %s", json_type_name(sync));
    out->keep_code = streq(mode, "full");
    out->sync = json_is_true(sync);

    TRY(read_kb(object, "code_kb", 1, 16384, &out->code_bytes, error));
    TRY(read_kb(object, "output_kb", 0, 1024, &out->output_bytes, error));
    TRY(read_kb(object, "plots_kb", 0, 8192, &out->plot_bytes, error));

    double rotate_mb = (double)out->rotate_bytes / MIB;
    TRY(read_number(object, "rotate_mb", 0.001, 4096, false, &rotate_mb, error));
    out->rotate_bytes = (uint64_t)(rotate_mb * MIB);
    TRY(read_number(object, "keep_files", 1, 100000, true, &out->keep_files, error));
    return read_number(object, "keep_days", 1, 36500, true, &out->keep_days, error);
}

static int read_config_file(AuditSettings *out, Error *error) {
    cleanup_free char *dir = NULL;
    if (config_dir(&dir, NULL) < 0)
        return 0;
    cleanup_free char *path = path_join(dir, "config.json");
    cleanup_json json_t *config = NULL;
    Error problem;
    if (json_parse_file(path, CONFIG_MAX, &config, &problem) < 0)
        return problem.code == ENOENT || problem.code == ENOTDIR
                   ? 0
                   : fail(error, problem.code, "%s", problem.message);
    if (!json_is_object(config))
        return fail(error, EINVAL, "%s: expected an object, not %s", path, json_type_name(config));
    const json_t *object = json_object_get(config, "audit");
    if (object && read_object(object, out, error) < 0)
        return fail_prefix(error, "%s: audit", path);
    return 0;
}

int audit_settings_load(const json_t *object, AuditSettings *out, Error *error) {
    *out = DEFAULTS;
    if (!object)
        return read_config_file(out, error);
    return read_object(object, out, error) < 0 ? fail_prefix(error, "audit") : 0;
}
