/* The table of languages. The user's entries come before the built-in ones, so they win every
 * lookup; an entry with a built-in name changes only the keys that it gives. */
#include "language/language.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "language/placeholders.h"
#include "language/shebang.h"

#define TABLE_BYTES_MAX MIB
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789+#._-"

static const unsigned char BUILT_IN[] = {
#include "languages.json.inc"
};

struct Languages {
    Language *items;
    size_t count; /* 0 until the table is needed */
};

typedef enum LanguageFieldType {
    FIELD_STRING,
    FIELD_LIST,
    FIELD_SWITCH,
    FIELD_STEPS,
    FIELD_VARIANT
} LanguageFieldType;

static const struct Field {
    const char *key;
    LanguageFieldType type;
    size_t offset;
} FIELDS[] = {
    {"aliases", FIELD_LIST, offsetof(Language, aliases)},
    {"extensions", FIELD_LIST, offsetof(Language, extensions)},
    {"shebangs", FIELD_LIST, offsetof(Language, shebangs)},
    {"source_name", FIELD_STRING, offsetof(Language, source_name)},
    {"programs", FIELD_LIST, offsetof(Language, programs)},
    {"search", FIELD_LIST, offsetof(Language, search)},
    {"tools", FIELD_LIST, offsetof(Language, tools)},
    {"install", FIELD_STRING, offsetof(Language, install)},
    {"executes", FIELD_LIST, offsetof(Language, executes)},
    {"env", FIELD_LIST, offsetof(Language, env)},
    {"workspace_exec", FIELD_SWITCH, offsetof(Language, workspace_exec)},
    {"shell", FIELD_SWITCH, offsetof(Language, is_shell)},
    {"driver", FIELD_STRING, offsetof(Language, driver)},
    {"steps", FIELD_STEPS, offsetof(Language, recipe)},
    {"module", FIELD_SWITCH, offsetof(Language, is_module)},
    {"wasm", FIELD_VARIANT, offsetof(Language, wasm)},
};

void recipe_clear(Recipe *recipe) {
    for (size_t i = 0; i < COUNT(recipe->steps); i++)
        strv_clear(&recipe->steps[i]);
    recipe->count = 0;
}

static void language_clear(Language *language) {
    free(language->name);
    for (size_t i = 0; i < COUNT(FIELDS); i++) {
        void *member = (char *)language + FIELDS[i].offset;
        if (FIELDS[i].type == FIELD_STRING)
            free_p(member);
        else if (FIELDS[i].type == FIELD_LIST)
            strv_clear(member);
    }
    recipe_clear(&language->recipe);
    if (language->wasm)
        language_clear(language->wasm);
    free(language->wasm);
}

