/* TLS on both sides: as a client that verifies real servers, and as the server that a sandbox
 * meets, with certificates from a CA of that sandbox's own. */
#pragma once

#include <event2/bufferevent.h>
#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/error.h"

DEFINE_CLEANUP(SSL, SSL_free)
DEFINE_CLEANUP(BIO, BIO_free_all)
DEFINE_CLEANUP(X509, X509_free)

#define AUTHORITY_DAYS 30

typedef struct Authority Authority;

int authority_new(Authority **out, Error *error);
int authority_load(const char *key_pem, const char *certificate_pem, Authority **out, Error *error);
void authority_free(Authority *authority);
/* Puts two strings: the key and the certificate. */
void put_authority(Buf *buf, const Authority *authority);
/* A server that shows a fresh certificate for `host`. */
int authority_serve(Authority *authority, const char *host, SSL **out, Error *error);

/* Trusts the system's CAs and those of `extra_pem`, which may be NULL. */
int tls_client_context(const char *extra_pem, SSL_CTX **out, Error *error);

/* These replace the plain socket in `*socket`. It must have nothing left to write. */

/* The handshake ends in BEV_EVENT_CONNECTED only if the server's certificate is for `host`. */
int tls_connect(struct bufferevent **socket, SSL_CTX *context, const char *host, Error *error);
/* Takes `ssl`. The socket's input is the client's whole hello. */
int tls_accept(struct bufferevent **socket, SSL *ssl, Error *error);

/* Why a handshake failed. */
const char *tls_failure(struct bufferevent *socket);
/* Tells the peer that no more will be sent, on a socket of either kind. */
void socket_shut(struct bufferevent *socket);
bool socket_is_plain(struct bufferevent *socket);
/* Accepts NULL. */
void socket_free(struct bufferevent *socket);
/* Takes `fd`. */
struct bufferevent *socket_new(struct event_base *base, int fd);
/* Fails with OpenSSL's latest reason appended. */
int fail_tls(Error *error, const char *what);
