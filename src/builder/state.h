/* A build in progress, as the code for each instruction sees it. */
#pragma once

#include "builder/dockerfile/parse.h"
#include "builder/request.h"
#include "run/session/engine.h"
#include "store/image.h"
#include "store/stack.h"

#define VARIABLES_MAX 1000 /* of ENV, and of ARG */

/* A stage of the Dockerfile, or a stored image that one uses. */
typedef struct Stage {
    const Instruction *from; /* its other instructions follow that one; NULL for an image */
    size_t length;           /* with FROM */
    char *name;              /* for an image, as the Dockerfile has it */
    bool built;
    LayerStack layers;
    json_t *config; /* OCI's, but for Env */
    Strv env, args;
    bool has_own_cmd;
    Image *image;      /* of a stored image */
    const Image *base; /* the stored image on which it rests, or NULL */
} Stage;

typedef struct Build Build;

/* Gives a stage before `user`, built, or else the image of that name. */
typedef int StageFinder(Build *build, const Stage *user, const char *name, const Stage **out,
                        Error *error);

struct Build {
    const BuildRequest *request;
    BuildResult *result;
    Dockerfile file;
    int context;
    Strv ignore; /* the patterns of .dockerignore */
    Strv global_args;
    Strv declared_args; /* NAME=, for each --build-arg that an ARG has taken */
    Stage **stages;     /* the Dockerfile's in order, then images */
    size_t stage_count;
    StageFinder *find_stage;
    Engine *engine; /* made for the first RUN that is not cached */
    bool left_garbage, lost_owners;
};

typedef struct Step {
    Build *build;
    Stage *stage;
    const Instruction *instruction;
    char escape;
    size_t number;
    bool announced;
} Step;

/* Prints the step's line, unless it has been printed. */
void step_announce(Step *step, bool cached);

/* These expand with the stage's variables. ENV wins over ARG. */
void step_variables(const Step *step, Strv *out);
int step_expand(const Step *step, const char *word, char **out, Error *error);
int step_expand_all(const Step *step, const Strv *words, Strv *out, Error *error);

/* `path` made absolute and normalised, from the stage's WORKDIR. */
char *stage_path(const Stage *stage, const char *path);
/* Adds the stage's SHELL. */
void stage_shell(const Stage *stage, Strv *out);
void stage_free(Stage *stage);
