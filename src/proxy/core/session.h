/* One sandbox under one set of rules, as the proxy knows it, and its dealings with the engine. */
#pragma once

#include <sys/queue.h>

#include "policy/net/proxy_messages.h"
#include "proxy/core/tls.h"

typedef struct ProxySession ProxySession;
typedef struct Question Question;

typedef struct Proxy {
    struct event_base *base;
    Link *link; /* NULL once the engine has gone */
    struct Resolver *resolver;
    LIST_HEAD(, ProxySession) sessions;
    LIST_HEAD(, Question) questions;
    uint32_t last_question;
    void (*released)(ProxySession *session); /* frees one that nothing holds any more */
} Proxy;

struct ProxySession {
    LIST_ENTRY(ProxySession) link;
    Proxy *proxy;
    uint32_t id;
    SessionConfig config;
    Authority *authority;         /* or NULL */
    SSL_CTX *trust;               /* for real servers; made at first use */
    struct Vault *vault;          /* likewise */
    struct VaultRenewal *renewal; /* or NULL */
    LIST_HEAD(, Connection) connections;
    size_t connection_count, untaken_reports;
    unsigned holds; /* work that must finish though the sandbox has gone */
    bool ended;
};

void session_hold(ProxySession *session);
/* The session may be gone when this returns. */
void session_release(ProxySession *session);

void session_tell(ProxySession *session, LinkType type, const Buf *fields);
/* For what was denied or failed. */
void session_report(ProxySession *session, const Report *report);
/* Whether it is being refused faster than the engine can take the reports. It must then be given no
 * more requests, or it could fill the link that all sessions share. */
bool session_is_backlogged(const ProxySession *session);

/* `why` is NULL if the engine agreed. The Question has been freed. `secret` comes only for a
 * question about one. */
typedef void Answered(void *arg, const Error *why, const char *secret);

/* Asks whether what `report` allows has been audited, and is within the sandbox's limits. */
Question *session_ask_approval(ProxySession *session, const Report *report, Answered *answered,
                               void *arg);
/* The secret is one line, without the space around it, and not empty. For Vault it is the token,
 * and NULL if there is none. */
Question *session_ask_secret(ProxySession *session, size_t credential, Answered *answered,
                             void *arg);
/* Unless there is a `why`, `fd` is the callee's. The Question is gone. */
typedef void Connected(void *arg, const Error *why, int fd);

/* Asks for a connection to the Unix socket of VAULT_ADDR. */
Question *session_ask_vault_socket(ProxySession *session, Connected *connected, void *arg);
/* NULL is accepted. */
void question_cancel(Question *question);

/* Passes a LINK_ANSWER to whoever asked. May take `*fd`. False if it is malformed. */
bool questions_take_answer(Proxy *proxy, Reader *fields, int *fd);
/* For when the engine has gone. */
void questions_fail_all(Proxy *proxy);
