#include "snapshots/owners.h"

#include "confine/ids/id_range.h"
#include "store/tool/jail.h"

/* An ordinary user's worker is in a namespace that has the range from 0. Root's is in none. */
static uid_t first;
static uint32_t count;

int owners_confine(const Strv *readable, const Strv *writable, Error *error) {
    IdRange range;
    TRY(id_range_find(&range, error));
    first = geteuid() == 0 ? range.root_uid : 0;
    count = range.source == IDS_SINGLE ? 1 : ID_RANGE_SIZE;
    return jail_enter_folders(readable, writable, error);
}

uid_t owner_to_store(uint32_t id) {
    return first + (id < count ? id : 0);
}

uint32_t owner_from_store(uid_t id) {
    return id - first < count ? id - first : 0;
}
