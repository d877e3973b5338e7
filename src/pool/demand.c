#include "pool/demand.h"

#include "base/clock.h"

#define REQUESTS_TO_ACT 3
#define WINDOW_MS 60000.0
#define POLICY_BYTES_MAX (64 * KIB)

bool demand_note(Demand *demand, const PoolSettings *settings) {
    char key[SHA256_HEX_SIZE];
    cleanup_buf Buf text = {0};
    cleanup_json json_t *policy = policy_to_json(settings->policy, POLICY_FULL);
    buf_printf(&text, "%s %d %d", settings->language->name, settings->long_lived,
               settings->network_changes);
    STRV_FOREACH (module, &settings->preload)
        buf_printf(&text, " %s", module);
    json_append(&text, policy, JSON_COMPACT);
    if (buf_size(&text) > POLICY_BYTES_MAX)
        return false;
    sha256_hex(buf_data(&text), buf_size(&text), key);
    Sighting *sighting = demand->sightings;
    while (sighting < demand->sightings + SIGHTINGS_MAX && !streq(sighting->key, key))
        sighting++;
    if (sighting == demand->sightings + SIGHTINGS_MAX) {
        sighting = &demand->sightings[demand->next++ % SIGHTINGS_MAX];
        *sighting = (Sighting){0};
        memcpy(sighting->key, key, sizeof key);
    }
    if (sighting->count == 0 || clock_ms() - sighting->first_ms > WINDOW_MS) {
        sighting->count = 0;
        sighting->first_ms = clock_ms();
    }
    sighting->count = (sighting->count + 1) % REQUESTS_TO_ACT;
    return sighting->count == 0;
}
