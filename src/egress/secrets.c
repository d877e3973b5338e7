/* A file is opened afresh for each request and never read here, so rotation by renaming works, and
 * the proxy needs no right to the folder that holds it. */
#include "egress/secrets.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"

static int open_file(const char *path, Error *error) {
    cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot open the file");
    if (!S_ISREG(status.st_mode))
        return fail(error, EINVAL, "it is not a regular file");
    return take_fd(&fd);
}

static int open_text(const char *text, Error *error) {
    if (!text)
        return fail(error, ENOENT, "the variable is not set in hutch's environment");
    return memory_file("secret", text, strlen(text), error);
}

/* Having none is no fault, since Vault Proxy adds its own to a request that comes without. */
static int open_vault_token(Error *error) {
    const char *token = getenv("VAULT_TOKEN");
    if (token && token[0])
        return open_text(token, error);
    cleanup_free char *home = home_dir();
    cleanup_free char *path = path_join(home ?: "/", ".vault-token");
    int fd = open_file(path, error);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return open_text("", error);
    return fd < 0 ? fail_prefix(error, "VAULT_TOKEN is not set, and as for ~/.vault-token") : fd;
}

int vault_socket_open(const SessionConfig *config, Error *error) {
    const char *path = text_after(config->vault_address ?: "", VAULT_SOCKET_SCHEME);
    struct sockaddr_un address = {AF_UNIX};
    if (!path || !path[0] || strlen(path) >= sizeof address.sun_path)
        return fail(error, EINVAL, "VAULT_ADDR: a socket's path is 1 to %zu bytes",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path) + 1);
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "cannot connect to %s", path);
    return take_fd(&fd);
}

int secret_open(const Credential *credential, Error *error) {
    switch (credential->source) {
    case SOURCE_ENV:
        return open_text(getenv(credential->from), error);
    case SOURCE_FILE:
        return open_file(credential->from, error);
    case SOURCE_VAULT:
        return open_vault_token(error);
    default:
        return open_text(credential->literal, error);
    }
}

int secret_settings_read(SessionConfig *config, Error *error) {
    if (!network_vault_credential(&config->network))
        return 0;
    const char *ca_file = getenv("VAULT_CACERT");
    cleanup(network_clear) Network trust = {0};
    if (ca_file && ca_file[0] && network_set_ca_file(&trust, ca_file, error) < 0)
        return fail_prefix(error, "VAULT_CACERT");
    config->vault_ca_pem = TAKE(trust.ca_pem);
    config->vault_address = xstrdup(getenv("VAULT_ADDR"));
    config->vault_namespace = xstrdup(getenv("VAULT_NAMESPACE"));
    return 0;
}

/* Any folder on the way counts: with write access to one, the code could choose which of the host's
 * files is sent as the secret. */
static const LayoutMount *mount_showing(const char *file, const Layout *layout) {
    cleanup_free char *path = xstrdup(file);
    for (char *slash = path + strlen(path); slash && slash > path; slash = strrchr(path, '/')) {
        *slash = '\0';
        cleanup_free char *resolved = realpath(path, NULL);
        for (size_t i = 0; resolved && i < layout->mount_count; i++)
            if (path_within(resolved, layout->mounts[i].source))
                return &layout->mounts[i];
    }
    return NULL;
}

int secrets_check_hidden(const Network *network, const Layout *layout, Error *error) {
    for (size_t i = 0; i < network->credential_count; i++) {
        const Credential *credential = &network->credentials[i];
        const LayoutMount *mount =
            credential->source == SOURCE_FILE ? mount_showing(credential->from, layout) : NULL;
        if (mount)
            return fail_as(
                error, ERROR_MOUNT_REFUSED,
                "the credential in %s would be readable through the mount of %s; keep it "
                "outside what the sandbox sees",
                credential->from, mount->source);
    }
    return 0;
}

void secrets_add_placeholders(const Network *network, Strv *env) {
    for (size_t i = 0; i < network->credential_count; i++) {
        const char *name = network->credentials[i].env;
        if (!name || env_get(env, name))
            continue;
        char digits[25];
        random_hex(digits, sizeof digits);
        env_putf(env, "%s=hutch-placeholder-%s", name, digits);
    }
}
