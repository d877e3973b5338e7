/* The ports that a server's clients have opened in their sandboxes. One is reached by the Host
 * PORT-ID.DOMAIN with its sandbox's secret, or through a tunnel with its owner's token. A public
 * one needs neither, and also has a port of the host's loopback. */
#pragma once

#include "server/core/box.h"

#define PORT_SECRET_NAME "hutch_secret" /* of the query's parameter, and of the cookie */
#define PORT_SECRET_HEADER "Hutch-Secret"

int exposure_open(Box *box, uint16_t number, bool is_public, Port **out, Error *error);
/* What follows PORT-ID. in a port's Host, with the server's own port if that needs saying. */
char *exposure_domain(const Config *config, const char *api_host);
/* In both, `api_host` is the Host by which the client has reached the API, or NULL. */
json_t *exposure_to_json(const Box *box, const Port *port, const char *api_host);

/* Whether `host`, as in the header, has the form of a port's. `id` has room for ID_SIZE. */
bool exposure_parse_host(const Config *config, const char *host, uint16_t *number, char *id);
bool exposure_admits(const Box *box, const char *secret);
