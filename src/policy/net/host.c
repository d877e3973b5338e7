/* Reads and writes hosts, ports and URLs. Whatever is doubtful is an error, never a guess. */
#include "policy/net/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

#define LABEL_MAX 63

static int check_labels(const char *name, Error *error) {
    for (const char *label = name;; label++) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if ((unsigned char)label[size] >= 0x80)
            return fail(error, EINVAL, "write an international name in its xn-- form");
        if (label[size] != '.' && label[size] != '\0')
            return fail(error, EINVAL, "a host name has only letters, digits, dots, - and _");
        if (size == 0 || size > LABEL_MAX || label[0] == '-')
            return fail(
                error, EINVAL,
                "each part of a host name has 1 to 63 characters and does not start with -");
        label += size;
        if (!*label)
            return 0;
    }
}

/* Resolvers and browsers take such a name for an address: 2130706433, 0x7f.1, 0177.0.0.1. */
static bool ends_in_number(const char *name) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    const char *hex = text_after(last, "0x");
    return hex ? !hex[strspn(hex, "0123456789abcdef")] : !last[strspn(last, "0123456789")];
}

int host_canonical(const char *text, size_t size, char out[static HOST_SIZE], Error *error) {
    if (size > 1 && text[size - 1] == '.')
        size--;
    if (size == 0 || size >= HOST_SIZE || memchr(text, '\0', size))
        return fail(error, EINVAL, "a host name has 1 to %d characters", HOST_SIZE - 1);
    for (size_t i = 0; i < size; i++)
        out[i] = (char)tolower((unsigned char)text[i]);
    out[size] = '\0';

    if (strchr(out, ':')) {
        struct in6_addr address;
        if (!address_parse(out, &address))
            return fail(error, EINVAL, "not an IPv6 address");
        address_format(&address, out);
        return 0;
    }
    TRY(check_labels(out, error));
    if (ends_in_number(out)) {
        struct in_addr address;
        if (!inet_aton(out, &address))
            return fail(error, EINVAL, "neither a host name nor an IPv4 address");
        inet_ntop(AF_INET, &address, out, HOST_SIZE);
    }
    return 0;
}

static int parse_port(const char *rest, uint16_t *port, Error *error) {
    uint64_t number = 0;
    if (*rest && (*rest != ':' || !text_to_u64(rest + 1, UINT16_MAX, &number) || number == 0))
        return fail(error, EINVAL,
                    "a port is a number from 1 to 65535, and an IPv6 address goes in brackets");
    *port = (uint16_t)number;
    return 0;
}

int endpoint_parse(const char *text, Endpoint *out, Error *error) {
    if (text[0] != '[') {
        size_t size = strcspn(text, ":");
        TRY(parse_port(text + size, &out->port, error));
        return host_canonical(text, size, out->host, error);
    }
    size_t size = strcspn(++text, "]");
    if (!text[size] || !memchr(text, ':', size))
        return fail(error, EINVAL, "brackets hold an IPv6 address");
    TRY(parse_port(text + size + 1, &out->port, error));
    return host_canonical(text, size, out->host, error);
}

int endpoint_parse_pattern(const char *text, Endpoint *out, Error *error) {
    if (strchr(text, '/'))
        return fail(error, EINVAL, "give HOST or HOST:PORT, with no scheme, path or netmask");
    if (text[0] == '*' && (text[1] == '\0' || text[1] == ':')) {
        *out = (Endpoint){.host = "*"};
        return parse_port(text + 1, &out->port, error);
    }
    const char *domain = text_after(text, "*.");
    if (strchr(domain ? domain : text, '*'))
        return fail(error, EINVAL, "a wildcard is * alone, or a first part as in *.example.com");
    TRY(endpoint_parse(domain ? domain : text, out, error));

    struct in6_addr address;
    size_t size = strlen(out->host);
    bool is_address = address_parse(out->host, &address);
    if (domain && (is_address || size + 2 >= HOST_SIZE))
        return fail(error, EINVAL, "a domain name must follow *.");
    if (is_address && text[0] != '[' && strncmp(text, out->host, size) != 0)
        return fail(error, EINVAL, "write this address as %s, if that is what it means", out->host);
    if (domain) {
        memmove(out->host + 2, out->host, size + 1);
        memcpy(out->host, (char[]){'*', '.'}, 2);
    }
    return 0;
}

char *endpoint_format(const Endpoint *endpoint, uint16_t usual_port,
                      char out[static ENDPOINT_TEXT_SIZE]) {
    bool v6 = strchr(endpoint->host, ':');
    int used = snprintf(out, ENDPOINT_TEXT_SIZE, v6 ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port && endpoint->port != usual_port)
        snprintf(out + used, ENDPOINT_TEXT_SIZE - (size_t)used, ":%u", endpoint->port);
    return out;
}

bool endpoint_equal(const Endpoint *a, const Endpoint *b) {
    return a->port == b->port && streq(a->host, b->host);
}

bool host_matches(const char *pattern, const char *host) {
    /* What follows a star is empty or starts with a dot, so labels match whole. */
    return pattern[0] == '*' ? text_ends_with(host, pattern + 1) : streq(pattern, host);
}

int url_parse(const char *text, Url *out, Error *error) {
    static const struct {
        const char *prefix;
        bool tls;
    } SCHEMES[] = {{"http://", false}, {"https://", true}, {"ws://", false}, {"wss://", true}};

    for (const char *at = text; *at; at++)
        if (!isgraph((unsigned char)*at) || at - text >= URL_MAX)
            return fail(error, EINVAL, "a URL is at most %d ASCII characters, with no spaces",
                        URL_MAX);
    for (size_t i = 0; i < COUNT(SCHEMES); i++) {
        size_t skip = strlen(SCHEMES[i].prefix);
        if (strncasecmp(text, SCHEMES[i].prefix, skip) != 0)
            continue;
        size_t size = strcspn(text + skip, "/?#");
        cleanup_free char *authority = xmemdup(text + skip, size);
        if (strchr(authority, '@'))
            return fail(error, EINVAL, "the URL must not hold a user name or password");
        TRY(endpoint_parse(authority, &out->endpoint, error));
        out->tls = SCHEMES[i].tls;
        out->rest = text + skip + size;
        if (!out->endpoint.port)
            out->endpoint.port = out->tls ? PORT_HTTPS : PORT_HTTP;
        return 0;
    }
    return fail(error, EINVAL, "a URL starts with http:// or https://");
}
