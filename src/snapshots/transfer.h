/* The work on a snapshot's files. Each is done by a confined worker: see store/tool/worker.h. */
#pragma once

#include "store/snapshot.h"

/* Fills a draft from the records on `input`, unless that is -1, and then from the order's `copies`.
 * See snapshots/ordered.h. `sizes` gets the record's `size` and `stored`. */
int transfer_save(const Snapshot *draft, const json_t *order, uint64_t most_bytes, int input,
                  json_t **sizes, Error *error);
/* Writes the order's `parts` as records. */
int transfer_send(const Snapshot *snapshot, const json_t *order, int output, Error *error);

/* A file in which `head` is followed by all of its parts. */
int transfer_export(const Snapshot *snapshot, const json_t *head, int output, Error *error);
/* Fills a draft from such a file. `head` is then a stranger's claim, but for those two. */
int transfer_import(const Snapshot *draft, int input, json_t **head, Error *error);
