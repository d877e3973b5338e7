/* Turns the steps of a template into a Dockerfile, of one line for each instruction. */
#pragma once

#include "base/json.h"

#define TEMPLATE_STEPS_MAX 500

typedef struct Translation {
    Buf text;
    /* For each line, the number of its step as the clients count them; 0 is the base image. */
    json_t *steps_by_line;
    /* The hashes of the archives that it needs. The Nth is the file N.tar of its context. */
    Strv archives;
} Translation;

/* `settings` are the base's, as e2b_copy_settings() names them, and become the new template's. */
int dockerfile_translate(const char *image, const json_t *steps, json_t *settings, Translation *out,
                         Error *error);
void translation_clear(Translation *translation);
