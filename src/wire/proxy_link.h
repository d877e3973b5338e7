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

#include "base/buf.h"

#define LINK_FD 3
#define LINK_MESSAGE_MAX (32 * KIB)
#define LINK_TEXT_MAX (4 * KIB)
#define LINK_CONFIG_MAX (32 * MIB)
#define VAULT_SOCKET_SCHEME "unix://"

typedef enum LinkType {
    /* To the proxy. */
    LINK_BEGIN = 1, /* a file holding a SessionConfig */
    LINK_CONNECT,   /* an Endpoint, and the sandbox's connection to it */
    LINK_ANSWER,    /* the question, u16 errno, u8 is it a denial, a sentence; any descriptor */
    LINK_END,

    /* To the engine. */
    LINK_AUTHORITY, /* the key and certificate of the CA that was asked for; empty if that failed */
    LINK_REPORT,    /* a question, and a Report. What is allowed waits for the answer */
    LINK_SECRET,    /* a question, u16 credential. For Vault, the answer is the token, if any */
    LINK_LEASE,     /* u8 LeaseEvent, u16 credential, the lease's id, a sentence */
    LINK_ENDED,     /* after LINK_END, when no lease is left to revoke */
    LINK_VAULT_SOCKET, /* a question. The answer is a connection to the socket of VAULT_ADDR */
} LinkType;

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
