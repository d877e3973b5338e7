/* Who may reach a port, and what is kept from the code that listens there. */
#include "server/ports/api.h"

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/work/exposure.h"
#include "server/ports/forward.h"

#define SECRET_PREFIX PORT_SECRET_NAME "="

static bool claims(const Call *call) {
    char id[ID_SIZE];
    return exposure_parse_host(call->service->config, http_get(&call->head, "Host"), &(uint16_t){0},
                               id);
}

static Port *find_port(const Call *call, Box **box) {
    char id[ID_SIZE];
    uint16_t number;
    Error error;
    if (!exposure_parse_host(call->service->config, http_get(&call->head, "Host"), &number, id) ||
        box_find(call->service, NULL, id, box, &error) < 0)
        return NULL;
    return ports_find(&(*box)->session->ports, number);
}

/* Takes our item out of a query or a Cookie. Returns the rest, and whether the item was right. */
static char *without_secret(const char *list, const char *separators, const Box *box, bool *right) {
    cleanup_strv Strv items = {0}, kept = {0};
    if (!strstr(list ?: "", SECRET_PREFIX))
        return xstrdup(list ?: "");
    strv_split(&items, list, (char[]){separators[0], 0});
    STRV_FOREACH (item, &items) {
        const char *bare = item + strspn(item, " "), *secret = text_after(bare, SECRET_PREFIX);
        *right |= exposure_admits(box, secret);
        if (!secret)
            strv_add(&kept, bare);
    }
    return strv_join(&kept, separators);
}

/* A browser sends a cookie for other pages of the site too, such as another sandbox's. */
static bool comes_from_itself(const Call *call) {
    const char *origin = http_get(&call->head, "Origin"),
               *site = http_get(&call->head, "Sec-Fetch-Site");
    const char *authority = origin ? strstr(origin, "://") : NULL;
    if (origin)
        return authority && strcasecmp(authority + 3, http_get(&call->head, "Host")) == 0;
    return !streq(site ?: "", "same-site");
}

bool ports_take_credentials(Call *call, const Box *box, bool *in_query) {
    HttpHead *head = &call->head;
    const Tenants *tenants = &call->service->config->tenants;
    bool in_cookie = false, in_header = exposure_admits(box, http_get(head, PORT_SECRET_HEADER));
    const Tenant *holder = tenants_find(tenants, call_bearer(call));
    if (holder)
        http_remove(head, "Authorization");
    if (tenants_find(tenants, http_get(head, "X-API-Key")))
        http_remove(head, "X-API-Key");
    http_remove(head, PORT_SECRET_HEADER);

    cleanup_buf Buf cookies = {0};
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, "Cookie") == 0)
            buf_printf(&cookies, "%s%s", buf_size(&cookies) ? "; " : "", head->fields[i].value);
    cleanup_free char *cookie = without_secret(buf_data(&cookies), "; ", box, &in_cookie);
    http_remove(head, "Cookie");
    if (cookie[0])
        http_add(head, "Cookie", cookie);

    cleanup_free char *query = without_secret(call->query, "&", box, in_query);
    if (!streq(query, call->query ?: "")) {
        free(head->target);
        head->target = xasprintf("%s%s%s", call->path, query[0] ? "?" : "", query);
        call->query = NULL;
    }
    return holder == box->tenant || in_header || *in_query ||
           (in_cookie && comes_from_itself(call));
}

/* A page's own requests cannot carry the secret, so a browser is given it as a cookie, and is sent
 * on to the address without it. */
static void give_cookie(Call *call, const Box *box) {
    const char *target = call->head.target;
    cleanup_free char *location = xasprintf("/%s", target + strspn(target, "/\\"));
    cleanup_free char *cookie =
        xasprintf(SECRET_PREFIX "%s; Path=/; HttpOnly; SameSite=Lax%s", box->port_secret,
                  call->service->config->port_tls ? "; Secure" : "");
    http_add(&call->reply, "Set-Cookie", cookie);
    http_add(&call->reply, "Location", location);
    call_reply(call, 307, NULL, NULL, 0);
}

/* The refusal is the same whether or not there is such a sandbox. */
static bool authenticate(Call *call) {
    Box *box;
    bool in_query = false;
    const Port *port = find_port(call, &box);
    if (!port || !(ports_take_credentials(call, box, &in_query) || port->address)) {
        call_refuse(call, 403, "forbidden",
                    "no such port is open, or its secret is missing; use the url that came when it "
                    "was opened");
        return false;
    }
    call->tenant = box->tenant;
    call_set_id(call, sandbox_id(box->sandbox));
    bool is_browser = in_query && http_has_token(&call->head, "Accept", "text/html");
    if (is_browser)
        give_cookie(call, box);
    return !is_browser;
}

static void route_forward(Call *call) {
    Box *box = NULL;
    Port *port = find_port(call, &box);
    forward_request(call, box, port);
}

static json_t *error_body(const Call *call, int status, const char *code, const char *detail) {
    return json_pack("{ss so}", "code", code, "detail", json_from_text(detail));
}

static const Route ROUTES[] = {{"*", "{target*}", BODY_STREAM, route_forward}, {0}};

const Api PORTS_API = {ROUTES, claims, authenticate, error_body, .forwards = true};
