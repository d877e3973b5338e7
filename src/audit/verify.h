/* Checks the audit log of the state folder. */
#pragma once

#include "audit/chain.h"

typedef struct AuditSummary {
    uint64_t records, first_seq;
    uint64_t kept; /* records from before `first_seq`, in kept files */
    uint64_t torn; /* writes that a crash or a full disk cut short */
    AuditLink last;
} AuditSummary;

/* Fails with -EBADMSG and the place if the chain is broken, or if `anchor`, unless NULL, is not the
 * hash of one of its records. */
int audit_verify(const char *anchor, AuditSummary *out, Error *error);