static int parse_list(const json_t *value, Strv *out, Error *error) {
    if (!json_is_array(value))
        return fail(error, EINVAL, "expected a list of strings, not %s", json_type_name(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *item = json_c_string(json_array_get(value, i));
        if (!item || !item[0])
            return fail(error, EINVAL, "item %zu must be a string that is not empty", i + 1);
        strv_add(out, item);
    }
    return 0;
}

static int parse_steps(const json_t *value, Recipe *out, Error *error) {
    out->count = json_array_size(value);
    if (out->count == 0 || out->count > RECIPE_STEPS_MAX)
        return fail(error, EINVAL, "expected a list of 1 to %d commands", RECIPE_STEPS_MAX);
    for (size_t i = 0; i < out->count; i++) {
        TRY(parse_list(json_array_get(value, i), &out->steps[i], error));
        if (out->steps[i].count == 0)
            return fail(error, EINVAL, "command %zu is empty", i + 1);
        TRY(placeholders_check(&out->steps[i], error));
    }
    return 0;
}

static int parse_field(LanguageFieldType type, const json_t *value, void *member, Error *error) {
    switch (type) {
    case FIELD_STRING:
        if (!json_is_null(value) && !(*(char **)member = xstrdup(json_c_string(value))))
            return fail(error, EINVAL, "expected a string, not %s", json_type_name(value));
        return 0;
    case FIELD_SWITCH:
        if (!json_is_boolean(value))
            return fail(error, EINVAL, "expected true or false, not %s", json_type_name(value));
        *(bool *)member = json_is_true(value);
        return 0;
    case FIELD_LIST:
        return parse_list(value, member, error);
    case FIELD_STEPS:
        return parse_steps(value, member, error);
    case FIELD_VARIANT:
        return 0; /* see parse_variant() */
    }
    abort();
}

static const char *const DRIVERS[] = {"python", "javascript", "typescript", "bash", "r", "java"};

static int check_language(const Language *language, Error *error) {
    const char *file = language->source_name, *driver = language->driver;
    if ((language->programs.count == 0 && !language->is_module) || language->recipe.count == 0)
        return fail(error, EINVAL, "\"programs\" and \"steps\" are required");
    if (!file[0] || file[0] == '.' || strchr(file, '/'))
        return fail(error, EINVAL, "source_name: expected a plain file name, such as main.rb");
    bool is_known = !driver;
    for (size_t i = 0; !is_known && i < COUNT(DRIVERS); i++)
        is_known = streq(driver, DRIVERS[i]);
    if (!is_known)
        return fail(error, EINVAL,
                    "driver: expected python, javascript, typescript, bash, r, java or null");
    STRV_FOREACH (extension, &language->extensions)
        if (extension[0] != '.')
            return fail(error, EINVAL, "extensions: \"%.50s\" must begin with a dot", extension);
    STRV_FOREACH (assignment, &language->env)
        if (assignment[0] == '=' || !strchr(assignment, '='))
            return fail(error, EINVAL, "env: \"%.50s\" must be NAME=VALUE", assignment);
    return placeholders_check(&language->executes, error);
}

static int parse_language(const json_t *entry, Language *out, Error *error) {
    if (!out->name[0] || out->name[strspn(out->name, NAME_CHARACTERS)])
        return fail(error, EINVAL, "a name is made of lower-case letters, digits and + # . _ -");
    if (!json_is_object(entry))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(entry));
    const char *keys[COUNT(FIELDS) + 1] = {0};
    for (size_t i = 0; i < COUNT(FIELDS); i++)
        keys[i] = FIELDS[i].key;
    TRY(json_check_keys(entry, keys, error));

    out->workspace_exec = true;
    for (const struct Field *field = FIELDS; field < FIELDS + COUNT(FIELDS); field++) {
        const json_t *value = json_object_get(entry, field->key);
        if (value && parse_field(field->type, value, (char *)out + field->offset, error) < 0)
            return fail_prefix(error, "%s", field->key);
    }
    if (!out->source_name)
        out->source_name =
            xasprintf("main%s", out->extensions.count ? out->extensions.items[0] : "");
    return check_language(out, error);
}

static int parse_variant(const json_t *entry, Language *language, Error *error) {
    if (!entry || json_is_null(entry))
        return 0;
    language->wasm = NEW(Language);
    language->wasm->name = xstrdup(language->name);
    return parse_language(entry, language->wasm, error) < 0 ? fail_prefix(error, "wasm") : 0;
}

/* `table` is the user's, which this completes; or an empty object. */
static int parse_table(Languages *languages, json_t *table, Error *error) {
    cleanup_json json_t *built_in = NULL;
    TRY(json_parse(BUILT_IN, sizeof BUILT_IN, &built_in, error));
    if (!json_is_object(table))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(table));
    const char *name;
    json_t *entry;
    /* A file may be older than the built-in R, and run a program that its driver cannot. */
    if (json_object_get(json_object_get(table, "r"), "steps"))
        json_object_del(built_in, "r");
    json_object_foreach (table, name, entry)
        json_object_update_missing(entry, json_object_get(built_in, name));
    json_object_update_missing(table, built_in);
    json_object_foreach (table, name, entry) {
        Language *language = APPEND(languages->items, languages->count);
        language->name = xstrdup(name);
        if (parse_language(entry, language, error) < 0 ||
            parse_variant(json_object_get(entry, "wasm"), language, error) < 0)
            return fail_prefix(error, "%.50s", name);
    }
    return 0;
}

