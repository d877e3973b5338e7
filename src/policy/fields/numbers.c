/* The limits. JSON holds plain numbers in the unit that the key names; flags may add a unit. */
#include <strings.h>

#include "base/alloc.h"
#include "policy/field.h"

typedef struct Unit {
    const char *spellings; /* between spaces */
    double factor;
} Unit;

static const Unit TIME_UNITS[] = {
    {"ms", 0.001}, {"s sec", 1}, {"m min", 60}, {"h", 60 * 60}, {"d", 24 * 60 * 60}, {0},
};
static const Unit SIZE_UNITS[] = {
    {"b", 1},
    {"k kb ki kib", KIB},
    {"m mb mi mib", MIB},
    {"g gb gi gib", KIB * MIB},
    {"t tb ti tib", MIB * MIB},
    {0},
};
static const Unit NO_UNITS[] = {{0}};

static double factor_of(const char *suffix, const Unit *units) {
    for (; units->spellings; units++) {
        cleanup_strv Strv spellings = {0};
        strv_split(&spellings, units->spellings, " ");
        STRV_FOREACH (spelling, &spellings)
            if (strcasecmp(spelling, suffix) == 0)
                return units->factor;
    }
    return 0;
}

/* Gives the value in multiples of `base`, which is also what a number without a unit means. */
static int parse_quantity(const char *text, const Unit *units, double base, const char *examples,
                          double *out, Error *error) {
    /* strtod() alone would also take signs, hex, "inf" and "nan". */
    size_t size = strspn(text, "0123456789.");
    cleanup_free char *digits = xmemdup(text, size);
    char *end;
    double number = strtod(digits, &end);
    const char *suffix = text + size + strspn(text + size, " ");
    double factor = suffix[0] ? factor_of(suffix, units) : base;
    if (size == 0 || *end || factor == 0)
        return fail(error, EINVAL, "expected %s, not \"%.100s\"", examples, text);
    *out = number * factor / base;
    return 0;
}

static int check_range(const Field *field, double value, const char *unit, Error *error) {
    if (value >= field->min && value <= field->max)
        return 0;
    return fail(error, EINVAL, "must be between %.15g and %.15g%s, not %.15g", field->min,
                field->max, unit, value);
}

static int check_ceiling(const Field *field, double asked, double max, Error *error) {
    if (asked <= max)
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "%s of %.15g is above the limit of %.15g; max.%s would allow it", field->key,
                   asked, max, field->key);
}

static json_t *number_to_json(double value) {
    return value == (double)(json_int_t)value ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *range_schema(const Field *field, json_t *type) {
    return json_pack("{so so so}", "type", type, "minimum", number_to_json(field->min), "maximum",
                     number_to_json(field->max));
}

/* Whole numbers */

static int set_whole(const Field *field, Policy *policy, double value, const char *unit,
                     Error *error) {
    TRY(check_range(field, value, unit, error));
    if (value != (double)(uint64_t)value)
        return fail(error, EINVAL, "must be a whole number, not %.15g", value);
    *(uint64_t *)field_at(field, policy) = (uint64_t)value;
    return 0;
}

static uint64_t get_whole(const Field *field, const Policy *policy) {
    return *(const uint64_t *)field_at(field, policy);
}

static int whole_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                           Error *error) {
    if (!json_is_number(value))
        return field_wrong_type(value, "a number", error);
    return set_whole(field, policy, json_number_value(value), "", error);
}

static int count_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    double count;
    TRY(parse_quantity(text, NO_UNITS, 1, "a whole number", &count, error));
    return set_whole(field, policy, count, "", error);
}

/* 0.3g is no whole number of MB, and nobody means it to be. */
static int set_size(const Field *field, Policy *policy, double size, const char *unit,
                    Error *error) {
    TRY(check_range(field, size, unit, error));
    return set_whole(field, policy, (double)(uint64_t)size, unit, error);
}

static int mebibytes_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    double size;
    TRY(parse_quantity(text, SIZE_UNITS, MIB, "a size such as 512, 512m or 2GiB", &size, error));
    return set_size(field, policy, size, " MB", error);
}

static json_t *whole_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_integer((json_int_t)get_whole(field, policy));
}

static json_t *whole_schema(const Field *field) {
    return range_schema(field, json_string("integer"));
}

static int whole_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    return check_ceiling(field, (double)get_whole(field, asked),
                         (double)get_whole(field, ceiling->max), error);
}

