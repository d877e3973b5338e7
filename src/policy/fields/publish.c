/* `publish`. It opens a port of the host's, so no request may set it. */
#include "policy/fields/publish.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/field.h"

#define PUBLISHED_MAX 64

/* Takes what follows the last colon off `text`, which becomes NULL if there is no colon. */
static const char *take_last(char **text) {
    char *colon = strrchr(*text, ':');
    if (!colon)
        return TAKE(*text);
    *colon = '\0';
    return colon + 1;
}

static bool read_address(char *text, Publication *out) {
    struct in6_addr ignored;
    bool bracketed = text[0] == '[' && text_ends_with(text, "]");
    if (bracketed)
        *strrchr(text++, ']') = '\0';
    snprintf(out->address, sizeof out->address, "%s", text);
    return inet_pton(bracketed ? AF_INET6 : AF_INET, text, &ignored) == 1;
}

int publication_parse(const char *text, Publication *out, Error *error) {
    cleanup_free char *copy = xstrdup(text);
    char *rest = copy;
    uint64_t port = 0, host_port = 0;
    *out = (Publication){"127.0.0.1"};
    bool good = text_to_u64(take_last(&rest), UINT16_MAX, &port) && port > 0;
    host_port = port;
    good &= !rest || (text_to_u64(take_last(&rest), UINT16_MAX, &host_port) && host_port > 0);
    if (!good || (rest && !read_address(rest, out)))
        return fail(error, EINVAL,
                    "expected [[ADDRESS:]HOSTPORT:]PORT, such as 5173 or 0.0.0.0:8080:80, not "
                    "\"%.100s\"",
                    text);
    out->port = (uint16_t)port;
    out->host_port = (uint16_t)host_port;
    return 0;
}

static int publish_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    Publication wanted, earlier;
    TRY(publication_parse(text, &wanted, error));
    STRV_FOREACH (other, &policy->publish)
        if (publication_parse(other, &earlier, NULL) == 0 && earlier.port == wanted.port)
            return fail(error, EINVAL, "port %u is published twice", wanted.port);
    if (policy->publish.count == PUBLISHED_MAX)
        return fail(error, EINVAL, "at most %d ports can be published", PUBLISHED_MAX);
    strv_add(&policy->publish, text);
    return 0;
}

static int publish_from_json(const Field *field, Policy *policy, const json_t *list,
                             const char *dir, Error *error) {
    if (!json_is_array(list))
        return field_wrong_type(list, "a list", error);
    strv_clear(&policy->publish);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        cleanup_free char *number = xasprintf("%lld", json_integer_value(item));
        const char *text = number;
        if ((!json_is_integer(item) && field_string(item, &text, error) < 0) ||
            publish_from_flag(field, policy, text, error) < 0)
            return fail_prefix(error, "item %zu", i + 1);
    }
    return 0;
}

static json_t *publish_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_strv(&policy->publish);
}

static json_t *publish_schema(const Field *field) {
    return json_pack("{ss si s{s[ss]}}", "type", "array", "maxItems", PUBLISHED_MAX, "items",
                     "type", "string", "integer");
}

const FieldType PUBLISH_TYPE = {publish_from_json, publish_from_flag, publish_to_json,
                                publish_schema,    field_copy_strv,   field_clear_strv};
