/* A client's first bytes. The verdict does not depend on how they were split into reads, and where
 * OpenSSL finds a server name in a hello that we accept, it is the one that we found. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "fuzz.h"
#include "proxy/sniff.h"

#define NAME_OFFSET 5 /* past the list's length, the name's type and its length */

static int compare_names(SSL *ssl, int *alert, void *arg) {
    const char *ours = SSL_get_app_data(ssl);
    const unsigned char *extension;
    size_t size;
    char theirs[HOST_SIZE] = "";
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size))
        CHECK(size > NAME_OFFSET && host_canonical((const char *)extension + NAME_OFFSET,
                                                   size - NAME_OFFSET, theirs, NULL) == 0);
    CHECK(streq(ours, theirs));
    return SSL_CLIENT_HELLO_ERROR;
}

static void ask_openssl(const uint8_t *data, size_t size, char *name) {
    static SSL_CTX *context;
    if (!context) {
        CHECK((context = SSL_CTX_new(TLS_server_method())));
        SSL_CTX_set_client_hello_cb(context, compare_names, NULL);
    }
    SSL *ssl = SSL_new(context);
    SSL_set_app_data(ssl, name);
    SSL_set_bio(ssl, BIO_new_mem_buf(data, (int)size), BIO_new(BIO_s_null()));
    SSL_accept(ssl);
    SSL_free(ssl);
    ERR_clear_error();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char name[HOST_SIZE], early_name[HOST_SIZE];
    Sniffed sniffed = sniff_protocol(data, size, name);
    CHECK(sniffed != SNIFF_INCOMPLETE || size < SNIFF_MAX);
    for (size_t part = 2; part < size; part += 1 + part / 2) {
        cleanup_free char *start = xmemdup(data, part);
        Sniffed early = sniff_protocol(start, part, early_name);
        CHECK(early == SNIFF_INCOMPLETE || early == sniffed);
        CHECK(early != SNIFF_TLS || streq(early_name, name));
    }
    if (sniffed == SNIFF_TLS)
        ask_openssl(data, size, name);
    return 0;
}
