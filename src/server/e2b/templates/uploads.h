/* The archives that a client sends for a build's COPY steps. Each is held in memory, against its
 * tenant's budget, until a build takes it or some minutes have passed. */
#pragma once

#include "server/http/call.h"

typedef struct ArchiveUpload ArchiveUpload;
typedef struct TemplateBuild TemplateBuild;

/* The service's extension. */
typedef struct Workshop {
    LIST_HEAD(, ArchiveUpload) uploads;
    TAILQ_HEAD(, TemplateBuild) builds; /* see server/e2b/templates/building.h */
} Workshop;

/* The clients send no key with an archive, so its address holds a secret. */
extern const Api E2B_UPLOADS_API;

/* Gives the address to which the call's client may send one archive with this hash. */
int upload_offer(Workshop *workshop, const Call *call, const char *hash, char **url, Error *error);
/* Moves an archive that has come whole into `out`, and its cost into `charge`. */
int upload_take(Workshop *workshop, const Tenant *tenant, const char *hash, Buf *out,
                Charge *charge, Error *error);
void uploads_clear(Workshop *workshop);
