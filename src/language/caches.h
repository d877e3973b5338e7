/* What runtimes compute at length on their first use and keep in the home, which every sandbox
 * begins without. run/cache.h builds each once and gives it to later runs. */
#pragma once

#include "language/needs.h"

/* Where a sandbox sees the folder of caches. */
#define SANDBOX_CACHES SANDBOX_ASSETS "/caches"

typedef struct CacheKind {
    const char *name, *language;
    const char *words[4];      /* code wants it if it has one of these, or if there are none */
    const unsigned char *code; /* ours, which fills the home with it */
    size_t code_size;
    const char *kept;       /* the pattern of the files to keep, relative to the home */
    bool linked;            /* too large to copy, so the home gets links to the read-only files */
    bool of_venv;           /* mounted for one environment alone: see language/bytecode.h */
    const char *sources[4]; /* it is stale once one of these, or the program, has changed */
} CacheKind;

/* The one that running `code` would gain from, or NULL. */
const CacheKind *cache_kind_for(const Runtime *runtime, const Policy *policy, const Buf *code);
/* NAME-RUNTIME-VERSION. Caches that differ only in the last part replace each other. */
char *cache_name(const CacheKind *kind, const Runtime *runtime);
/* The folder of caches, in hutch's state, where no mount can reach. It is made if need be. */
int caches_dir(char **out, Error *error);
/* The folder that holds this kind: that one, or a virtual environment's own. */
int cache_dir_for(const CacheKind *kind, const Runtime *runtime, char **out);

/* Shows the folder to a sandbox that may use a linked cache. `runtime` may be NULL. */
void caches_add_to_layout(const Runtime *runtime, const Policy *policy, Layout *layout);
