/* `credentials`, to and from JSON and flags. An entry says where a secret is, and nothing here
 * reads one. Errors never repeat a source, since the user may have put the secret itself there by
 * mistake. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/net/network.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_SIZE_MAX 256
#define FORMAT_MAX 1024
#define KEY_SIZE_MIN 16

static const char *const SOURCE_PREFIXES[] = {
    [SOURCE_ENV] = "env:", [SOURCE_FILE] = "file:", [SOURCE_VAULT] = "vault:"};

/* These frame or route a message, which is the proxy's own business. */
static const char *const RESERVED_HEADERS[] = {
    "Host", "Content-Length", "Transfer-Encoding", "Connection",      "Upgrade",
    "TE",   "Trailer",        "Keep-Alive",        "Accept-Encoding", "Expect",
};

const char *const OVERRIDE_HEADERS[] = {
    "X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override",
    "X-Original-URL",         "X-Rewrite-URL", "X-Host",
    "X-Forwarded-Host",       "Forwarded",     NULL,
};

bool header_names_alike(const char *a, const char *b) {
    for (; *a && *b; a++, b++)
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
            !(strchr("-_.", *a) && strchr("-_.", *b)))
            return false;
    return *a == *b;
}

static void credential_clear(Credential *credential) {
    free(credential->header);
    free(credential->format);
    free(credential->from);
    free(credential->field);
    free(credential->env);
    if (credential->literal)
        explicit_bzero(credential->literal, strlen(credential->literal));
    free(credential->literal);
}

void network_remove_credential(Network *network, size_t index) {
    Credential *credential = &network->credentials[index];
    credential_clear(credential);
    memmove(credential, credential + 1, (--network->credential_count - index) * sizeof *credential);
}

static bool made_of(const char *text, const char *characters) {
    size_t size = strspn(text, characters);
    return size > 0 && size <= NAME_SIZE_MAX && !text[size];
}

static bool is_variable(const char *name) {
    return made_of(name, ALPHANUMERIC "_") && !isdigit((unsigned char)name[0]);
}

/* Keys are of mixed or lower case, or else long and unbroken. */
static bool looks_like_variable(const char *name) {
    return made_of(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") &&
           (strchr(name, '_') || strlen(name) < KEY_SIZE_MIN);
}

bool header_value_is_safe(const char *value, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)value[i]) && value[i] != '\t')
            return false;
    return true;
}

static int parse_vault_source(Credential *credential, const char *text, Error *error) {
    size_t size = strcspn(text, "#");
    credential->from = xmemdup(text, size);
    credential->field = xstrdup(text[size] ? text + size + 1 : "");
    cleanup_free char *path = xmemdup(text, strcspn(text, "?#"));
    const char *query = strchr(credential->from, '?');
    if (!made_of(path, ALPHANUMERIC "/_.-@") || text[0] == '/' || path_has_segment(path, "..") ||
        !made_of(credential->field, ALPHANUMERIC "_.-"))
        return fail(error, EINVAL, "expected vault:PATH#FIELD, as in vault:secret/data/api#token");
    if (query && (!made_of(query + 1, ALPHANUMERIC "_.-=&") || !strchr(query, '=')))
        return fail(error, EINVAL,
                    "expected a query such as vault:secret/data/api?version=2#token");
    return 0;
}

static int parse_source(Credential *credential, const char *text, const char *dir, Error *error) {
    const char *rest = NULL;
    for (size_t i = 0; i < COUNT(SOURCE_PREFIXES) && !rest; i++) {
        rest = text_after(text, SOURCE_PREFIXES[i]);
        credential->source = (SourceKind)i;
    }
    if (!rest || !rest[0] || strlen(rest) >= PATH_MAX / 2)
        return fail(error, EINVAL, "the source must be env:NAME, file:PATH or vault:PATH#FIELD");
    if (credential->source == SOURCE_VAULT)
        return parse_vault_source(credential, rest, error);
    if (credential->source == SOURCE_FILE)
        return user_path(rest, dir, &credential->from, error);
    if (!is_variable(rest))
        return fail(error, EINVAL, "a variable's name must follow env:");
    /* After env:$TOKEN, the secret would go to the log and the code as the name of a source. */
    if (!getenv(rest) && !looks_like_variable(rest))
        return fail(error, EINVAL,
                    "what follows env: is not set. Give a variable's name, with no $");
    credential->from = xstrdup(rest);
    return 0;
}

