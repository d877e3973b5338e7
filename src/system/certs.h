/* A sandbox that trusts a CA of its own has, in place of the host's folder of certificates, one of
 * links to the bundles that egress/trust.c writes. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"
#include "wire/places.h"

#define SYSTEM_CERTS "/etc/ssl/certs"
#define SYSTEM_BUNDLE SYSTEM_CERTS "/ca-certificates.crt"
#define CA_BUNDLE SANDBOX_ASSETS "/ca/bundle.pem"
#define CA_KEY_STORE SANDBOX_ASSETS "/ca/cacerts"

/* Makes that folder in `dir`, beside the copy of /etc. */
int certs_prepare(int dir, Error *error);
/* Does nothing under an image. */
int certs_replace(Layout *layout, Error *error);
