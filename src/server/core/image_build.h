/* A tenant's build, from its place in the queue to the end of the hutch-build process that carries
 * it out. It counts as one run, with the memory of one step. */
#pragma once

#include "builder/order.h"
#include "server/core/service.h"

#define BUILD_LOG_BYTES (64 * KIB)

typedef struct ImageBuild ImageBuild;

typedef struct BuildOutcome {
    const char *digest; /* NULL if it failed */
    const char *failure;
    const Buf *log; /* the last BUILD_LOG_BYTES of the progress */
} BuildOutcome;

/* One of the first two is called, once and last. None comes from inside a call of this file's. */
typedef struct BuildHandler {
    void (*refused)(void *arg, const Error *why);
    void (*done)(void *arg, const BuildOutcome *outcome);
    void (*progress)(void *arg, const char *text, size_t size); /* may be NULL */
} BuildHandler;

/* ERROR_DENIED unless the operator allows builds. */
int image_build_check_allowed(const Service *service, Error *error);
/* Fills in what the server decides. The image's name depends on the tenant's token and on `label`,
 * so that no other tenant can replace the image or guess what it is called. */
void image_build_begin_order(const Service *service, const Tenant *tenant, const char *label,
                             BuildOrder *out);
/* `order` is the descriptor of a file that holds one, and is taken. */
ImageBuild *image_build_start(Service *service, Tenant *tenant, int order,
                              const BuildHandler *handler, void *arg);
/* At any point, and always. It cancels a build that has not ended. NULL is accepted. */
void image_build_release(ImageBuild *build);
