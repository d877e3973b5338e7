/* What a sandbox may reach, and with which credentials. The engine, the proxy and
 * `hutch policy check` all ask the one decision function here. */
#pragma once

#include "base/json.h"
#include "policy/net/host.h"

#define NET_RULES_MAX 256
#define NET_PATHS_MAX 64
#define NET_PINS_MAX 256
#define NET_CREDENTIALS_MAX 64
#define NET_CA_MAX (2 * MIB)
#define NET_SECRET_MAX (16 * KIB)

/* The explicit proxy, as a sandbox names it. */
#define EXPLICIT_PROXY_HOST "host-proxy"
#define EXPLICIT_PROXY_PORT 9090

typedef struct Rule {
    Endpoint where;  /* a pattern; port 0 means 80 and 443 */
    Strv methods;    /* none means all */
    Strv paths;      /* normalised; none means all */
    bool implied;    /* by --credential, until another rule names the host */
    bool unlisted;   /* named by an image, or by a request where the operator has only `*` */
    bool from_group; /* made from one of `groups`, and so not shown by itself */
} Rule;

typedef struct Pin {
    Endpoint name, address;
} Pin;

typedef enum SourceKind { SOURCE_ENV, SOURCE_FILE, SOURCE_VAULT, SOURCE_LITERAL } SourceKind;

typedef struct Credential {
    Endpoint where; /* a name or *.DOMAIN; port 0 means 443, and with `plaintext` 80 too */
    char *header;
    char *format; /* holds {} once */
    SourceKind source;
    char *from;  /* a variable's name, an absolute path or a Vault path; NULL for a literal */
    char *field; /* of a Vault secret; else NULL */
    char *env;   /* the variable that holds a placeholder inside, or NULL */
    char *literal;
    bool plaintext; /* may travel without TLS */
    bool unmasked;  /* a literal that is no secret, so replies may show it */
} Credential;

/* Ready when zeroed, but for the limits. */
typedef struct Network {
    Rule *rules;
    size_t rule_count;
    Strv groups; /* the names that were given as @NAME; see policy/groups.h */
    Pin *pins;
    size_t pin_count;
    Credential *credentials;
    size_t credential_count;
    char *ca_file;
    char *ca_pem; /* its certificates and nothing else of it, read when the policy is loaded */
    char *proxy;  /* the upstream proxy's URL, or NULL */
    uint64_t connections, requests, transfer_mb;
    bool leases_only; /* a Vault secret that comes without a lease is refused */
} Network;

void network_clear(Network *network);
/* `to` must be empty. */
void network_copy(Network *to, const Network *from);
/* For the proxy. Literal values are left out. */
void put_network(Buf *buf, const Network *network);
void get_network(Reader *reader, Network *network);
void put_endpoint(Buf *buf, const Endpoint *endpoint);
void get_endpoint(Reader *reader, Endpoint *endpoint);

/* Loading. A `set` replaces the list with a JSON value, and an `add` appends one flag's. */

int network_set_rules(Network *network, const json_t *list, Error *error);
int network_add_rule(Network *network, const char *text, Error *error);
int group_check_name(const char *name, Error *error);
void network_append_rule(Network *network, const Rule *rule);
void network_clear_rules(Network *network);
json_t *network_rules_json(const Network *network);
json_t *rule_to_json(const Rule *rule);

int network_set_pins(Network *network, const json_t *object, Error *error);
int network_add_pin(Network *network, const char *text, Error *error);
json_t *network_pins_json(const Network *network);

/* These two take NULL for none. */
int network_set_ca_file(Network *network, const char *path, Error *error);
int network_set_proxy(Network *network, const char *url, Error *error);
/* `login` gets the decoded USER:PASSWORD, or NULL. */
int upstream_proxy_parse(const char *url, Endpoint *endpoint, char **login, Error *error);
/* Appends the CERTIFICATE blocks of `pem`, and returns how many there were. */
size_t pem_keep_certificates(Buf *out, const char *pem);

