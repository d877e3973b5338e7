/* The stored form of the audit log, shared by its writer and its readers.
 *
 * Format 1: a record is one line of JSON that begins {"v":1, and ends with its link,
 *     ,"seq":N,"prev":"HASH","hash":"HASH"}
 * `hash` is the SHA-256 of the line's bytes before ,"hash": and `prev` is the hash of the record
 * before, in this file or the last. With the link at the end, a writer continues the chain from one
 * small read, however long the last record is. A record's time, type, id and any `who` come first,
 * in that order, so a reader can pass over it without parsing it. */
#pragma once

#include <sha2.h>

#include "base/buf.h"
#include "base/digest.h"
#include "base/error.h"

#define AUDIT_FORMAT 1
#define AUDIT_FILE "audit.jsonl"
#define AUDIT_LOCK_FILE "audit.lock"
/* No link is longer. */
#define AUDIT_LINK_MAX 192

typedef struct AuditLink {
    uint64_t seq; /* from 1 */
    char prev[SHA256_HEX_SIZE], hash[SHA256_HEX_SIZE];
} AuditLink;

/* What the first record follows. */
AuditLink audit_link_origin(void);
/* Reads the link from the end of a line, or of its last AUDIT_LINK_MAX bytes, without newline. */
bool audit_link_parse(const char *line, size_t size, AuditLink *out);
/* Whether a line that has a link is what was hashed. */
bool audit_link_matches(const char *line, size_t size, const AuditLink *link);

/* A record that lacks only its link, hashed as far as it goes. */
typedef struct AuditDraft {
    Buf text; /* a JSON object. Its closing brace is not hashed */
    SHA2_CTX hashed;
} AuditDraft;

/* Once `text` has been filled in. */
void audit_draft_hash(AuditDraft *draft);
/* Turns `text` into the line of the record after `*link`, which then is its own. */
void audit_draft_link(AuditDraft *draft, AuditLink *link);

#define AUDIT_NAME_SIZE 80

typedef struct AuditHead {
    char type[AUDIT_NAME_SIZE], id[AUDIT_NAME_SIZE], who[AUDIT_NAME_SIZE]; /* empty for none */
} AuditHead;

/* Whether the line begins as a record does. */
bool audit_head_parse(const char *line, size_t size, AuditHead *out);

/* A rotated file is named after its last record, so names sort in the order of the chain. */
char *audit_rotated_name(uint64_t last_seq);
bool audit_rotated_seq(const char *name, uint64_t *last_seq);
/* Oldest first. */
int audit_list_rotated(int dir, Strv *names, Error *error);

/* Locks AUDIT_LOCK_FILE, which is open as `file` unless that is -1, and its folder `dir`. Fails
 * with -ETIMEDOUT after a few seconds, or at once unless `patient`. */
int audit_lock(int dir, int file, int operation, bool patient, Error *error);
void audit_unlock(int dir, int file);
