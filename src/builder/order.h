/* A build that a server asks of hutch-build, which is started with ORDER_OPTION and reads this on
 * its standard input. It answers with a JSON object: "digest" or "error". Such a
 * build pulls nothing. */
#pragma once

#include "base/json.h"
#include "sandbox/upload.h"

#define ORDER_OPTION "--order"

typedef struct BuildOrder {
    char *who, *name;
    char *target; /* "" for the last stage */
    Strv args;
    Strv images; /* as max.images lists them: all that FROM and --from may name */
    bool no_cache;
    json_t *policy, *audit; /* as a config has them; the second may be NULL */
    InputFile *files;       /* the context, with the Dockerfile */
    size_t file_count;
} BuildOrder;

void build_order_clear(BuildOrder *order);
void put_build_order(Buf *buf, const BuildOrder *order);
void get_build_order(Reader *reader, BuildOrder *order);
