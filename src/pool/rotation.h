/* Keeps a pool supplied with a template: replaces one that is old before it retires. */
#pragma once

#include "pool/warm.h"

typedef struct Rotation Rotation;

typedef struct RotationHandler {
    void (*ready)(void *arg);
    /* A template ended that had not been retired. */
    void (*failed)(void *arg, const Error *why);
} RotationHandler;

/* `spec` is copied; what it points to must outlive the Rotation. */
Rotation *rotation_new(const WarmSpec *spec, const RotationHandler *handler, void *arg);
/* No callback follows. NULL is accepted. */
void rotation_free(Rotation *rotation);

/* Starts a template if there is none, or if it is time for the next. */
int rotation_tend(Rotation *rotation, Error *error);
/* Kills the template if it has been stopped, and says so. `failed` follows. */
bool rotation_kill_if_stopped(Rotation *rotation);
/* The template to fork now, or NULL. Each call is counted as a fork. */
Template *rotation_use(Rotation *rotation);
