/* The instructions that change no file: variables, and what the image's configuration records. */
#pragma once

#include "builder/state.h"

int step_arg(Step *step, Error *error);
int step_env(Step *step, Error *error);
int step_label(Step *step, Error *error);
int step_maintainer(Step *step, Error *error);
int step_user(Step *step, Error *error);
int step_stopsignal(Step *step, Error *error);
int step_shell(Step *step, Error *error);
int step_cmd(Step *step, Error *error);
int step_entrypoint(Step *step, Error *error);
int step_expose(Step *step, Error *error);
int step_volume(Step *step, Error *error);
int step_healthcheck(Step *step, Error *error);
int step_onbuild(Step *step, Error *error);
