/* Each archive is unpacked in a stage of its own, from which COPY takes the files. */
#include "server/e2b/templates/dockerfile.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/dockerfile/parse.h"
#include "server/core/json_field.h"
#include "server/e2b/account.h"
#include "wire/places.h"

typedef struct Writer {
    Translation *out;
    json_t *settings;
    size_t step;
    E2bAccount account;
} Writer;

void translation_clear(Translation *translation) {
    buf_clear(&translation->text);
    json_decref(translation->steps_by_line);
    strv_clear(&translation->archives);
}

static printf_like(2, 3) void add_line(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cleanup_free char *line = xvasprintf(format, arguments);
    va_end(arguments);
    buf_printf(&writer->out->text, "%s\n", line);
    json_array_append_new(writer->out->steps_by_line, json_integer((json_int_t)writer->step));
}

/* As a Dockerfile's word in double quotes. Only the characters of `special` lose their meaning. */
static char *quote(const char *text, const char *special) {
    cleanup_buf Buf word = {0};
    put_u8(&word, '"');
    for (const char *at = text; *at; at++) {
        if (strchr(special, *at))
            put_u8(&word, '\\');
        put_u8(&word, (uint8_t)*at);
    }
    put_u8(&word, '"');
    return buf_take(&word);
}

static char *quote_path(const char *path) {
    return quote(path, "\\\"$");
}

static void add_list(Writer *writer, const char *instruction, const Strv *words) {
    cleanup_json json_t *list = json_from_strv(words);
    cleanup_buf Buf text = {0};
    json_append(&text, list, 0);
    add_line(writer, "%s %s", instruction, buf_data(&text));
}

static const char *workdir_of(const Writer *writer) {
    return json_string_value(json_object_get(writer->settings, "workdir"));
}

static int check_one_line(const Strv *args, Error *error) {
    STRV_FOREACH (arg, args)
        if (strpbrk(arg, "\r\n"))
            return fail(error, EINVAL, "only a command may hold a line break");
    return 0;
}

/* Without a working folder, a command starts in its account's home. */
static int write_run(Writer *writer, const Strv *args, Error *error) {
    cleanup_strv Strv words = {0};
    E2bAccount account = writer->account;
    bool is_other = args->count > 1 && args->items[1][0];
    if (is_other) {
        TRY(e2b_account_named(args->items[1], &account, error));
        add_line(writer, "USER %s", account.user);
    }
    strv_split(&words, "/bin/bash -l -c", " ");
    if (workdir_of(writer))
        strv_add(&words, args->items[0]);
    else
        strv_addf(&words, "cd %s 2>/dev/null; %s", account.is_usual ? account.home : "~",
                  args->items[0]);
    add_list(writer, "RUN", &words);
    if (is_other)
        add_line(writer, "USER %s", writer->account.user);
    return 0;
}

/* The archive holds only what the pattern matched, so all beneath its fixed part is wanted. */
static char *source_of(const char *pattern, bool *is_folder) {
    size_t fixed = strcspn(pattern, "*?[{");
    *is_folder = pattern[fixed] != '\0';
    while (*is_folder && fixed > 0 && pattern[fixed - 1] != '/')
        fixed--;
    return xasprintf("/%.*s", (int)fixed, pattern);
}

static int write_copy(Writer *writer, const Strv *args, Error *error) {
    const char *owner =
        args->count > 2 && args->items[2][0] ? args->items[2] : writer->account.user;
    const char *mode = args->count > 3 ? args->items[3] : "", *to = args->items[1];
    if (mode[strspn(mode, "01234567")] || strpbrk(owner, " \t\v\f\\\"'$"))
        return fail(error, EINVAL, "COPY takes an owner's name and an octal mode");
    bool is_folder;
    cleanup_free char *source = source_of(args->items[0], &is_folder);
    is_folder |= text_ends_with(to, "/") || streq(path_basename(to), ".");
    cleanup_free char *path = e2b_path_from(workdir_of(writer) ?: writer->account.home, to);
    cleanup_free char *target = xasprintf("%s%s", path, is_folder ? "/" : "");
    cleanup_free char *instruction = xasprintf("COPY --from=files-%zu --chown=%s%s%s", writer->step,
                                               owner, *mode ? " --chmod=" : "", mode);
    cleanup_strv Strv words = {0};
    strv_take(&words, quote_path(source));
    strv_take(&words, quote_path(target));
    add_list(writer, instruction, &words);
    return 0;
}

