/* A file's labels are its extended attributes under user.e2b., where programs written for E2B look
 * for them. Each is given here as NAME=VALUE. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Adds those that fit in FILE_LABELS_MAX. Follows no link. */
void labels_read(const char *path, Strv *labels);
int labels_write(int fd, const Strv *labels, Error *error);
