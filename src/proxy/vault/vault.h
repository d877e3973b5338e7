/* Secrets from HashiCorp Vault. A session reads a path at its first use. A leased secret is then
 * that session's alone, and is revoked when the session ends. */
#pragma once

#include "proxy/core/session.h"

typedef struct Vault Vault;
typedef struct VaultRead VaultRead;

/* `answered` gets the field that the session's `credential` names. The VaultRead is then gone. */
VaultRead *vault_read(ProxySession *session, size_t credential, Answered *answered, void *arg);
/* NULL is accepted. */
void vault_read_cancel(VaultRead *read);

/* These hold the session until they are done. */
void vault_revoke_all(ProxySession *session);
void vault_revoke_orphan(ProxySession *session, const LeaseId *id);
void vault_free(Vault *vault);

/* Keeps Vault's token from expiring, for as long as Vault lets it be renewed. */
typedef struct VaultRenewal VaultRenewal;

/* The token is the one that the session's `credential` uses. */
VaultRenewal *vault_renewal_start(ProxySession *session, size_t credential);
/* NULL is accepted. */
void vault_renewal_stop(VaultRenewal *renewal);

/* One call of Vault's HTTP API. */
typedef struct VaultCall VaultCall;

/* `reply` is NULL if there is a `why`, or Vault sent no body. The code is EKEYREVOKED if Vault does
 * not know the token or lease, and EACCES for any other 403. The VaultCall is gone. */
typedef void VaultReplied(void *arg, json_t *reply, const Error *why);

/* A GET of /v1/`path`, or a PUT if there is a `body`. `token` is NULL for none. */
VaultCall *vault_call(ProxySession *session, const char *token, const char *path,
                      const json_t *body, VaultReplied *replied, void *arg);
/* Not for a call that issues or revokes a lease, which could be lost that way: its caller holds the
 * session until `replied`. NULL is accepted. */
void vault_call_cancel(VaultCall *call);