/* A value may name earlier variables, as $PATH. */
static int write_env(Writer *writer, const Strv *args, Error *error) {
    if (args->count % 2)
        return fail(error, EINVAL, "ENV takes names and values in pairs");
    for (size_t i = 0; i < args->count; i += 2) {
        cleanup_free char *value = quote(args->items[i + 1], "\\\"");
        if (!args->items[i][0] || strpbrk(args->items[i], "= \t\v\f\\\"'$"))
            return fail(error, EINVAL, "\"%.100s\" cannot be a variable's name", args->items[i]);
        add_line(writer, "ENV %s=%s", args->items[i], value);
    }
    return 0;
}

static int write_workdir(Writer *writer, const Strv *args, Error *error) {
    cleanup_free char *joined = path_join(workdir_of(writer) ?: "/", args->items[0]);
    cleanup_free char *path = path_normalize(joined);
    if (strlen(path) >= PATH_MAX)
        return fail(error, EINVAL, "the working folder's path is over %d bytes", PATH_MAX - 1);
    cleanup_free char *word = quote_path(path);
    json_object_set_new(writer->settings, "workdir", json_from_text(path));
    add_line(writer, "WORKDIR %s", word);
    return 0;
}

static int write_user(Writer *writer, const Strv *args, Error *error) {
    TRY(e2b_account_named(args->items[0], &writer->account, error));
    json_object_set_new(writer->settings, "user", json_string(args->items[0]));
    add_line(writer, "USER %s", writer->account.user);
    return 0;
}

static const struct {
    const char *type;
    size_t least; /* of arguments */
    int (*write)(Writer *writer, const Strv *args, Error *error);
} STEPS[] = {
    {"RUN", 1, write_run},         {"COPY", 2, write_copy}, {"ENV", 0, write_env},
    {"WORKDIR", 1, write_workdir}, {"USER", 1, write_user},
};

static int write_step(Writer *writer, const json_t *step, Error *error) {
    cleanup_strv Strv args = {0};
    const char *type = json_text_at(step, "type");
    size_t i = 0;
    while (i < COUNT(STEPS) && !streq(STEPS[i].type, type))
        i++;
    if (i == COUNT(STEPS))
        return fail(error, EINVAL, "\"%.40s\" is not RUN, COPY, ENV, WORKDIR or USER", type);
    TRY(json_field_strings(step, "args", &args, error));
    if (args.count < STEPS[i].least)
        return fail(error, EINVAL, "%s needs %zu arguments", type, STEPS[i].least);
    TRY(STEPS[i].write == write_run ? 0 : check_one_line(&args, error));
    TRY(STEPS[i].write(writer, &args, error));
    if (buf_size(&writer->out->text) > DOCKERFILE_BYTES_MAX)
        return fail(error, EINVAL, "the steps come to a Dockerfile of over 1 MiB");
    return 0;
}

static void write_archive_stages(Writer *writer, const json_t *steps) {
    Strv *archives = &writer->out->archives;
    for (writer->step = 1; writer->step <= json_array_size(steps); writer->step++) {
        const json_t *step = json_array_get(steps, writer->step - 1);
        if (!streq(json_text_at(step, "type"), "COPY"))
            continue;
        add_line(writer, "FROM scratch AS files-%zu", writer->step);
        add_line(writer, "ADD %zu.tar /", archives->count);
        strv_add(archives, json_text_at(step, "filesHash"));
    }
}

static int write_base(Writer *writer, const char *image, Error *error) {
    const char *user = json_string_value(json_object_get(writer->settings, "user"));
    cleanup_strv Strv words = {0};
    writer->step = 0;
    TRY(image_check_name(image, error));
    add_line(writer, "FROM %s", image);
    if (!json_is_true(json_object_get(writer->settings, "has_user"))) {
        add_line(writer, "USER root");
        add_line(writer, "ENV E2B_SANDBOX=true");
        e2b_add_user_command(&words);
        add_list(writer, "RUN", &words);
        json_object_set_new(writer->settings, "has_user", json_true());
    }
    TRY(e2b_account_named(user ?: SANDBOX_USER, &writer->account, error));
    add_line(writer, "USER %s", writer->account.user);
    return 0;
}

int dockerfile_translate(const char *image, const json_t *steps, json_t *settings, Translation *out,
                         Error *error) {
    Writer writer = {out, settings};
    out->steps_by_line = json_array();
    write_archive_stages(&writer, steps);
    TRY(write_base(&writer, image, error));
    for (writer.step = 1; writer.step <= json_array_size(steps); writer.step++)
        if (write_step(&writer, json_array_get(steps, writer.step - 1), error) < 0)
            return fail_prefix(error, "step %zu", writer.step);
    return 0;
}
