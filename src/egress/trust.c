/* Runtimes find their CAs in three ways: a variable of their own, the system's bundle, or for Java
 * a key store. All three lead to read-only files of ours. Python's certifi takes none of these
 * ways, so hutch_certifi.py points it at the bundle. */
#include "egress/trust.h"

#include <sha1.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/io.h"
#include "policy/net/network.h"
#include "system/certs.h"
#include "wire/places.h"

#define EXTRA SANDBOX_ASSETS "/ca/extra.pem"

#define JKS_MAGIC 0xfeedfeedU
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2

static const char *const VARIABLES[][2] = {
    {"SSL_CERT_FILE", CA_BUNDLE},
    {"REQUESTS_CA_BUNDLE", CA_BUNDLE},
    {"CURL_CA_BUNDLE", CA_BUNDLE},
    {"GIT_SSL_CAINFO", CA_BUNDLE},
    {"PIP_CERT", CA_BUNDLE},
    {"AWS_CA_BUNDLE", CA_BUNDLE},
    {"CARGO_HTTP_CAINFO", CA_BUNDLE},
    {"HTTPLIB2_CA_CERTS", CA_BUNDLE},
    {"NODE_EXTRA_CA_CERTS", EXTRA},
    {"DENO_CERT", EXTRA},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", CA_BUNDLE},
};

static void put_java_text(Buf *out, const char *text) {
    put_u16(out, (uint16_t)strlen(text));
    buf_add_text(out, text);
}

/* A JKS file ends with a digest of its password (the customary one), a fixed phrase and itself. */
static void seal_key_store(Buf *store) {
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1_CTX context;
    SHA1Init(&context);
    SHA1Update(&context, (const uint8_t *)salt, sizeof salt - 1);
    SHA1Update(&context, (const uint8_t *)buf_data(store), buf_size(store));
    SHA1Final(digest, &context);
    buf_add(store, digest, sizeof digest);
}

/* `bundle` is what pem_keep_certificates() made, so it holds dashes only around each body. */
static void make_key_store(Buf *store, const char *bundle) {
    cleanup_strv Strv parts = {0};
    cleanup_buf Buf entries = {0};
    uint32_t count = 0;
    strv_split(&parts, bundle, "-");
    for (size_t i = 1; i < parts.count; i++) {
        cleanup_buf Buf der = {0}, alias = {0};
        if (!streq(parts.items[i - 1], "BEGIN CERTIFICATE") ||
            !base64_decode(&der, parts.items[i], strlen(parts.items[i])))
            continue;
        buf_printf(&alias, "ca%u", count++);
        put_u32(&entries, JKS_TRUSTED_CERTIFICATE);
        put_java_text(&entries, buf_data(&alias));
        put_u64(&entries, 0); /* when it was added */
        put_java_text(&entries, "X.509");
        put_bytes(&entries, buf_data(&der), buf_size(&der));
    }
    put_u32(store, JKS_MAGIC);
    put_u32(store, JKS_VERSION);
    put_u32(store, count);
    buf_add(store, buf_data(&entries), buf_size(&entries));
    seal_key_store(store);
}

int trust_add_to_layout(const char *pem, Layout *layout, Error *error) {
    cleanup_buf Buf system = {0}, bundle = {0}, store = {0};
    Error no_bundle;
    pem_keep_certificates(&bundle, pem);
    if (read_file(AT_FDCWD, SYSTEM_BUNDLE, NET_CA_MAX, &system, &no_bundle) == 0)
        pem_keep_certificates(&bundle, buf_data(&system));
    make_key_store(&store, buf_data(&bundle));

    layout_add_text(layout, EXTRA, pem);
    layout_add_text(layout, CA_BUNDLE, buf_data(&bundle));
    layout_add_file(layout, CA_KEY_STORE, S_IFREG | 0644, buf_data(&store), buf_size(&store));
    return certs_replace(layout, error);
}

void trust_add_to_env(Strv *env) {
    for (size_t i = 0; i < COUNT(VARIABLES); i++)
        if (!env_get(env, VARIABLES[i][0]))
            env_putf(env, "%s=%s", VARIABLES[i][0], VARIABLES[i][1]);
}
