/* The engine's part in secrets: it opens them for the proxy, and keeps them out of sandboxes. */
#pragma once

#include "policy/net/proxy_messages.h"
#include "wire/layout.h"

/* A descriptor from which the proxy can read the credential's secret, or for Vault the token,
 * which may be empty. */
int secret_open(const Credential *credential, Error *error);
/* A non-blocking connection to Vault, if its address is a Unix socket. */
int vault_socket_open(const SessionConfig *config, Error *error);
/* Fills in where Vault is, from the variables that its own client reads, if it is needed. */
int secret_settings_read(SessionConfig *config, Error *error);
/* ERROR_MOUNT_REFUSED if a mount would show the sandbox a file that holds a secret. */
int secrets_check_hidden(const Network *network, const Layout *layout, Error *error);
/* Sets each credential's `env` to a worthless value, unless `env` has that variable. */
void secrets_add_placeholders(const Network *network, Strv *env);
