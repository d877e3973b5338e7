/* The ids of a snapshot's files. They are stored as a layer's are: see store/stack.h. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

/* Shuts a worker (store/tool/worker.h) in with these folders. The rest is for after this. */
int owners_confine(const Strv *readable, const Strv *writable, Error *error);
/* From an id inside a sandbox to the one that the worker gives a file, and back. One that the
 * caller's range lacks is root's. */
uid_t owner_to_store(uint32_t id);
uint32_t owner_from_store(uid_t id);
