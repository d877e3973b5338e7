/* A request can name its server in several places. All of them must agree with the connection, or
 * one address that serves many sites would open them all. */
#include "proxy/route.h"

#include "base/alloc.h"

#define FORWARD_TO "X-Forward-To"

static void remove_alike(HttpHead *head, const char *name) {
    cleanup_strv Strv found = {0};
    for (size_t i = 0; i < head->field_count; i++)
        if (header_names_alike(head->fields[i].name, name))
            strv_add(&found, head->fields[i].name);
    STRV_FOREACH (spelling, &found)
        http_remove(head, spelling);
}

/* `rest` may point into the present target. */
static void set_target(HttpHead *request, const char *rest) {
    char *target = xasprintf("%s%.*s", rest[0] == '/' ? "" : "/", (int)strcspn(rest, "#"), rest);
    free(request->target);
    request->target = target;
}

static void set_host(HttpHead *request, const Attempt *attempt) {
    char name[ENDPOINT_TEXT_SIZE];
    http_set(request, "Host",
             endpoint_format(&attempt->to, attempt->tls ? PORT_HTTPS : PORT_HTTP, name));
}

static int route_by_header(HttpHead *request, Attempt *attempt, Error *error) {
    const char *value = http_get(request, FORWARD_TO);
    if (http_count(request, FORWARD_TO) != 1)
        return fail(error, EINVAL,
                    "name the server in one " FORWARD_TO " header, or use this as an HTTP proxy");
    cleanup_free char *text = xasprintf("%s%s", strstr(value, "://") ? "" : "https://", value);
    Url url;
    if (url_parse(text, &url, error) < 0)
        return fail_prefix(error, FORWARD_TO);
    *attempt = (Attempt){.to = url.endpoint, .tls = url.tls};
    if (url.rest[0] && !streq(url.rest, "/"))
        set_target(request, url.rest);
    return 0;
}

static int route_explicit(HttpHead *request, Attempt *attempt, Error *error) {
    Url url;
    bool absolute = request->target[0] != '/';
    if (absolute) {
        TRY(url_parse(request->target, &url, error));
        *attempt = (Attempt){.to = url.endpoint, .tls = url.tls};
        set_target(request, url.rest);
    }
    /* A client that is configured to use the proxy may send it a request for the proxy's own
     * name. */
    if (!absolute || streq(url.endpoint.host, EXPLICIT_PROXY_HOST))
        TRY(route_by_header(request, attempt, error));
    http_remove(request, FORWARD_TO);
    set_host(request, attempt);
    return 0;
}

static int check_same(const Endpoint *named, const Endpoint *to, Error *error) {
    char one[ENDPOINT_TEXT_SIZE], other[ENDPOINT_TEXT_SIZE];
    if (streq(named->host, to->host) && (!named->port || named->port == to->port))
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "A request on a connection to %s named %s. The two must match.",
                   endpoint_format(to, 0, one), endpoint_format(named, 0, other));
}

static int route_direct(HttpHead *request, const Attempt *attempt, Error *error) {
    if (request->target[0] != '/' && !streq(request->target, "*")) {
        Url url;
        TRY(url_parse(request->target, &url, error));
        TRY(check_same(&url.endpoint, &attempt->to, error));
        set_target(request, url.rest);
    }
    Endpoint named;
    if (!http_get(request, "Host"))
        set_host(request, attempt);
    if (endpoint_parse(http_get(request, "Host"), &named, error) < 0)
        return fail_prefix(error, "the Host header");
    return check_same(&named, &attempt->to, error);
}

static int route_connect(const Origin *origin, const HttpHead *request, Attempt *attempt,
                         Error *error) {
    if (!origin->is_explicit)
        return fail_as(error, ERROR_DENIED, "CONNECT works only at http://%s:%d.",
                       EXPLICIT_PROXY_HOST, EXPLICIT_PROXY_PORT);
    TRY(endpoint_parse(request->target, &attempt->to, error));
    return attempt->to.port ? 0 : fail(error, EINVAL, "CONNECT needs HOST:PORT");
}

int route_request(const Origin *origin, HttpHead *request, Attempt *attempt, Error *error) {
    *attempt = (Attempt){.to = origin->to, .tls = origin->tls};
    if (streq(request->method, "CONNECT"))
        return route_connect(origin, request, attempt, error);
    /* Any other protocol, h2c for one, could carry requests that are never judged. */
    request->upgrade &= http_has_token(request, "Upgrade", "websocket");
    request->close = false;
    bool takes_trailers = !request->is_1_0 && http_has_token(request, "TE", "trailers");
    http_remove_hop_fields(request);
    if (takes_trailers)
        http_add(request, "TE", "trailers");
    if (request->upgrade)
        http_set(request, "Upgrade", "websocket");
    TRY(origin->is_explicit ? route_explicit(request, attempt, error)
                            : route_direct(request, attempt, error));
    attempt->method = request->method;
    attempt->target = request->target;
    return 0;
}

void route_hold_to_decision(HttpHead *request, const Decision *decision) {
    for (const char *const *name = OVERRIDE_HEADERS; decision->inspect && *name; name++)
        remove_alike(request, *name);
    if (decision->rule->paths.count > 0) {
        cleanup_free char *normal = target_normalize(request->target);
        set_target(request, normal);
    }
}

void route_hold_trailers(HttpHead *trailers, const Network *network) {
    http_remove_hop_fields(trailers);
    remove_alike(trailers, "Host");
    for (const char *const *name = OVERRIDE_HEADERS; *name; name++)
        remove_alike(trailers, *name);
    for (size_t i = 0; i < network->credential_count; i++)
        remove_alike(trailers, network->credentials[i].header);
    /* These are set to keep a reply in a form that can be masked. */
    remove_alike(trailers, "Accept-Encoding");
    remove_alike(trailers, "Sec-WebSocket-Extensions");
}

void route_set_fields(HttpHead *request, const HttpHead *fields) {
    for (size_t i = 0; i < fields->field_count; i++) {
        remove_alike(request, fields->fields[i].name);
        http_add(request, fields->fields[i].name, fields->fields[i].value);
    }
}
