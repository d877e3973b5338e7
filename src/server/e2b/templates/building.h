/* The builds of templates. One is asked for, is given its steps, and then goes on by itself while
 * its client asks how it is getting on. A tenant's latest are remembered until the server stops. */
#pragma once

#include "server/e2b/routes.h"

E2bRoute e2b_request_build, e2b_offer_upload, e2b_start_build, e2b_build_status;

/* Appends the body's `tags`, each of which may also be given as NAME:TAG. */
int template_read_tags(const json_t *body, Strv *out, Error *error);
