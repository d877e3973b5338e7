/* The built-in filter refuses every other ABI, so a profile's `architectures` and `archMap` add
 * nothing. Conditions on capabilities are judged for a process that has none. libseccomp is given
 * numbers from our own table, so the calls that it knows by name make no difference. */
#include "confine/seccomp/profile_compiler.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/json.h"
#include "confine/seccomp/table.h"

#define ARGUMENTS_MAX 6
#define ERRNO_MAX 4095

typedef struct Constant {
    const char *name;
    uint32_t value;
} Constant;

static const Constant ACTIONS[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {"SCMP_ACT_LOG", SCMP_ACT_LOG},
    {0},
};
static const Constant OPERATORS[] = {
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

typedef struct Filter {
    scmp_filter_ctx context;
    uint32_t default_action;
} Filter;

typedef struct ProfileRule {
    uint32_t action;
    struct scmp_arg_cmp comparisons[ARGUMENTS_MAX];
    unsigned comparison_count;
    bool any_of; /* two comparisons of one argument are alternatives, as they are for runc */
} ProfileRule;

static void filter_clear(Filter *filter) {
    if (filter->context)
        seccomp_release(filter->context);
}

/* Go writes null for an empty list. */
static const json_t *member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int check_object(const json_t *value, const char *const *keys, Error *error) {
    if (!json_is_object(value))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(value));
    return json_check_keys(value, keys, error);
}

static int read_list(const json_t *object, const char *key, const json_t **out, Error *error) {
    *out = member(object, key);
    if (*out && !json_is_array(*out))
        return fail(error, EINVAL, "%s: expected a list, not %s", key, json_type_name(*out));
    return 0;
}

static int read_strings(const json_t *object, const char *key, Strv *out, Error *error) {
    const json_t *list;
    TRY(read_list(object, key, &list, error));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_c_string(json_array_get(list, i));
        if (!text)
            return fail(error, EINVAL, "%s: expected a list of strings", key);
        strv_add(out, text);
    }
    return 0;
}

/* Leaves `*out` alone if the key is absent. */
static int read_number(const json_t *object, const char *key, json_int_t max, uint64_t *out,
                       Error *error) {
    const json_t *value = member(object, key);
    json_int_t number = json_integer_value(value);
    if (value && (!json_is_integer(value) || number < 0 || number > max))
        return fail(error, EINVAL, "%s: expected a whole number between 0 and %lld", key, max);
    if (value)
        *out = (uint64_t)number;
    return 0;
}

static int read_constant(const json_t *object, const char *key, const Constant *table,
                         uint32_t *out, Error *error) {
    const char *name = json_c_string(member(object, key));
    cleanup_strv Strv names = {0};
    for (; table->name; table++) {
        *out = table->value;
        if (name && streq(name, table->name))
            return 0;
        strv_add(&names, table->name);
    }
    cleanup_free char *all = strv_join(&names, ", ");
    return fail(error, EINVAL, "%s: expected one of %s, not %.100s", key, all,
                name ? name : json_type_name(member(object, key)));
}

static int read_action(const json_t *object, const char *key, const char *errno_key, uint32_t *out,
                       Error *error) {
    const char *name = json_c_string(member(object, key));
    if (name && (streq(name, "SCMP_ACT_NOTIFY") || streq(name, "SCMP_ACT_TRACE")))
        return fail(error, EINVAL,
                    "%s: %s needs a supervisor, which hutch does not offer; use SCMP_ACT_ERRNO",
                    key, name);
    uint64_t code = EPERM;
    TRY(read_constant(object, key, ACTIONS, out, error));
    TRY(read_number(object, errno_key, ERRNO_MAX, &code, error));
    if (*out == SCMP_ACT_ERRNO(0))
        *out = SCMP_ACT_ERRNO(code);
    return 0;
}

static int read_comparison(const json_t *object, ProfileRule *rule, Error *error) {
    TRY(check_object(object, (const char *[]){"index", "value", "valueTwo", "op", "comment", NULL},
                     error));
    uint64_t index = 0, value = 0, value_two = 0;
    uint32_t op;
    TRY(read_number(object, "index", ARGUMENTS_MAX - 1, &index, error));
    TRY(read_number(object, "value", INT64_MAX, &value, error));
    TRY(read_number(object, "valueTwo", INT64_MAX, &value_two, error));
    TRY(read_constant(object, "op", OPERATORS, &op, error));
    if (rule->comparison_count == ARGUMENTS_MAX)
        return fail(error, EINVAL, "a rule has at most %d", ARGUMENTS_MAX);
    for (unsigned i = 0; i < rule->comparison_count; i++)
        rule->any_of |= rule->comparisons[i].arg == index;
    rule->comparisons[rule->comparison_count++] =
        (struct scmp_arg_cmp){(unsigned)index, (enum scmp_compare)op, value, value_two};
    return 0;
}

/* Docker's name for this machine, which is Go's. */
static const char *native_arch(void) {
    return SYSCALL_ARCH == AUDIT_ARCH_AARCH64 ? "arm64" : "amd64";
}

static int kernel_is_at_least(const json_t *value, bool *out, Error *error) {
    const char *version = json_c_string(value);
    if (!version || !strchr(version, '.') || version[strspn(version, "0123456789.")])
        return fail(error, EINVAL, "minKernel: expected a version such as \"4.8\"");
    struct utsname system;
    if (uname(&system) < 0)
        return fail_errno(error, "cannot find the kernel's version");
    *out = strverscmp(system.release, version) >= 0;
    return 0;
}

