/* The host ids behind the accounts of a writable root. confine/ids/id_range.h chooses and maps
 * them. */
#pragma once

#include <sys/types.h>

/* The ids inside run from 0 to `nobody` and one beyond, as in a container. */
#define ID_RANGE_SIZE 65536U

typedef enum IdSource {
    IDS_SINGLE,      /* root inside is the only id: the caller's own, or nobody's for root */
    IDS_SUBORDINATE, /* root inside is the caller; the rest are from /etc/subuid and subgid */
    IDS_SPARE,       /* for the host's root: all are ids that nobody on the host has */
} IdSource;

typedef struct IdRange {
    IdSource source;
    uid_t root_uid, next_uid; /* the host ids of 0 and of 1; the others follow the second */
    gid_t root_gid, next_gid;
} IdRange;
