#include "server/core/request.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "packages/requirements.h"
#include "server/core/json_field.h"

/* A policy is copied, compared and recorded on the loop for as long as it is used. */
#define POLICY_WEIGHT_MAX (2 * MIB)
#define LABELS_MAX 64
#define LABEL_BYTES_MAX 1024

/* What is not forbidden is the client's mistake, whatever its errno would mean for a file. */
static int refuse(Error *error) {
    if (error->kind == ERROR_DENIED || error->kind == ERROR_MOUNT_REFUSED)
        return fail_as(error, ERROR_DENIED, "%s", error->message);
    return fail(error, EINVAL, "%s", error->message);
}

int request_check_policy_size(const json_t *asked, Error *error) {
    if (json_weight(asked, POLICY_WEIGHT_MAX) > POLICY_WEIGHT_MAX)
        return fail(error, EMSGSIZE, "policy: it is over %d MiB", (int)(POLICY_WEIGHT_MAX / MIB));
    return 0;
}

int request_narrow(const Ceiling *ceiling, Policy *sandbox, const json_t *asked, Policy **out,
                   Error *error) {
    TRY(request_check_policy_size(asked, error));
    int result = sandbox ? policy_narrow_call(ceiling, sandbox, asked, out, error)
                         : policy_narrow(ceiling, asked, out, error);
    if (result == 0)
        return 0;
    error_prefix(error, "policy");
    return refuse(error);
}

int request_policy(const Service *service, const Box *box, const json_t *asked, Policy **out,
                   Error *error) {
    return request_narrow(service->config->ceiling, box ? sandbox_policy(box->sandbox) : NULL,
                          asked, out, error);
}

int request_language(const Service *service, const char *name, const Language **out, Error *error) {
    if (language_by_name(service->engine->languages, name ?: "python", out, error) < 0)
        return refuse(error);
    return 0;
}

int request_packages(const Service *service, const json_t *body, Strv *out, Error *error) {
    TRY(json_field_strings(body, "packages", out, error));
    if (packages_check_names(out, error) < 0)
        return refuse(error);
    return ceiling_check_packages(service->config->ceiling, out, error) < 0 ? refuse(error) : 0;
}

int request_snapshot(const Tenant *tenant, const json_t *body, Snapshot **out, json_t **asked,
                     Error *error) {
    const char *name = NULL;
    TRY(json_field_string(body, "snapshot", &name, error));
    if (!name || (*asked && !json_is_object(*asked)))
        return 0;
    TRY(snapshot_open(tenant->name, name, out, error));
    json_t *both = json_object();
    json_object_update_new(both, json_deep_copy(json_object_get((*out)->record, "policy")));
    json_object_update_new(both, *asked);
    *asked = both;
    return 0;
}

int request_snapshot_packages(const Service *service, const Snapshot *from, Strv *out,
                              Error *error) {
    return from ? request_packages(service, from->record, out, error) : 0;
}

int request_metadata(const json_t *body, json_t **metadata, Error *error) {
    const char *key;
    json_t *value;
    TRY(json_field_object(body, "metadata", metadata, error));
    json_object_foreach (*metadata, key, value) {
        if (json_object_size(*metadata) > LABELS_MAX || !json_c_string(value) ||
            strlen(key) + json_string_length(value) > LABEL_BYTES_MAX)
            return fail(error, EINVAL,
                        "\"metadata\" may hold %d strings, each of up to %d bytes with its name",
                        LABELS_MAX, LABEL_BYTES_MAX);
    }
    return 0;
}

static int read_program(const Service *service, const json_t *body, RunRequest *out, Error *error) {
    const char *language = NULL;
    if (!json_field_get(body, "code") == !json_field_get(body, "command"))
        return fail(error, EINVAL, "give either \"code\" or \"command\"");
    TRY(json_field_string(body, "language", &language, error));
    if (json_field_get(body, "code")) {
        TRY(json_field_bytes(body, "code", NULL, &out->code, error));
        if (buf_size(&out->code) > RUN_CODE_MAX)
            return fail(error, EMSGSIZE, "\"code\" is over %d MiB", (int)(RUN_CODE_MAX / MIB));
        TRY(request_language(service, language, &out->language, error));
    } else {
        TRY(json_field_strings(body, "command", &out->args, error));
        if (out->args.count == 0 || !*out->args.items[0])
            return fail(error, EINVAL, "\"command\" must begin with a program");
        if (language)
            return fail(error, EINVAL, "\"language\" goes with \"code\", not with \"command\"");
    }
    TRY(json_field_strings(body, "args", &out->args, error));
    return run_check_arguments(&out->args, error);
}

static int read_phase(const json_t *body, RunRequest *out, Error *error) {
    const char *phase = NULL;
    TRY(json_field_string(body, "phase", &phase, error));
    if (!phase)
        return 0;
    if (!streq(phase, "compile") && !streq(phase, "run"))
        return fail(error, EINVAL, "\"phase\" must be \"compile\" or \"run\"");
    out->part = streq(phase, "run") ? RECIPE_RUN : RECIPE_COMPILE;
    return 0;
}

static int read_input_file(const json_t *entry, InputFile *file, Error *error) {
    const char *path = "";
    bool executable = false;
    TRY(json_fields_check(entry, "it", KEYS("path", "text", "base64", "executable"), error));
    TRY(json_field_require(entry, "path", error));
    TRY(json_field_string(entry, "path", &path, error));
    if (path_check_relative(path, error) < 0)
        return fail(error, EINVAL, "%s", error->message);
    file->path = path_normalize(path);
    if (streq(file->path, "."))
        return fail(error, EINVAL, "\"path\" must name a file");
    if (!json_field_get(entry, "text") && !json_field_get(entry, "base64"))
        return fail(error, EINVAL, "give \"text\" or \"base64\"");
    TRY(json_field_bool(entry, "executable", &executable, error));
    file->mode = executable ? S_IFREG | 0755 : 0;
    return json_field_bytes(entry, "text", "base64", &file->contents, error);
}

int request_files(const json_t *body, InputFile **out, size_t *count, Error *error) {
    json_t *files = NULL;
    cleanup_json json_t *seen = json_object();
    TRY(json_field_list(body, "files", RUN_FILES_MAX, &files, error));
    for (size_t i = 0; i < json_array_size(files); i++) {
        InputFile *file = APPEND(*out, *count);
        if (read_input_file(json_array_get(files, i), file, error) < 0)
            return fail_prefix(error, "files[%zu]", i);
        if (json_object_get(seen, file->path))
            return fail(error, EINVAL, "files[%zu]: \"%.200s\" is given twice", i, file->path);
        json_object_set_new(seen, file->path, json_true());
    }
    return 0;
}

int request_run(const Service *service, const json_t *body, RunRequest *out, Error *error) {
    bool return_files = false;
    TRY(json_fields_check(body, "the body",
                          KEYS("code", "language", "command", "args", "stdin", "stdin_base64",
                               "files", "return_files", "packages", "policy", "snapshot", "phase"),
                          error));
    TRY(read_program(service, body, out, error));
    TRY(read_phase(body, out, error));
    TRY(json_field_bytes(body, "stdin", "stdin_base64", &out->input, error));
    TRY(request_files(body, &out->files, &out->file_count, error));
    TRY(json_field_bool(body, "return_files", &return_files, error));
    out->file_return = return_files ? FILES_INLINE : FILES_LISTED;
    return request_packages(service, body, &out->packages, error);
}