static int check_header(const Credential *credential, Error *error) {
    if (!made_of(credential->header, ALPHANUMERIC "-_."))
        return fail(error, EINVAL, "a header's name has only letters, digits, dots, - and _");
    for (size_t i = 0; i < COUNT(RESERVED_HEADERS); i++)
        if (header_names_alike(credential->header, RESERVED_HEADERS[i]))
            return fail(error, EINVAL, "the %s header cannot be set", RESERVED_HEADERS[i]);
    const char *format = credential->format, *slot = strstr(format, "{}");
    if (!slot || strstr(slot + 2, "{}") || strlen(format) > FORMAT_MAX ||
        !header_value_is_safe(format, strlen(format)))
        return fail(error, EINVAL, "the format must be one line that holds {} once");
    return 0;
}

/* Takes the contents of `credential` if it is sound. */
static int admit(Network *network, const char *host, Credential *credential, Error *error) {
    TRY(endpoint_parse_pattern(host, &credential->where, error));
    if (streq(credential->where.host, "*"))
        return fail(error, EINVAL, "a credential cannot go to every host");
    TRY(check_header(credential, error));
    if (credential->env && !is_variable(credential->env))
        return fail(error, EINVAL, "env must be a variable's name");
    if (network->credential_count >= NET_CREDENTIALS_MAX)
        return fail(error, EINVAL, "there are more than %d credentials", NET_CREDENTIALS_MAX);
    *APPEND(network->credentials, network->credential_count) = *credential;
    *credential = (Credential){0};
    return 0;
}

static int take_string(const json_t *object, const char *key, const char *fallback, char **out,
                       Error *error) {
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_null(value) && !json_c_string(value))
        return fail(error, EINVAL, "%s must be a string, not %s", key, json_type_name(value));
    *out = xstrdup(json_c_string(value) ? json_c_string(value) : fallback);
    return 0;
}

static int add_json_credential(Network *network, const json_t *object, const char *dir,
                               Error *error) {
    static const char *const keys[] = {"host", "from",      "header", "format",
                                       "env",  "plaintext", NULL};
    if (!json_is_object(object))
        return fail(error, EINVAL, "a credential is an object, not %s", json_type_name(object));
    TRY(json_check_keys(object, keys, error));
    const char *host = json_c_string(json_object_get(object, "host"));
    const char *from = json_c_string(json_object_get(object, "from"));
    if (!host || !from)
        return fail(error, EINVAL, "a credential needs the strings \"host\" and \"from\"");
    const json_t *plaintext = json_object_get(object, "plaintext");
    if (plaintext && !json_is_boolean(plaintext))
        return fail(error, EINVAL, "plaintext must be true or false");

    cleanup(credential_clear) Credential credential = {.plaintext = json_is_true(plaintext)};
    TRY(parse_source(&credential, from, dir, error));
    TRY(take_string(object, "header", "Authorization", &credential.header, error));
    TRY(take_string(object, "format", "Bearer {}", &credential.format, error));
    TRY(take_string(object, "env", NULL, &credential.env, error));
    return admit(network, host, &credential, error);
}

int network_set_credentials(Network *network, const json_t *list, const char *dir, Error *error) {
    if (!json_is_array(list))
        return fail(error, EINVAL, "expected a list, not %s", json_type_name(list));
    while (network->credential_count > 0)
        network_remove_credential(network, 0);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (add_json_credential(network, json_array_get(list, i), dir, error) < 0)
            return fail_prefix(error, "entry %zu", i + 1);
    return 0;
}

