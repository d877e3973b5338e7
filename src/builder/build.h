/* Builds an image from a Dockerfile. It blocks, and shows its progress on standard error. */
#pragma once

#include "builder/request.h"

int build_image(const BuildRequest *request, BuildResult *result, Error *error);