int languages_load(Languages **out, Error *error) {
    cleanup_free char *dir = NULL;
    cleanup_free char *path = config_dir(&dir, NULL) < 0 ? NULL : path_join(dir, "languages.json");
    cleanup_json json_t *table = NULL;
    if (path && access(path, F_OK) == 0)
        TRY(json_parse_file(path, TABLE_BYTES_MAX, &table, error));

    Languages *languages = NEW(Languages);
    if (table && parse_table(languages, table, error) < 0) {
        languages_free(languages);
        return fail_prefix(error, "%s", path);
    }
    *out = languages;
    return 0;
}

void languages_free(Languages *languages) {
    if (!languages)
        return;
    for (size_t i = 0; i < languages->count; i++)
        language_clear(&languages->items[i]);
    free(languages->items);
    free(languages);
}

const Language *language_at(const Languages *languages, size_t index) {
    if (languages->count == 0) {
        cleanup_json json_t *table = json_object();
        if (parse_table((Languages *)languages, table, &(Error){0}) < 0)
            abort();
    }
    return index < languages->count ? &languages->items[index] : NULL;
}

#define LANGUAGE_FOREACH(item, languages)                                                          \
    for (const Language *item = language_at(languages, 0); /* NOLINT(bugprone-macro-*) */          \
         (item) < (languages)->items + (languages)->count; (item)++)

int language_by_name(const Languages *languages, const char *name, const Language **out,
                     Error *error) {
    cleanup_strv Strv names = {0};
    cleanup_free char *lower = xstrdup(name);
    for (char *c = lower; *c; c++)
        *c = *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c;
    LANGUAGE_FOREACH(language, languages) {
        if (streq(language->name, lower) || strv_contains(&language->aliases, lower)) {
            *out = language;
            return 0;
        }
        strv_add(&names, language->name);
    }
    cleanup_free char *all = strv_join(&names, ", "), *shown = text_escape(name);
    return fail(error, EINVAL, "unknown language \"%.50s\"; the languages are %s", shown, all);
}

const Language *language_detect(const Languages *languages, const char *file_name,
                                const Buf *code) {
    const char *extension = file_name ? strrchr(path_basename(file_name), '.') : NULL;
    LANGUAGE_FOREACH(language, languages) {
        if ((extension && strv_contains(&language->extensions, extension)) ||
            (language->is_module && buf_size(code) >= 4 && !memcmp(buf_data(code), "\0asm", 4)))
            return language;
    }
    /* Case comes second, since .c is C and .C is C++. */
    LANGUAGE_FOREACH(language, languages) {
        STRV_FOREACH (known, &language->extensions)
            if (extension && strcasecmp(known, extension) == 0)
                return language;
    }
    cleanup_free char *program = shebang_program(buf_data(code), buf_size(code));
    if (program) {
        /* python3.12 is python. */
        char *name = program + (path_basename(program) - program);
        for (size_t end = strlen(name); end > 0 && strchr("0123456789.", name[end - 1]); end--)
            name[end - 1] = '\0';
        LANGUAGE_FOREACH(language, languages) {
            if (strv_contains(&language->shebangs, name))
                return language;
        }
    }
    const Language *python = NULL;
    language_by_name(languages, "python", &python, NULL);
    return python;
}

/* Only a file whose first line ends in CRLF is taken for one from Windows. Elsewhere a carriage
 * return is data, as in a here-document that holds an HTTP request. */
void language_clean_source(const Language *language, Buf *code) {
    if (language->is_module)
        return;
    buf_drain(code, utf8_bom(buf_data(code), buf_size(code)));
    const char *text = buf_data(code), *end = text + buf_size(code);
    const char *newline = memchr(text, '\n', buf_size(code));
    if (!newline || newline == text || newline[-1] != '\r')
        return;
    Buf clean = {0};
    for (const char *at; (at = memmem(text, (size_t)(end - text), "\r\n", 2)); text = at + 1)
        buf_add(&clean, text, (size_t)(at - text));
    buf_add(&clean, text, (size_t)(end - text));
    buf_clear(code);
    *code = clean;
}
