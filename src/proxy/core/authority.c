/* Each sandbox that needs one gets a CA of its own, which nothing else trusts. Certificates carry
 * what strict verifiers ask for (key identifiers, critical constraints), and start a day early for
 * guests whose clocks are behind. */
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "base/random.h"
#include "policy/net/host.h"
#include "proxy/core/tls.h"

#define LEAF_DAYS 2
#define COMMON_NAME_MAX 64

struct Authority {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *leaf_key; /* this and the context are made at first use */
    SSL_CTX *context;
};

typedef struct Extension {
    int nid;
    const char *value;
} Extension;

DEFINE_CLEANUP(Authority, authority_free)

void authority_free(Authority *authority) {
    if (!authority)
        return;
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->leaf_key);
    SSL_CTX_free(authority->context);
    free(authority);
}

static EVP_PKEY *new_key(void) {
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool add_name(X509_NAME *name, const char *field, const char *value) {
    return X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const uint8_t *)value, -1, -1, 0);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const Extension *extensions) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extensions->nid, extensions->value);
        bool added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    return true;
}

/* Signed by the authority, or by itself if that has no certificate yet. NULL on failure. */
static X509 *issue(const Authority *authority, EVP_PKEY *key, const char *name, int days,
                   const Extension *extensions) {
    cleanup(X509_free_p) X509 *made = X509_new();
    if (!made || !key)
        return NULL;
    uint64_t serial;
    random_bytes(&serial, sizeof serial);
    X509 *issuer = authority->certificate ? authority->certificate : made;
    X509_NAME *subject = X509_get_subject_name(made);
    bool done = X509_set_version(made, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
                X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL) &&
                add_name(subject, "O", "hutch") &&
                (strlen(name) > COMMON_NAME_MAX || add_name(subject, "CN", name)) &&
                X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
                X509_set_pubkey(made, key) && add_extensions(made, issuer, extensions) &&
                X509_sign(made, authority->key, EVP_sha256());
    return done ? TAKE(made) : NULL;
}

int authority_new(Authority **out, Error *error) {
    static const Extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    cleanup(authority_free_p) Authority *authority = NEW(Authority);
    authority->key = new_key();
    authority->certificate =
        issue(authority, authority->key, "hutch sandbox CA", AUTHORITY_DAYS, extensions);
    if (!authority->certificate)
        return fail_tls(error, "cannot make a CA");
    *out = TAKE(authority);
    return 0;
}

int authority_load(const char *key_pem, const char *certificate_pem, Authority **out,
                   Error *error) {
    cleanup(authority_free_p) Authority *authority = NEW(Authority);
    cleanup(BIO_free_all_p) BIO *key = BIO_new_mem_buf(key_pem, -1);
    cleanup(BIO_free_all_p) BIO *certificate = BIO_new_mem_buf(certificate_pem, -1);
    if (!key || !certificate ||
        !(authority->key = PEM_read_bio_PrivateKey(key, NULL, NULL, NULL)) ||
        !(authority->certificate = PEM_read_bio_X509(certificate, NULL, NULL, NULL)))
        return fail_tls(error, "cannot load the sandbox's CA");
    *out = TAKE(authority);
    return 0;
}

static void put_memory(Buf *buf, BIO *memory) {
    char *text;
    long size = BIO_get_mem_data(memory, &text);
    put_bytes(buf, text, (size_t)size);
}

void put_authority(Buf *buf, const Authority *authority) {
    cleanup(BIO_free_all_p) BIO *key = BIO_new(BIO_s_mem());
    cleanup(BIO_free_all_p) BIO *certificate = BIO_new(BIO_s_mem());
    if (!key || !certificate ||
        !PEM_write_bio_PrivateKey(key, authority->key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(certificate, authority->certificate))
        abort();
    put_memory(buf, key);
    put_memory(buf, certificate);
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_size,
                           const uint8_t *offered, unsigned offered_size, void *arg) {
    static const uint8_t ours[] = "\x08http/1.1";
    return SSL_select_next_proto((uint8_t **)chosen, chosen_size, ours, sizeof ours - 1, offered,
                                 offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *new_server_context(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

int authority_serve(Authority *authority, const char *host, SSL **out, Error *error) {
    if (X509_cmp_current_time(X509_get0_notAfter(authority->certificate)) <= 0)
        return fail(error, EKEYEXPIRED,
                    "the sandbox's CA expired after %d days; start a new sandbox", AUTHORITY_DAYS);
    if (!authority->leaf_key)
        authority->leaf_key = new_key();
    if (!authority->context)
        authority->context = new_server_context();

    /* A canonical host holds no comma, so it cannot add a name of its own to this list. */
    struct in6_addr address;
    cleanup_free char *name =
        xasprintf("%s:%s", address_parse(host, &address) ? "IP" : "DNS", host);
    const Extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {NID_subject_alt_name, name},
        {0},
    };
    cleanup(X509_free_p) X509 *leaf =
        issue(authority, authority->leaf_key, host, LEAF_DAYS, extensions);
    cleanup(SSL_free_p) SSL *ssl = authority->context ? SSL_new(authority->context) : NULL;
    if (!leaf || !ssl || !SSL_use_cert_and_key(ssl, leaf, authority->leaf_key, NULL, 1))
        return fail_tls(error, "cannot make a certificate");
    *out = TAKE(ssl);
    return 0;
}
