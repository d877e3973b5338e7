#include "builder/settings.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"

#define VARIABLES_BYTES_MAX (512 * KIB)
#define PORTS_MAX 65536

/* Takes `value`. */
static int set(const Step *step, const char *key, json_t *value) {
    json_object_set_new(step->stage->config, key, value);
    return 0;
}

static json_t *member(const Step *step, const char *key, json_type type) {
    json_t *value = json_object_get(step->stage->config, key);
    if (!value || json_typeof(value) != type)
        set(step, key, value = type == JSON_OBJECT ? json_object() : json_array());
    return value;
}

static int put_variable(Strv *variables, const char *name, const char *value, Error *error) {
    if (!name[0] || strchr(name, '='))
        return fail(error, EINVAL, "\"%.100s\" cannot be a variable's name", name);
    env_putf(variables, "%s=%s", name, value);
    size_t bytes = 0;
    STRV_FOREACH (assignment, variables)
        bytes += strlen(assignment);
    if (variables->count > VARIABLES_MAX || bytes > VARIABLES_BYTES_MAX)
        return fail(error, E2BIG, "there are more than %d variables, or 512 KB of them",
                    VARIABLES_MAX);
    return 0;
}

/* --build-arg wins, then the default, then what an ARG before the first FROM gave. */
int step_arg(Step *step, Error *error) {
    Build *build = step->build;
    STRV_FOREACH (word, &step->instruction->words) {
        const char *equals = strchrnul(word, '=');
        cleanup_free char *name = xmemdup(word, (size_t)(equals - word)), *by_default = NULL;
        const char *value = env_get(&build->request->args, name);
        if (value)
            env_putf(&build->declared_args, "%s=", name);
        else if (*equals)
            TRY(step_expand(step, equals + 1, &by_default, error));
        value = value ?: by_default ?: env_get(&build->global_args, name);
        if (value)
            TRY(put_variable(&step->stage->args, name, value, error));
    }
    return 0;
}

int step_env(Step *step, Error *error) {
    cleanup_strv Strv words = {0};
    TRY(step_expand_all(step, &step->instruction->words, &words, error));
    for (size_t i = 0; i < words.count; i += 2)
        TRY(put_variable(&step->stage->env, words.items[i], words.items[i + 1], error));
    return 0;
}

int step_label(Step *step, Error *error) {
    cleanup_strv Strv words = {0};
    TRY(step_expand_all(step, &step->instruction->words, &words, error));
    for (size_t i = 0; i < words.count; i += 2)
        json_object_set_new(member(step, "Labels", JSON_OBJECT), words.items[i],
                            json_from_text(words.items[i + 1]));
    return 0;
}

/* As the label that has taken its place. */
int step_maintainer(Step *step, Error *error) {
    json_object_set_new(member(step, "Labels", JSON_OBJECT), "maintainer",
                        json_from_text(step->instruction->rest));
    return 0;
}

static int set_expanded(const Step *step, const char *key, Error *error) {
    cleanup_free char *value = NULL;
    TRY(step_expand(step, step->instruction->rest, &value, error));
    if (strpbrk(value, " \t"))
        return fail(error, EINVAL, "expected one word, not \"%.100s\"", value);
    return set(step, key, json_from_text(value));
}

int step_user(Step *step, Error *error) {
    return set_expanded(step, "User", error);
}

int step_stopsignal(Step *step, Error *error) {
    return set_expanded(step, "StopSignal", error);
}

int step_shell(Step *step, Error *error) {
    return set(step, "Shell", json_from_strv(&step->instruction->words));
}

static json_t *command_of(const Step *step) {
    const Instruction *instruction = step->instruction;
    if (instruction->is_json)
        return json_from_strv(&instruction->words);
    cleanup_strv Strv words = {0};
    stage_shell(step->stage, &words);
    strv_add(&words, instruction->rest);
    return json_from_strv(&words);
}

int step_cmd(Step *step, Error *error) {
    step->stage->has_own_cmd = true;
    return set(step, "Cmd", command_of(step));
}

/* An inherited CMD held the arguments of another entry point. */
int step_entrypoint(Step *step, Error *error) {
    if (!step->stage->has_own_cmd)
        json_object_del(step->stage->config, "Cmd");
    return set(step, "Entrypoint", command_of(step));
}

