/* The control socket between the engine and hutch-proxy. Both run this code.
 *
 * A message is one datagram: a type (1 byte), a session (4), its fields, and at most one
 * descriptor. A session is one sandbox under one set of rules; new rules make a new session. A
 * message that starts with a question number (4 bytes) gets a LINK_ANSWER.
 *
 * The proxy can open no secret by itself. It asks for one by its place in the session's list, and
 * the engine hands over a descriptor that it has not read. */
#pragma once

#include <event2/event.h>

#include "policy/net/network.h"

#define LINK_FD 3
#define LINK_MESSAGE_MAX (32 * KIB)
#define LINK_TEXT_MAX (4 * KIB)
#define LINK_CONFIG_MAX (32 * MIB)
#define VAULT_SOCKET_SCHEME "unix://"

typedef enum LinkType {
    /* To the proxy. */
    LINK_BEGIN = 1, /* a file holding a SessionConfig */
    LINK_CONNECT,   /* an Endpoint, and the sandbox's connection to it */
    LINK_ANSWER,    /* the question, u16 errno, a sentence; any descriptor asked for */
    LINK_END,

    /* To the engine. */
    LINK_AUTHORITY, /* the key and certificate of the CA that was asked for; empty if that failed */
    LINK_REPORT,    /* a question, and a Report. What is allowed waits for the answer */
    LINK_SECRET,    /* a question, u16 credential. For Vault, the answer is the token, if any */
    LINK_LEASE,     /* u8 LeaseEvent, u16 credential, the lease's id, a sentence */
    LINK_ENDED,     /* after LINK_END, when no lease is left to revoke */
    LINK_VAULT_SOCKET, /* a question. The answer is a connection to the socket of VAULT_ADDR */
} LinkType;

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

typedef struct Link Link;

typedef struct LinkHandler {
    /* May take `*fd`, which is -1 if none came. False means malformed, and breaks the link. */
    bool (*message)(void *arg, unsigned type, uint32_t session, Reader *fields, int *fd);
    /* Once, and the only callback that may call link_free(). */
    void (*broken)(void *arg);
} LinkHandler;

/* Takes `socket`, a non-blocking SOCK_SEQPACKET. */
Link *link_new(struct event_base *base, int socket, const LinkHandler *handler, void *arg);
void link_free(Link *link);
/* Tells the peer that no more will come, and returns whether it closed its end in time. Blocks. */
bool link_hang_up(Link *link, int timeout_ms);
/* Takes `fd` unless it is -1. `fields` may be NULL. Queues what the socket cannot take yet. */
void link_send(Link *link, LinkType type, uint32_t session, const Buf *fields, int fd);
/* How many messages are queued. */
size_t link_backlog(const Link *link);
