/* In order: find the route, check Host and Origin, find the tenant, check the body's type and size.
 * All of that happens on the head alone, so a refused client never gets to send its body. */
#include "server/http/router.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/http/offload.h"

typedef struct Span {
    const char *text;
    size_t size;
} Span;

static bool matches(const char *pattern, const char *path, Span params[static CALL_PARAMS_MAX]) {
    for (size_t count = 0; *pattern;) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        bool is_rest = pattern[-2] == '*';
        size_t size = strcspn(path, is_rest ? "" : "/");
        if (size == 0 && !is_rest)
            return false;
        params[count++] = (Span){path, size};
        path += size;
    }
    return !*path;
}

/* Sets the Api, and the route if there is one; else `allowed` has the methods that the path takes.
 */
static void find_route(Call *call, const ApiList *apis, Span params[static CALL_PARAMS_MAX],
                       Strv *allowed) {
    const char *method = streq(call->head.method, "HEAD") ? "GET" : call->head.method;
    for (size_t i = 0; i < apis->count && allowed->count == 0; i++) {
        const Api *api = apis->items[i];
        if (api->claims && !api->claims(call))
            continue;
        for (const Route *route = api->routes; route->method; route++) {
            memset(params, 0, CALL_PARAMS_MAX * sizeof *params);
            if (!matches(route->pattern, call->path, params))
                continue;
            call->api = api;
            if (streq(route->method, method) || streq(route->method, "*")) {
                call->route = route;
                return;
            }
            strv_add(allowed, route->method);
        }
    }
}

