/* Notices what keeps being asked for, and has no pool. */
#pragma once

#include "base/digest.h"
#include "pool/settings.h"

#define SIGHTINGS_MAX 32

typedef struct Sighting {
    char key[SHA256_HEX_SIZE];
    unsigned count;
    double first_ms;
} Sighting;

/* Ready when zeroed. */
typedef struct Demand {
    Sighting sightings[SIGHTINGS_MAX];
    size_t next;
} Demand;

/* Counts one request that a pool with those settings would have served. True if it is time for one.
 */
bool demand_note(Demand *demand, const PoolSettings *settings);
