/* Host names, addresses and URLs as text. A host is canonicalised once, here, and that value is the
 * one matched, logged and dialled. Everything in this file is pure. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

#define HOST_SIZE 254
#define ENDPOINT_TEXT_SIZE (HOST_SIZE + 8)
#define URL_MAX 16384
#define PORT_HTTP 80
#define PORT_HTTPS 443

typedef struct Endpoint {
    char host[HOST_SIZE]; /* canonical; an IPv6 address has no brackets */
    uint16_t port;        /* 0 if none was given */
} Endpoint;

/* Lower case with no final dot. An address, however it is spelled, becomes its usual form. */
int host_canonical(const char *text, size_t size, char out[static HOST_SIZE], Error *error);
/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
int endpoint_parse(const char *text, Endpoint *out, Error *error);
/* The same for a policy, where HOST may also be *.DOMAIN or *, and odd spellings are errors. */
int endpoint_parse_pattern(const char *text, Endpoint *out, Error *error);
/* Leaves out a port that is 0 or `usual_port`. Returns `out`. */
char *endpoint_format(const Endpoint *endpoint, uint16_t usual_port,
                      char out[static ENDPOINT_TEXT_SIZE]);
bool endpoint_equal(const Endpoint *a, const Endpoint *b);

/* `host` may be a pattern too: then, whether all that it matches is matched by `pattern`. */
bool host_matches(const char *pattern, const char *host);

typedef struct Url {
    bool tls;
    Endpoint endpoint; /* the port is always set */
    const char *rest;  /* into the text: empty, or from the first /, ? or # on */
} Url;

/* http, https, ws or wss, with no user name. */
int url_parse(const char *text, Url *out, Error *error);

/* A request target with its path normalised: needless escapes decoded and dot segments resolved.
 * The query stays. NULL if servers could disagree on where it leads, as with /a/..%2fb. */
char *target_normalize(const char *target);
/* Whether the path of a normalised target is `prefix` or lies beneath it, by whole segments. */
bool target_within(const char *target, const char *prefix);

/* In place. Returns how many escapes there were, or -1 for a control character. */
int percent_decode(char *text);

/* IPv4 is held in its IPv6-mapped form. */
bool address_parse(const char *host, struct in6_addr *out);
char *address_format(const struct in6_addr *address, char out[static INET6_ADDRSTRLEN]);
/* NULL for a public address, else what it is: "loopback", "private" and so on. */
const char *address_special(const struct in6_addr *address);
