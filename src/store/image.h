/* Images as the engine sees them. Each has a flat root, which every backend can show read-only, and
 * the layers from which that was made, for a writable root. This part only reads the store (see
 * store/store.h), and needs no archive library. */
#pragma once

#include "policy/policy.h"
#include "store/store.h"
#include "wire/layout.h"

/* Of IMAGE_RECORD and the folder that holds it. Format 1 has no layers, and of a configuration only
 * "env". */
#define IMAGE_FORMAT 2
#define IMAGE_RECORD "image.json"
#define IMAGE_ROOT "root"

typedef struct Image {
    char *name;
    char *root; /* on the host */
    int root_fd;
    int lock;       /* while this is open the files and layers stay, even if the name is removed */
    char *id;       /* of its folder in the store */
    json_t *record; /* version, digest, size, created and source */
    json_t *config; /* OCI's: Env, User, WorkingDir, Cmd, Entrypoint, Labels and the rest */
    Strv env;       /* the configuration's Env */
    Strv layers;    /* their ids, lowest first; an empty image has none */
    Strv layer_paths; /* of their files on the host, once image_load_layers() has succeeded */
} Image;

/* The ids of the layers that the image in the store's folder `id` refers to. One in format 1 refers
 * to a layer with its own id, which is made when it is first needed. */
int image_record_layers(const json_t *record, const char *id, Strv *out, Error *error);

int image_open(const char *name, Image **out, Error *error);
/* One that is not in the store, and has no configuration. The caller holds its layers. */
int image_of_layers(const char *name, const Strv *layers, const char *root, Image **out,
                    Error *error);
void image_close(Image *image);
DEFINE_CLEANUP(Image, image_close)

/* Checks that the caller can use the image's layers, and fills in `layer_paths`. It is quick,
 * unless image_needs_conversion(): then it blocks while the image's files are copied. */
int image_load_layers(Image *image, Error *error);
bool image_needs_conversion(const Image *image);

/* The image's PATH, or the usual one. */
const char *image_search_path(const Image *image);
/* Where the image has the executable `name`, as a sandbox names it; or NULL. */
char *image_find_program(const Image *image, const char *name);

/* Lays the image's variables over the sandbox's, but for those that say where and who it is. */
void image_add_to_env(const Image *image, Strv *env);
/* The paths of what is at the top of the image, links left out. */
void image_list_top(const Image *image, Strv *out);
/* Fills in, from the image, all that `layout` does not have already. So it comes last: a file
 * added afterwards must be in SANDBOX_ASSETS, or directly in / or /etc, where no link of the
 * image's can be above it. */
int image_add_to_layout(const Image *image, Layout *layout, Error *error);