static int imply_rule(Network *network, const Credential *credential, Error *error) {
    for (size_t i = 0; i < network->rule_count; i++)
        if (!network->rules[i].implied &&
            streq(network->rules[i].where.host, credential->where.host))
            return 0;
    uint16_t ports[2];
    for (size_t i = credential_ports(credential, ports); i-- > 0;) {
        Rule rule = {.where = credential->where, .implied = true};
        rule.where.port = ports[i];
        RuleSet existing;
        network_rules_for(network, &rule.where, &existing);
        if (existing.count > 0)
            continue;
        if (network->rule_count >= NET_RULES_MAX)
            return fail(error, EINVAL, "there are more than %d rules", NET_RULES_MAX);
        network_append_rule(network, &rule);
    }
    return 0;
}

static int add_flag_option(json_t *object, char *option, Error *error) {
    char *value = strchr(option, '=');
    if (value)
        *value++ = '\0';
    if (streq(option, "plaintext") && (!value || streq(value, "true") || streq(value, "false")))
        return json_object_set_new(object, option, json_boolean(!value || streq(value, "true")));
    if (!value || !(streq(option, "header") || streq(option, "format") || streq(option, "env")))
        return fail(error, EINVAL, "the options are header=H, format=F, env=NAME and plaintext");
    return json_object_set_new(object, option, json_from_text(value));
}

int network_add_credential(Network *network, const char *text, Error *error) {
    cleanup_strv Strv parts = {0};
    strv_split(&parts, text, ",");
    char *source = parts.count > 0 ? strchr(parts.items[0], '=') : NULL;
    if (!source)
        return fail(error, EINVAL, "expected HOST=SOURCE, as in api.example.com=env:API_TOKEN");
    *source++ = '\0';
    cleanup_json json_t *object = json_pack("{so so}", "host", json_from_text(parts.items[0]),
                                            "from", json_from_text(source));
    for (size_t i = 1; i < parts.count; i++)
        TRY(add_flag_option(object, parts.items[i], error));
    TRY(add_json_credential(network, object, NULL, error));
    return imply_rule(network, &network->credentials[network->credential_count - 1], error);
}

int network_add_literal(Network *network, const char *host, const char *header, const char *value,
                        bool masked, Error *error) {
    for (const char *const *name = OVERRIDE_HEADERS; *name; name++)
        if (header_names_alike(header, *name))
            return fail_as(error, ERROR_DENIED, "the %s header could lead past the server's rules",
                           *name);
    size_t size = strlen(value);
    if (size == 0 || size > NET_SECRET_MAX || !header_value_is_safe(value, size))
        return fail(error, EINVAL, "a header's value is one line of 1 to %d bytes",
                    (int)NET_SECRET_MAX);
    cleanup(credential_clear) Credential credential = {
        .header = xstrdup(header),
        .format = xstrdup("{}"),
        .source = SOURCE_LITERAL,
        .literal = xstrdup(value),
        .plaintext = true,
        .unmasked = !masked,
    };
    return admit(network, host, &credential, error);
}

char *credential_source_name(const Credential *credential) {
    if (credential->source == SOURCE_LITERAL)
        return xstrdup("literal");
    return xasprintf("%s%s%s%s", SOURCE_PREFIXES[credential->source], credential->from,
                     credential->field ? "#" : "", credential->field ? credential->field : "");
}

json_t *network_credentials_json(const Network *network) {
    json_t *list = json_array();
    for (size_t i = 0; i < network->credential_count; i++) {
        const Credential *credential = &network->credentials[i];
        char host[ENDPOINT_TEXT_SIZE];
        cleanup_free char *from = credential_source_name(credential);
        json_array_append_new(list, json_pack("{ss ss so so ss? sb}", "host",
                                              endpoint_format(&credential->where, 0, host),
                                              "header", credential->header, "format",
                                              json_from_text(credential->format), "from",
                                              json_from_text(from), "env", credential->env,
                                              "plaintext", credential->plaintext));
    }
    return list;
}

const Credential *network_unleased_credential(const Network *network) {
    for (size_t i = 0; i < network->credential_count; i++)
        if (network->credentials[i].source != SOURCE_VAULT)
            return &network->credentials[i];
    return NULL;
}

const Credential *network_vault_credential(const Network *network) {
    for (size_t i = 0; i < network->credential_count; i++)
        if (network->credentials[i].source == SOURCE_VAULT)
            return &network->credentials[i];
    return NULL;
}
