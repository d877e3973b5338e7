/* A Network as a whole: its life, its form on the way to the proxy, and the two settings for
 * company networks. */
#include "policy/net/network.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define PEM_BODY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"

void network_clear(Network *network) {
    network_clear_rules(network);
    while (network->credential_count > 0)
        network_remove_credential(network, network->credential_count - 1);
    free(network->credentials);
    free(network->pins);
    free(network->ca_file);
    free(network->ca_pem);
    free(network->proxy);
    *network = (Network){0};
}

void network_copy(Network *to, const Network *from) {
    cleanup_buf Buf flat = {0};
    put_network(&flat, from);
    Reader reader = reader_of(buf_data(&flat), buf_size(&flat));
    get_network(&reader, to);
    if (!reader_done(&reader))
        abort();
    for (size_t i = 0; i < to->credential_count; i++)
        to->credentials[i].literal = xstrdup(from->credentials[i].literal);
}

void put_endpoint(Buf *buf, const Endpoint *endpoint) {
    put_string(buf, endpoint->host);
    put_u16(buf, endpoint->port);
}

void get_endpoint(Reader *reader, Endpoint *endpoint) {
    cleanup_free char *host = get_string(reader, HOST_SIZE - 1);
    memcpy(endpoint->host, host, strlen(host) + 1);
    endpoint->port = get_u16(reader);
}

static char *get_optional(Reader *reader) {
    cleanup_free char *text = get_string(reader, 2 * NET_CA_MAX);
    return text[0] ? TAKE(text) : NULL;
}

static void put_credential(Buf *buf, const Credential *credential) {
    put_endpoint(buf, &credential->where);
    put_string(buf, credential->header);
    put_string(buf, credential->format);
    put_u8(buf, credential->source);
    put_string(buf, credential->from);
    put_string(buf, credential->field);
    put_string(buf, credential->env);
    put_u8(buf, credential->plaintext);
    put_u8(buf, credential->unmasked);
}

static void get_credential(Reader *reader, Credential *credential) {
    get_endpoint(reader, &credential->where);
    credential->header = get_string(reader, PATH_MAX);
    credential->format = get_string(reader, PATH_MAX);
    credential->source = get_u8(reader);
    credential->from = get_optional(reader);
    credential->field = get_optional(reader);
    credential->env = get_optional(reader);
    credential->plaintext = get_u8(reader);
    credential->unmasked = get_u8(reader);
    reader->bad |= credential->source > SOURCE_LITERAL || !strstr(credential->format, "{}") ||
                   (credential->source != SOURCE_LITERAL && !credential->from) ||
                   (credential->source == SOURCE_VAULT && !credential->field);
}

void put_network(Buf *buf, const Network *network) {
    put_u16(buf, (uint16_t)network->rule_count);
    for (size_t i = 0; i < network->rule_count; i++) {
        put_endpoint(buf, &network->rules[i].where);
        put_strv(buf, &network->rules[i].methods);
        put_strv(buf, &network->rules[i].paths);
        put_u8(buf, network->rules[i].implied);
        put_u8(buf, network->rules[i].unlisted);
        put_u8(buf, network->rules[i].from_group);
    }
    put_strv(buf, &network->groups);
    put_u16(buf, (uint16_t)network->pin_count);
    for (size_t i = 0; i < network->pin_count; i++) {
        put_endpoint(buf, &network->pins[i].name);
        put_endpoint(buf, &network->pins[i].address);
    }
    put_u16(buf, (uint16_t)network->credential_count);
    for (size_t i = 0; i < network->credential_count; i++)
        put_credential(buf, &network->credentials[i]);
    put_string(buf, network->ca_file);
    put_string(buf, network->ca_pem);
    put_string(buf, network->proxy);
    put_u64(buf, network->connections);
    put_u64(buf, network->requests);
    put_u64(buf, network->transfer_mb);
    put_u8(buf, network->leases_only);
}

static size_t get_count(Reader *reader, size_t max) {
    size_t count = get_u16(reader);
    reader->bad |= count > max;
    return reader->bad ? 0 : count;
}

void get_network(Reader *reader, Network *network) {
    for (size_t left = get_count(reader, NET_RULES_MAX); left > 0; left--) {
        Rule *rule = APPEND(network->rules, network->rule_count);
        get_endpoint(reader, &rule->where);
        get_strv(reader, &rule->methods);
        get_strv(reader, &rule->paths);
        rule->implied = get_u8(reader);
        rule->unlisted = get_u8(reader);
        rule->from_group = get_u8(reader);
    }
    get_strv(reader, &network->groups);
    for (size_t left = get_count(reader, NET_PINS_MAX); left > 0; left--) {
        Pin *pin = APPEND(network->pins, network->pin_count);
        get_endpoint(reader, &pin->name);
        get_endpoint(reader, &pin->address);
    }
    for (size_t left = get_count(reader, NET_CREDENTIALS_MAX); left > 0; left--)
        get_credential(reader, APPEND(network->credentials, network->credential_count));
    network->ca_file = get_optional(reader);
    network->ca_pem = get_optional(reader);
    network->proxy = get_optional(reader);
    network->connections = get_u64(reader);
    network->requests = get_u64(reader);
    network->transfer_mb = get_u64(reader);
    network->leases_only = get_u8(reader);
}

size_t pem_keep_certificates(Buf *out, const char *pem) {
    size_t count = 0;
    while ((pem = strstr(pem, PEM_BEGIN))) {
        const char *body = pem + strlen(PEM_BEGIN);
        const char *end = text_after(body + strspn(body, PEM_BODY), PEM_END);
        if (end) {
            buf_printf(out, "%.*s\n", (int)(end - pem), pem);
            count++;
        }
        pem = body;
    }
    return count;
}

int network_set_ca_file(Network *network, const char *path, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_buf Buf certificates = {0};
    if (path) {
        TRY(read_file(AT_FDCWD, path, NET_CA_MAX, &text, error));
        /* The sandbox will see these, and such files often hold the private key as well. */
        if (pem_keep_certificates(&certificates, buf_data(&text)) == 0)
            return fail(error, EINVAL, "%s holds no certificate in PEM form", path);
    }
    free(network->ca_file);
    free(network->ca_pem);
    network->ca_file = xstrdup(path);
    network->ca_pem = path ? buf_take(&certificates) : NULL;
    return 0;
}

int upstream_proxy_parse(const char *url, Endpoint *endpoint, char **login, Error *error) {
    const char *authority = text_after(url, "http://");
    if (!authority || strlen(url) > PATH_MAX)
        return fail(error, EINVAL, "expected http://[USER:PASSWORD@]HOST:PORT");
    const char *at = strrchr(authority, '@');
    cleanup_free char *bare = xasprintf("http://%s", at ? at + 1 : authority);
    Url parsed;
    TRY(url_parse(bare, &parsed, error));
    if (parsed.rest[0] && !streq(parsed.rest, "/"))
        return fail(error, EINVAL, "a proxy's URL has no path");
    *endpoint = parsed.endpoint;
    *login = at ? xmemdup(authority, (size_t)(at - authority)) : NULL;
    if (*login && percent_decode(*login) < 0) {
        free(TAKE(*login));
        return fail(error, EINVAL, "the user name or password holds a control character");
    }
    return 0;
}

int network_set_proxy(Network *network, const char *url, Error *error) {
    Endpoint endpoint;
    cleanup_free char *login = NULL;
    if (url)
        TRY(upstream_proxy_parse(url, &endpoint, &login, error));
    free(network->proxy);
    network->proxy = xstrdup(url);
    return 0;
}
