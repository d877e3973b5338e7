/* What the messages of wire/proxy_link.h say about rules, and about what became of a request. */
#pragma once

#include "policy/net/network.h"
#include "wire/proxy_link.h"

typedef enum LeaseEvent { LEASE_ISSUED, LEASE_REVOKED, LEASE_NOT_REVOKED, LEASE_EVENTS } LeaseEvent;

typedef struct LeaseId {
    uint16_t credential;
    char *id;
} LeaseId;

typedef struct SessionConfig {
    Network network;
    bool wants_authority;
    bool renews_token;                           /* Vault's. Such a session belongs to no sandbox */
    char *authority_key, *authority_certificate; /* PEM, from an earlier session; else empty */
    char *vault_address, *vault_namespace, *vault_ca_pem; /* each may be empty */
    LeaseId *leases;                                      /* of a proxy that died, to revoke */
    size_t lease_count;
} SessionConfig;

void put_session_config(Buf *buf, const SessionConfig *config);
void get_session_config(Reader *reader, SessionConfig *config);
void session_config_clear(SessionConfig *config);

typedef enum NetOutcome { NET_ALLOWED, NET_DENIED, NET_FAILED, NET_OUTCOMES } NetOutcome;

/* What became of a connection or request. Strings that do not apply are NULL or empty. */
typedef struct Report {
    NetOutcome verdict;
    Endpoint to;
    const char *method, *path; /* the path has no query, which may hold the code's own secrets */
    const char *address;       /* that was dialled */
    const char *reason;
    uint16_t rule;        /* its place in the list, if allowed */
    uint64_t credentials; /* those that were set, as bits */
} Report;

void put_report(Buf *buf, const Report *report);
/* Only what get_report() filled owns its strings. */
void get_report(Reader *reader, Report *report);
void report_clear(Report *report);
