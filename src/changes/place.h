/* The files of an apply. New ones are first copied to a stage in the project, and replaced ones are
 * moved there, so that each step is one rename and can be taken back. These are WorkerJobs. */
#pragma once

#include "changes/review.h"

typedef struct Staging {
    const Review *review;
    const Manifest *wanted;
    bool force;
} Staging;

/* Takes a Staging. Unless the host has changed some of the files, which the result's "conflicts"
 * then lists, it fills the stage and writes the JOURNAL. */
WorkerJob place_stage;
/* These take the Review, and act on its JOURNAL. The second may be repeated. */
WorkerJob place_files, place_undo;
/* Takes the Review. Removes the stage, with the files that were replaced. */
WorkerJob place_tidy;