/* A web page can make a name of its own resolve to this machine, but none of these. */
static bool cannot_be_rebound(const char *host) {
    struct in6_addr address;
    return strcasecmp(host, "localhost") == 0 || text_ends_with(host, ".localhost") ||
           inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static bool is_listed(const Strv *list, const char *text) {
    STRV_FOREACH (item, list)
        if (strcasecmp(item, text) == 0)
            return true;
    return false;
}

static bool check_host(Call *call, bool local) {
    const Strv *hosts = &call->service->config->hosts;
    const char *given = http_get(&call->head, "Host");
    if (!given || (!local && hosts->count == 0))
        return true;
    uint16_t port;
    cleanup_free char *host = url_split_authority(given, &port);
    if (host && (cannot_be_rebound(host) || is_listed(hosts, host)))
        return true;
    call_refuse(call, 403, "forbidden_host",
                "the Host \"%.100s\" is not localhost or among the server's \"hosts\"", given);
    return false;
}

/* Only a page that this server sent can have its origin. Names under .localhost do not count, since
 * they can stand for a sandbox's ports, whose pages the code writes. */
static bool is_own_origin(const Call *call, const char *origin, const Address *address) {
    const char *authority = text_after(origin, "http://");
    if (!authority || strcasecmp(authority, http_get(&call->head, "Host") ?: "") != 0)
        return false;
    uint16_t port = 80;
    cleanup_free char *host = url_split_authority(authority, &port);
    return host && port == address_port(address) && cannot_be_rebound(host) &&
           !text_ends_with(host, ".localhost");
}

static bool check_origin(Call *call, const Address *address) {
    const char *origin = http_get(&call->head, "Origin");
    if (!origin)
        return true;
    if (!is_listed(&call->service->config->origins, origin)) {
        if (is_own_origin(call, origin, address))
            return true;
        call_refuse(call, 403, "forbidden_origin",
                    "the Origin \"%.100s\" is not among the server's \"origins\"", origin);
        return false;
    }
    http_add(&call->reply, "Access-Control-Allow-Origin", origin);
    http_add(&call->reply, "Access-Control-Expose-Headers", "*");
    return true;
}

static void answer_without_route(Call *call, const Strv *allowed) {
    cleanup_free char *methods = strv_join(allowed, ", ");
    if (allowed->count == 0) {
        call_refuse(call, 404, "not_found", "there is no route %.200s; /openapi.json lists them",
                    call->path);
    } else if (streq(call->head.method, "OPTIONS") && http_get(&call->head, "Origin")) {
        http_add(&call->reply, "Access-Control-Allow-Methods", methods);
        http_add(&call->reply, "Access-Control-Allow-Headers", "Authorization, *");
        call_reply(call, 204, NULL, NULL, 0);
    } else {
        http_add(&call->reply, "Allow", methods);
        call_refuse(call, 405, "method_not_allowed", "this route takes %s, not %s", methods,
                    call->head.method);
    }
}

static bool decode_params(Call *call, const Span params[static CALL_PARAMS_MAX]) {
    for (size_t i = 0; i < CALL_PARAMS_MAX && params[i].text; i++) {
        if (!(call->params[i] = url_decode(params[i].text, params[i].size, false))) {
            call_refuse(call, 400, "invalid_request", "the path has a bad %% escape or a NUL");
            return false;
        }
    }
    return true;
}

/* Whether `more` bytes of body may join those that have come. */
static bool check_size(Call *call, uint64_t more) {
    uint64_t limit_mb = call->service->config->body_mb;
    Error error;
    if (buf_size(&call->body) + more > limit_mb * MIB)
        call_refuse(call, 413, "too_large",
                    "the body is over the server's \"body_mb\" of %" PRIu64
                    "; upload large files to a long-lived sandbox",
                    limit_mb);
    else if (call_check_budget(call, more, &error) < 0)
        call_fail(call, &error);
    else
        return true;
    return false;
}

static bool check_body(Call *call) {
    const HttpHead *head = &call->head;
    const char *encoding = http_get(head, "Content-Encoding");
    const char *type = http_get(head, "Content-Type");
    bool has_body = head->length > 0 || head->length == HTTP_STREAMED;
    /* A web page can send the types of forms anywhere unasked, but not these, nor a token. */
    bool is_json = type && (text_after(type, "application/json") ||
                            text_after(type, "application/connect+json"));
    if (call->service->config->no_auth && (has_body || type) && !is_json)
        call_refuse(call, 415, "unsupported_media_type",
                    "a server without tokens needs \"Content-Type: application/json\"");
    else if (encoding && strcasecmp(encoding, "identity") != 0)
        call_refuse(call, 415, "unsupported_media_type", "no Content-Encoding is accepted here");
    else
        return check_size(call, MAX(head->length, 0));
    return false;
}

static bool admit(Call *call) {
    Error error;
    if (!call->api->authenticate(call))
        return false;
    call->counted = admission_add_connection(&call->service->admission, call->tenant, &error) == 0;
    if (!call->counted)
        call_fail(call, &error);
    return call->counted;
}

/* A check that fails has responded. */
void router_begin(Call *call, const ApiList *apis, const Address *address) {
    Span params[CALL_PARAMS_MAX] = {0};
    cleanup_strv Strv allowed = {0};
    call->api = apis->fallback;
    find_route(call, apis, params, &allowed);
    if (call->api->forwards && call->route) {
        if (admit(call))
            call->route->handle(call);
        return;
    }
    if (!check_host(call, address_is_local(address)) || !check_origin(call, address))
        return;
    if (!call->route) {
        answer_without_route(call, &allowed);
        return;
    }
    if (!decode_params(call, params) || !(call->route->public || admit(call)))
        return;
    if (call->route->body == BODY_JSON || call->route->body == BODY_BYTES)
        call->collecting = check_body(call);
    else
        call->route->handle(call);
}

void router_body(Call *call, const void *data, size_t size) {
    if (call->handler && call->handler->body) {
        call->handler->body(call->arg, data, size);
    } else if (call->collecting && (call->collecting = check_size(call, size))) {
        call_charge(call, size);
        buf_add(&call->body, data, size);
    }
}

static void on_parsed(Call *call, const Error *why, CallStep *next) {
    if (why)
        call_fail(call, why);
    else
        next(call);
}

void router_end(Call *call) {
    if (!call->collecting) {
        if (call->handler && call->handler->end)
            call->handler->end(call->arg);
    } else if (call->route->body == BODY_JSON) {
        if (buf_size(&call->body) == 0)
            buf_add_text(&call->body, "{}");
        call_parse_body(call, on_parsed, call->route->handle);
    } else {
        call->route->handle(call);
    }
}

void router_malformed(Call *call, const ApiList *apis, int status, const Error *why) {
    const char *code = status == 408 ? "timeout" : status == 431 ? "too_large" : "invalid_http";
    call->api = call->api ?: apis->fallback;
    call_refuse(call, status, code, "%s", why->message);
}