static int add_ports(json_t *ports, const char *text, Error *error) {
    cleanup_free char *copy = xstrdup(text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    char *protocol = copy, *last = strsep(&protocol, "/");
    /* Docker takes a port of the host's before a colon, and ignores it. */
    last = strrchr(last, ':') ? strrchr(last, ':') + 1 : last;
    const char *first = strsep(&last, "-"), *kind = protocol ?: "tcp";
    uint64_t low, high;
    if (!text_to_u64(first, 65535, &low) || !text_to_u64(last ?: first, 65535, &high) ||
        high < low || (!streq(kind, "tcp") && !streq(kind, "udp") && !streq(kind, "sctp")))
        return fail(error, EINVAL, "expected a port such as 80, 53/udp or 8000-8010, not \"%.40s\"",
                    text);
    for (uint64_t port = low; port <= high; port++) {
        cleanup_free char *name = xasprintf("%u/%s", (unsigned)port, kind);
        json_object_set_new(ports, name, json_object());
    }
    return 0;
}

int step_expose(Step *step, Error *error) {
    cleanup_strv Strv words = {0}, ports = {0};
    json_t *exposed = member(step, "ExposedPorts", JSON_OBJECT);
    TRY(step_expand_all(step, &step->instruction->words, &words, error));
    STRV_FOREACH (word, &words)
        strv_split(&ports, word, " \t");
    STRV_FOREACH (port, &ports) {
        TRY(add_ports(exposed, port, error));
        if (json_object_size(exposed) > PORTS_MAX)
            return fail(error, E2BIG, "more than %d ports are exposed", PORTS_MAX);
    }
    return 0;
}

int step_volume(Step *step, Error *error) {
    cleanup_strv Strv paths = {0};
    TRY(step_expand_all(step, &step->instruction->words, &paths, error));
    if (strv_contains(&paths, ""))
        return fail(error, EINVAL, "a volume's path is empty");
    STRV_FOREACH (path, &paths)
        json_object_set_new(member(step, "Volumes", JSON_OBJECT), path, json_object());
    return 0;
}

/* Go's durations, such as 1m30s. */
static bool to_nanoseconds(const char *text, uint64_t *out) {
    static const struct {
        const char *name;
        double nanoseconds;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {0}};
    double total = 0;
    for (const char *at = streq(text, "0") ? "" : text; *at;) {
        size_t digits = strspn(at, "0123456789."), unit = 0;
        while (units[unit].name && !text_after(at + digits, units[unit].name))
            unit++;
        if (digits == 0 || !units[unit].name)
            return false;
        total += strtod(at, NULL) * units[unit].nanoseconds;
        at += digits + strlen(units[unit].name);
    }
    *out = (uint64_t)MIN(total, 1e18);
    return text[0] && total <= 1e18;
}

static bool to_count(const char *text, uint64_t *out) {
    return text_to_u64(text, INT32_MAX, out);
}

int step_healthcheck(Step *step, Error *error) {
    static const struct {
        const char *flag, *key, *example;
        bool (*read)(const char *text, uint64_t *out);
    } options[] = {
        {"interval", "Interval", "1m30s", to_nanoseconds},
        {"timeout", "Timeout", "30s", to_nanoseconds},
        {"start-period", "StartPeriod", "30s", to_nanoseconds},
        {"start-interval", "StartInterval", "5s", to_nanoseconds},
        {"retries", "Retries", "3", to_count},
    };
    const Instruction *instruction = step->instruction;
    cleanup_strv Strv test = {0};
    strv_add(&test, instruction->is_json ? "CMD" : instruction->rest[0] ? "CMD-SHELL" : "NONE");
    strv_extend(&test, &instruction->words);
    if (!instruction->is_json && instruction->rest[0])
        strv_add(&test, instruction->rest);
    cleanup_json json_t *check = json_pack("{so}", "Test", json_from_strv(&test));
    for (size_t i = 0; i < COUNT(options); i++) {
        const char *text = instruction_flag(instruction, options[i].flag);
        uint64_t value;
        if (text && !options[i].read(text, &value))
            return fail(error, EINVAL, "--%s takes a value such as %s, not \"%.40s\"",
                        options[i].flag, options[i].example, text);
        if (text)
            json_object_set_new(check, options[i].key, json_integer((json_int_t)value));
    }
    return set(step, "Healthcheck", TAKE(check));
}

int step_onbuild(Step *step, Error *error) {
    cleanup_free char *text =
        xasprintf("%s%s", step->instruction->rest, step->instruction->heredoc_lines);
    json_array_append_new(member(step, "OnBuild", JSON_ARRAY), json_from_text(text));
    return 0;
}
