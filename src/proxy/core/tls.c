/* Sockets are bufferevents, plain or TLS. A TLS one works on the descriptor directly, not as a
 * filter over a plain one, so that an empty output buffer means that all has been sent. */
#include "proxy/core/tls.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "policy/net/host.h"

DEFINE_CLEANUP(SSL_CTX, SSL_CTX_free)

int fail_tls(Error *error, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return fail(error, EPROTO, "%s: %s", what, reason ? reason : "an error in OpenSSL");
}

static int trust_more(X509_STORE *store, const char *pem, Error *error) {
    cleanup(BIO_free_all_p) BIO *text = BIO_new_mem_buf(pem, -1);
    while (text && BIO_pending(text) > 0) {
        cleanup(X509_free_p) X509 *certificate = PEM_read_bio_X509(text, NULL, NULL, NULL);
        if (!certificate || !X509_STORE_add_cert(store, certificate))
            return fail_tls(error, "cannot use a certificate of the CA file");
    }
    return 0;
}

int tls_client_context(const char *extra_pem, SSL_CTX **out, Error *error) {
    cleanup(SSL_CTX_free_p) SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    /* The folder is searched on demand, where the bundle would take 100 ms to parse. */
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_load_verify_dir(context, X509_get_default_cert_dir()))
        return fail_tls(error, "cannot set up TLS");
    if (extra_pem)
        TRY(trust_more(SSL_CTX_get_cert_store(context), extra_pem, error));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    *out = TAKE(context);
    return 0;
}

/* Takes `ssl`, whose BIOs are `fd`, and `fd`. */
static void replace(struct bufferevent **socket, int fd, SSL *ssl,
                    enum bufferevent_ssl_state state) {
    /* HTTP's own framing tells of a body cut short, and many peers never send close_notify. */
    SSL_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    /* Undeferred, libevent reports the end of the input before the data that came with it. */
    struct bufferevent *secured =
        bufferevent_openssl_socket_new(bufferevent_get_base(*socket), fd, ssl, state,
                                       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    if (!secured)
        abort();
    bufferevent_free(*socket);
    *socket = secured;
}

static int copy_descriptor(struct bufferevent *socket, Error *error) {
    int fd = fcntl(bufferevent_getfd(socket), F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? fail_errno(error, "cannot start TLS") : fd;
}

static bool expect_host(SSL *ssl, const char *host) {
    struct in6_addr address;
    if (address_parse(host, &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(ssl, host) &&
           SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, (char *)host);
}

int tls_connect(struct bufferevent **socket, SSL_CTX *context, const char *host, Error *error) {
    if (evbuffer_get_length(bufferevent_get_input(*socket)) > 0)
        return fail(error, EPROTO, "the server spoke before TLS began");
    cleanup_close int fd = copy_descriptor(*socket, error);
    TRY(fd);
    cleanup(SSL_free_p) SSL *ssl = SSL_new(context);
    if (!ssl || !expect_host(ssl, host) || !SSL_set_fd(ssl, fd))
        return fail_tls(error, "cannot start TLS");
    replace(socket, take_fd(&fd), TAKE(ssl), BUFFEREVENT_SSL_CONNECTING);
    return 0;
}

int tls_accept(struct bufferevent **socket, SSL *ssl, Error *error) {
    cleanup(SSL_free_p) SSL *owned = ssl;
    cleanup_close int fd = copy_descriptor(*socket, error);
    TRY(fd);
    struct evbuffer *input = bufferevent_get_input(*socket);
    BIO *hello = BIO_new_mem_buf(evbuffer_pullup(input, -1), (int)evbuffer_get_length(input));
    if (!hello)
        abort();
    /* The hello has left the socket already, so the first step reads it from memory. */
    BIO_set_mem_eof_return(hello, -1);
    SSL_set0_rbio(ssl, hello);
    if (!SSL_set_wfd(ssl, fd) || SSL_get_error(ssl, SSL_accept(ssl)) != SSL_ERROR_WANT_READ ||
        BIO_pending(hello) > 0 || !SSL_set_rfd(ssl, fd))
        return fail_tls(error, "the client's TLS handshake failed");
    /* OPEN, since ACCEPTING would start afresh. The first read finishes the handshake. */
    replace(socket, take_fd(&fd), TAKE(owned), BUFFEREVENT_SSL_OPEN);
    return 0;
}

const char *tls_failure(struct bufferevent *socket) {
    long verdict = SSL_get_verify_result(bufferevent_openssl_get_ssl(socket));
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    const char *reason = ERR_reason_error_string(bufferevent_get_openssl_error(socket));
    return reason ? reason : "the connection closed";
}

bool socket_is_plain(struct bufferevent *socket) {
    return !bufferevent_openssl_get_ssl(socket);
}

void socket_shut(struct bufferevent *socket) {
    if (!socket_is_plain(socket)) {
        SSL_shutdown(bufferevent_openssl_get_ssl(socket));
        ERR_clear_error();
    }
    shutdown(bufferevent_getfd(socket), SHUT_WR);
}

void socket_free(struct bufferevent *socket) {
    if (socket)
        bufferevent_free(socket);
}

struct bufferevent *socket_new(struct event_base *base, int fd) {
    struct bufferevent *socket = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!socket)
        abort();
    return socket;
}
