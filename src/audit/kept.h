/* Kept files: one owner's records, copied unchanged out of rotated files that retention removed.
 * The latest `rotated` record lists them, with a digest of each, and so ties them to the chain. */
#pragma once

#include "audit/chain.h"
#include "base/json.h"

typedef struct KeptFile {
    char who[AUDIT_NAME_SIZE];    /* empty for records that name nobody */
    uint64_t first_seq, bytes;    /* what lies beyond `bytes` was left by a crash */
    uint64_t since, until;        /* when the first and last files that fed it were rotated */
    char digest[SHA256_HEX_SIZE]; /* see kept_file_add() */
} KeptFile;

typedef struct Kept {
    KeptFile *files; /* oldest first */
    size_t count;
    uint64_t through; /* retention has dealt with the records up to this one */
} Kept;

void kept_clear(Kept *kept);
/* From the latest `rotated` record that has the list. `rotated` names the rotated files. */
void kept_load(int dir, const Strv *rotated, Kept *out);
json_t *kept_to_json(const Kept *kept);

char *kept_file_name(const KeptFile *file);
/* Counts a line of `size` bytes and its newline, and folds its hash into the digest. */
void kept_file_add(KeptFile *file, size_t size, const AuditLink *link);
