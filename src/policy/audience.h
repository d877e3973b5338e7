/* Words a hint for whoever reads it. Every hint is written once, for the command line, and names
 * settings by their flags:
 *
 *     --FLAG          or  --FLAG (KEY)
 *     --FLAG VALUE    if the clause ends after VALUE, or " (KEY)" or " or" follows it
 *
 * What stands between backquotes is somebody else's text, and is left alone. */
#pragma once

#include "policy/narrow.h"

typedef enum AudienceKind {
    AUDIENCE_CLI,
    AUDIENCE_API,   /* /v1 and the SDKs */
    AUDIENCE_E2B,   /* its clients cannot send a policy */
    AUDIENCE_MCP,   /* a model, which has to ask its user */
    AUDIENCE_TOOLS, /* the same, through an SDK's tools */
    AUDIENCE_KINDS,
} AudienceKind;

typedef struct Audience {
    AudienceKind kind;
    const Ceiling *ceiling; /* the server's; NULL without one */
} Audience;

/* The header by which a client of /v1 says that it passes hints on. */
#define AUDIENCE_HEADER "Hutch-Audience"
/* From that header's value, which may be NULL. */
AudienceKind audience_named(const char *name);

/* `hint` with each setting as the audience knows it, and with what stands in the way of changing
 * it. `policy` is the run's, and `long_lived` is whether its sandbox was made before it. */
char *audience_reword(const Audience *audience, const Policy *policy, bool long_lived,
                      const char *hint);