/* Counts the conditions of `includes` or `excludes` that hold here, and those that do not. */
static int judge_conditions(const json_t *object, unsigned *holding, unsigned *failing,
                            Error *error) {
    if (!object)
        return 0;
    cleanup_strv Strv arches = {0}, caps = {0};
    TRY(check_object(object, (const char *[]){"arches", "caps", "minKernel", NULL}, error));
    TRY(read_strings(object, "arches", &arches, error));
    TRY(read_strings(object, "caps", &caps, error));
    *failing += caps.count > 0;
    if (arches.count > 0)
        ++*(strv_contains(&arches, native_arch()) ? holding : failing);
    if (member(object, "minKernel")) {
        bool recent = false;
        TRY(kernel_is_at_least(member(object, "minKernel"), &recent, error));
        ++*(recent ? holding : failing);
    }
    return 0;
}

static bool permits(uint32_t action) {
    return action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG;
}

static int add_rule(const Filter *filter, const ProfileRule *rule, const char *name, Error *error) {
    int number = syscall_number(name);
    /* Leaving a name out is safe only if the default then refuses the call. */
    if (number == SYSCALL_UNKNOWN && !permits(rule->action) && permits(filter->default_action))
        return fail(error, EINVAL,
                    "the syscall \"%.100s\" is unknown to hutch, so it cannot be refused", name);
    if (number < 0 || rule->action == filter->default_action)
        return 0;
    unsigned group = rule->any_of ? 1 : rule->comparison_count, done = 0;
    do {
        int result = seccomp_rule_add_array(filter->context, rule->action, number, group,
                                            rule->comparisons + done);
        if (result < 0)
            return fail(error, EINVAL, "libseccomp refuses the rule for %s: %s", name,
                        result == -EEXIST ? "it conflicts with an earlier one" : strerror(-result));
        done += group;
    } while (done < rule->comparison_count);
    return 0;
}

static int read_rule(const Filter *filter, const json_t *object, Error *error) {
    static const char *const keys[] = {"name", "names",    "action",   "errnoRet", "errno",
                                       "args", "includes", "excludes", "comment",  NULL};
    ProfileRule rule = {0};
    cleanup_strv Strv names = {0};
    const json_t *arguments;
    TRY(check_object(object, keys, error));
    TRY(read_action(object, "action", "errnoRet", &rule.action, error));
    TRY(read_strings(object, "names", &names, error));
    if (json_c_string(member(object, "name")))
        strv_add(&names, json_c_string(member(object, "name")));
    if (names.count == 0)
        return fail(error, EINVAL, "it needs \"names\", a list of syscalls");
    TRY(read_list(object, "args", &arguments, error));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (read_comparison(json_array_get(arguments, i), &rule, error) < 0)
            return fail_prefix(error, "args");

    unsigned against = 0, ignored = 0;
    if (judge_conditions(member(object, "includes"), &ignored, &against, error) < 0)
        return fail_prefix(error, "includes");
    if (judge_conditions(member(object, "excludes"), &against, &ignored, error) < 0)
        return fail_prefix(error, "excludes");
    if (against > 0)
        return 0;
    STRV_FOREACH (name, &names)
        TRY(add_rule(filter, &rule, name, error));
    return 0;
}

static int read_profile(Filter *filter, const json_t *profile, Error *error) {
    /* defaultErrno, like a rule's errno, is Podman's name for the number beside it. */
    static const char *const keys[] = {"defaultAction", "defaultErrnoRet", "defaultErrno",
                                       "syscalls",      "architectures",   "archMap",
                                       "flags",         "comment",         NULL};
    const json_t *rules;
    TRY(check_object(profile, keys, error));
    TRY(read_action(profile, "defaultAction", "defaultErrnoRet", &filter->default_action, error));
    TRY(read_list(profile, "syscalls", &rules, error));
    /* libseccomp would ask the kernel which actions it has. Every supported kernel has these. */
    seccomp_api_set(3);
    if (!(filter->context = seccomp_init(filter->default_action)))
        return fail(error, EINVAL, "libseccomp refuses the default action");
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (read_rule(filter, json_array_get(rules, i), error) < 0)
            return fail_prefix(error, "syscalls: item %zu", i + 1);
    return 0;
}

static int export_filter(const Filter *filter, Buf *out, Error *error) {
    cleanup_close int fd = memory_file("filter", "", 0, error);
    TRY(fd);
    int result = seccomp_export_bpf(filter->context, fd);
    if (result == 0)
        result = lseek(fd, 0, SEEK_SET) < 0
                     ? -errno
                     : read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), out);
    if (result == -EFBIG)
        return fail(error, E2BIG, "it needs more than the kernel's %d instructions", BPF_MAXINSNS);
    return result < 0 ? fail(error, -result, "cannot write the filter: %s", strerror(-result)) : 0;
}

int profile_compile(const char *text, size_t size, Buf *out, Error *error) {
    cleanup_json json_t *profile = NULL;
    cleanup(filter_clear) Filter filter = {0};
    TRY(json_parse(text, size, &profile, error));
    TRY(read_profile(&filter, profile, error));
    return export_filter(&filter, out, error);
}