int network_set_credentials(Network *network, const json_t *list, const char *dir, Error *error);
int network_add_credential(Network *network, const char *text, Error *error);
/* Sets `header` to the caller's own `value` on requests to `host`, over HTTP and HTTPS. It grants
 * no access. The value appears in no JSON, log or error. */
int network_add_literal(Network *network, const char *host, const char *header, const char *value,
                        bool masked, Error *error);
void network_remove_credential(Network *network, size_t index);
json_t *network_credentials_json(const Network *network);
/* Such as env:API_TOKEN. */
char *credential_source_name(const Credential *credential);
bool header_value_is_safe(const char *value, size_t size);
/* CGI and interfaces like it read X_Api_Key, and PHP reads X.Api.Key, as X-Api-Key. */
bool header_names_alike(const char *a, const char *b);
/* Servers and frameworks take these for the real method, path or host. Ends with NULL. */
extern const char *const OVERRIDE_HEADERS[];

/* Deciding. */

typedef struct Decision {
    bool allowed;
    /* The proxy must read the requests, so it terminates TLS. Allowing the connection then allows
     * no request: each is decided by itself. */
    bool inspect;
    const Rule *rule; /* that allows it */
    const Pin *pin;   /* or NULL */
    char reason[768]; /* for a refusal: why, and what would allow it */
} Decision;

typedef struct Attempt {
    Endpoint to;
    bool tls;
    const char *method, *target; /* both NULL for a bare connection */
} Attempt;

void network_decide(const Network *network, const Attempt *attempt, Decision *out);
/* Whether a name may be looked up: how many ports it may be reached on, with at most `max` of them
 * in `ports`. `refusal` explains a 0. */
size_t network_ports_of(const Network *network, const char *host, uint16_t *ports, size_t max,
                        Decision *refusal);
/* For when `to` resolves to an address of a `kind` that address_special() names. */
void network_refuse_address(const Endpoint *to, const char *kind, Decision *out);

/* Of the rules that match, only those with the most specific host count. */
typedef struct RuleSet {
    const Rule *rules[NET_RULES_MAX];
    size_t count;
} RuleSet;

void network_rules_for(const Network *network, const Endpoint *to, RuleSet *out);
/* Whether `rule`, one of the network's own, is among those. */
bool network_rule_decides(const Network *network, const Rule *rule, const Endpoint *at);
bool method_is_valid(const char *text);
bool rule_is_http(const Rule *rule);
bool rule_permits(const Rule *rule, const char *method, const char *normal_target);
/* Returns how many: 1 or 2. */
size_t rule_ports(const Rule *rule, uint16_t ports[static 2]);
size_t credential_ports(const Credential *credential, uint16_t ports[static 2]);
bool credential_applies(const Credential *credential, const Endpoint *to);

/* Whether the proxy terminates TLS for any host. */
bool network_inspects(const Network *network);
/* Whether a rule is `*`. */
bool network_allows_any_host(const Network *network);
/* The first credential that cannot be a lease, or NULL. Only Vault's answer tells whether a path of
 * its is leased, so set `leases_only` as well. */
const Credential *network_unleased_credential(const Network *network);
/* The first credential that comes from Vault, or NULL. */
const Credential *network_vault_credential(const Network *network);

/* Requests to a server, whose operator set `base` for all and `max` as the most. */

/* ERROR_DENIED unless the rules of `asked` stay within `max`, and within `base` for each host that
 * has a credential or a pin there. */
int network_check_within(const Network *asked, const Network *base, const Network *max,
                         Error *error);
/* Sets `unlisted` in the rules of `asked`. */
void network_mark_unlisted(Network *asked, const Network *base, const Network *max);
/* Gives `network`, a copy of the base, all that `max` allows. A host with a credential or a pin
 * keeps the rules that it had; if it had none, it loses the credential or pin. */
int network_allow_most(Network *network, const Network *max, Error *error);
