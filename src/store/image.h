/* Images as the engine sees them: a named root filesystem in the state folder. hutch-image fills
 * the store (see store/store.h); this part only reads it, and needs no archive library. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

#define IMAGE_FORMAT 1 /* of IMAGE_RECORD and the folder that holds it */
#define IMAGE_RECORD "image.json"
#define IMAGE_RECORD_MAX MIB
#define IMAGE_ROOT "root"

typedef struct Image {
    char *name;
    char *root; /* on the host */
    int root_fd;
    int lock;       /* while this is open the files stay, even if the name is removed */
    json_t *record; /* version, digest, size, created, source and env */
    Strv env;       /* what the image's own configuration sets */
} Image;

/* The store's folder, which may not exist yet. */
int image_store_dir(char **out, Error *error);
/* A name may hold slashes, so these convert to and from the name of its link in the store. */
char *image_link_name(const char *name);
char *image_name_of_link(const char *link);

int image_open(const char *name, Image **out, Error *error);
void image_close(Image *image);
DEFINE_CLEANUP(Image, image_close)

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
