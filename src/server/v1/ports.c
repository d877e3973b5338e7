/* Opening, closing and tunnelling to a sandbox's ports. */
#include "base/text.h"
#include "server/core/json_field.h"
#include "server/core/work/exposure.h"
#include "server/ports/forward.h"
#include "server/v1/routes.h"

static int open_port(const Call *call, Box *box, Port **out, Error *error) {
    uint64_t number = 0;
    bool is_public = false;
    TRY(json_fields_check(call->json, "the body", KEYS("port", "public"), error));
    TRY(json_field_require(call->json, "port", error));
    TRY(json_field_count(call->json, "port", 1, UINT16_MAX, &number, error));
    TRY(json_field_bool(call->json, "public", &is_public, error));
    return exposure_open(box, (uint16_t)number, is_public, out, error);
}

void route_open_port(Call *call) {
    Box *box = route_box(call);
    Port *port;
    Error error;
    if (box && open_port(call, box, &port, &error) < 0)
        call_fail(call, &error);
    else if (box)
        call_reply_json(call, 201, exposure_to_json(box, port, http_get(&call->head, "Host")));
}

void route_list_ports(Call *call) {
    const Box *box = route_box(call);
    const Port *port;
    if (!box)
        return;
    json_t *list = json_array();
    LIST_FOREACH (port, &box->session->ports.open, link)
        json_array_insert_new(list, 0, exposure_to_json(box, port, http_get(&call->head, "Host")));
    call_reply_json(call, 200, json_pack("{so}", "ports", list));
}

/* NULL once the call has been refused. */
static Port *named_port(Call *call) {
    const Box *box = route_box(call);
    uint64_t number = 0;
    if (!box)
        return NULL;
    text_to_u64(call->params[1], UINT16_MAX, &number);
    Port *port = ports_find(&box->session->ports, (uint16_t)number);
    if (!port)
        call_refuse(call, 404, "not_found", "port %.10s is not open", call->params[1]);
    return port;
}

void route_close_port(Call *call) {
    Port *port = named_port(call);
    if (!port)
        return;
    port_close(port);
    call_reply(call, 204, NULL, NULL, 0);
}

void route_tunnel(Call *call) {
    Port *port = named_port(call);
    if (port && call->head.upgrade && http_has_token(&call->head, "Upgrade", "tcp"))
        forward_tunnel(call, port);
    else if (port)
        call_refuse(call, 400, "invalid_request",
                    "send \"Connection: upgrade\" and \"Upgrade: tcp\"");
}
