#include "server/core/work/exposure.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/text.h"
#include "http/url.h"

#define DEFAULT_DOMAIN "localhost"
/* E2B's clients name these in a Host of the same form, to reach the server itself. */
#define IS_E2B_PORT(number) ((number) == 49983 || (number) == 49999)

static void on_used(void *arg) {
    box_touch(arg);
}

int exposure_open(Box *box, uint16_t number, bool is_public, Port **out, Error *error) {
    Ports *ports = &box->session->ports;
    if (is_public && !box->service->config->public_ports)
        return fail_as(error, ERROR_DENIED,
                       "a port needs its sandbox's secret here; the config's ports.public would "
                       "allow a public one");
    if (IS_E2B_PORT(number))
        return fail(error, EINVAL, "port %u is kept for E2B's clients", number);
    if (!box->port_secret[0])
        random_hex(box->port_secret, sizeof box->port_secret);
    ports->used = on_used;
    ports->arg = box;
    box_touch(box);
    return ports_open(ports, number, is_public ? &(Publication){"127.0.0.1"} : NULL, out, error);
}

char *exposure_domain(const Config *config, const char *api_host) {
    const char *domain = config->port_domain ?: DEFAULT_DOMAIN;
    uint16_t api_port = 0;
    free(url_split_authority(api_host ?: "", &api_port));
    /* A client that has passed the TLS proxy by has not named the proxy's port. */
    bool is_direct = config->port_tls && streq(api_host ?: "", config->listen);
    return api_port && !is_direct ? xasprintf("%s:%u", domain, api_port) : xstrdup(domain);
}

/* Without a domain, a server on a Unix socket has no address that a browser could use. */
static char *url_of(const Box *box, const Port *port, const char *api_host) {
    const Config *config = box->service->config;
    if (!config->port_domain && text_after(config->listen, "unix:"))
        return port->address ? xasprintf("http://%s/", port->address) : NULL;
    cleanup_free char *domain = exposure_domain(config, api_host);
    cleanup_buf Buf url = {0};
    buf_printf(&url, "%s://%u-%s.%s/", config->port_tls ? "https" : "http", port->number,
               sandbox_id(box->sandbox), domain);
    if (!port->address)
        buf_printf(&url, "?" PORT_SECRET_NAME "=%s", box->port_secret);
    return buf_take(&url);
}

json_t *exposure_to_json(const Box *box, const Port *port, const char *api_host) {
    cleanup_free char *url = url_of(box, port, api_host);
    return json_pack("{si ss? ss? ss}", "port", port->number, "url", url, "address", port->address,
                     "secret", box->port_secret);
}

bool exposure_parse_host(const Config *config, const char *authority, uint16_t *number, char *id) {
    uint64_t parsed;
    cleanup_free char *host = url_split_authority(authority ?: "", &(uint16_t){0});
    char *dot = host ? strchr(host, '.') : NULL, *dash = host ? strchr(host, '-') : NULL;
    if (!dot || !dash || dash > dot ||
        (strcasecmp(dot + 1, DEFAULT_DOMAIN) != 0 &&
         strcasecmp(dot + 1, config->port_domain ?: DEFAULT_DOMAIN) != 0))
        return false;
    *dot = *dash = '\0';
    if (!text_to_u64(host, UINT16_MAX, &parsed) || IS_E2B_PORT(parsed))
        return false;
    *number = (uint16_t)parsed;
    snprintf(id, ID_SIZE, "%s", dash + 1);
    return true;
}

bool exposure_admits(const Box *box, const char *secret) {
    size_t size = strlen(box->port_secret);
    return secret && size > 0 && strlen(secret) == size &&
           secret_equal(secret, box->port_secret, size);
}
