/* Layers, and holding them. A layer is a read-only folder that overlayfs can stack with its
 * `userxattr` option. Its files have real owners, in the caller's range of ids
 * (confine/ids/id_range.h), and real modes, set-id bits, links and attributes.
 *
 * Only stack_hold(), stack_hold_all() and stack_clear() are quick enough for the event loop. */
#pragma once

#include "store/store.h"

#define LAYER_FORMAT 1
#define LAYER_RECORD "layer.json"
#define LAYER_FILES "files"
#define STACK_LAYERS_MAX 32 /* each layer slows the lookup of every missing name */

/* Layers that the collector leaves alone until this is cleared. Ready when zeroed. */
typedef struct LayerStack {
    Strv ids;   /* lowest first */
    Strv paths; /* of their files on the host, in the same order */
    int *locks;
} LayerStack;

void stack_clear(LayerStack *stack);

/* Puts a stored layer on top. -ENOENT if there is none with that id, and -ESTALE if its files
 * belong to ids that the caller does not have. */
int stack_hold(LayerStack *stack, const char *id, Error *error);
int stack_hold_all(LayerStack *stack, const Strv *ids, Error *error);

/* Puts on top a new layer, made of the upper folder of an overlay that is no longer mounted and
 * that nothing can write. The folder is moved, so it must be on the state folder's filesystem. A
 * stack that would pass STACK_LAYERS_MAX becomes one layer with the same contents. */
int stack_add_upper(LayerStack *stack, const char *upper, Error *error);

/* Puts on top the draft's LAYER_FILES, which are on disk, as the layer `id`. If the store has that
 * layer already, the draft is left as garbage. */
int stack_add_draft(LayerStack *stack, const Store *store, const Draft *draft, const char *id,
                    Error *error);