const FieldType COUNT_TYPE = {whole_from_json, count_from_flag, whole_to_json, whole_schema,
                              .narrow = whole_narrow};
const FieldType MEBIBYTES_TYPE = {whole_from_json, mebibytes_from_flag, whole_to_json, whole_schema,
                                  .narrow = whole_narrow};
const FieldType OPERATOR_MEBIBYTES_TYPE = {whole_from_json, mebibytes_from_flag, whole_to_json,
                                           whole_schema};

/* output_bytes */

static int output_from_json(const Field *field, Policy *policy, const json_t *value,
                            const char *dir, Error *error) {
    policy->output_bytes_set = true;
    return whole_from_json(field, policy, value, dir, error);
}

static int output_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    double size;
    TRY(parse_quantity(text, SIZE_UNITS, 1, "a size such as 100000, 64k or 2MiB", &size, error));
    policy->output_bytes_set = true;
    return set_size(field, policy, size, " bytes", error);
}

const FieldType OUTPUT_TYPE = {output_from_json, output_from_flag, whole_to_json, whole_schema,
                               .narrow = whole_narrow};

/* cpus */

static int set_cpus(const Field *field, Policy *policy, double cpus, Error *error) {
    TRY(check_range(field, cpus, "", error));
    policy->cpus = cpus;
    return 0;
}

static int cpus_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                          Error *error) {
    if (!json_is_number(value))
        return field_wrong_type(value, "a number", error);
    return set_cpus(field, policy, json_number_value(value), error);
}

static int cpus_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    double cpus;
    TRY(parse_quantity(text, NO_UNITS, 1, "a number such as 0.5 or 2", &cpus, error));
    return set_cpus(field, policy, cpus, error);
}

static json_t *cpus_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return number_to_json(policy->cpus);
}

static json_t *cpus_schema(const Field *field) {
    return range_schema(field, json_string("number"));
}

static int cpus_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    return check_ceiling(field, asked->cpus, ceiling->max->cpus, error);
}

const FieldType CPUS_TYPE = {cpus_from_json, cpus_from_flag, cpus_to_json, cpus_schema,
                             .narrow = cpus_narrow};

/* Seconds, with 0 for no limit */

static double *seconds_at(const Field *field, const Policy *policy) {
    return field_at(field, policy);
}

static int seconds_from_json(const Field *field, Policy *policy, const json_t *value,
                             const char *dir, Error *error) {
    if (json_is_number(value))
        TRY(check_range(field, json_number_value(value), " seconds, or null", error));
    else if (!json_is_null(value))
        return field_wrong_type(value, "a number of seconds or null", error);
    *seconds_at(field, policy) = json_number_value(value);
    return 0;
}

static int seconds_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    double seconds = 0;
    if (!streq(text, "none")) {
        TRY(parse_quantity(text, TIME_UNITS, 1, "a time such as 30, 500ms, 2m or none", &seconds,
                           error));
        TRY(check_range(field, seconds, " seconds, or none", error));
    }
    *seconds_at(field, policy) = seconds;
    return 0;
}

static json_t *seconds_to_json(const Field *field, const Policy *policy, PolicyView view) {
    double seconds = *seconds_at(field, policy);
    return seconds > 0 ? number_to_json(seconds) : json_null();
}

static json_t *seconds_schema(const Field *field) {
    return range_schema(field, json_pack("[ss]", "number", "null"));
}

static int seconds_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    double seconds = *seconds_at(field, asked), max = *seconds_at(field, ceiling->max);
    if (max == 0)
        return 0;
    if (seconds == 0)
        return fail_as(error, ERROR_DENIED,
                       "%s of null is above the limit of %.15g; max.%s would allow it", field->key,
                       max, field->key);
    return check_ceiling(field, seconds, max, error);
}

const FieldType SECONDS_TYPE = {seconds_from_json, seconds_from_flag, seconds_to_json,
                                seconds_schema, .narrow = seconds_narrow};

/* timeout_s */

static int timeout_from_json(const Field *field, Policy *policy, const json_t *value,
                             const char *dir, Error *error) {
    policy->timeout_set = true;
    return seconds_from_json(field, policy, value, dir, error);
}

static int timeout_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    policy->timeout_set = true;
    return seconds_from_flag(field, policy, text, error);
}

const FieldType TIMEOUT_TYPE = {timeout_from_json, timeout_from_flag, seconds_to_json,
                                seconds_schema, .narrow = seconds_narrow};
