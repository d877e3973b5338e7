#include "server/http/listing.h"

#include "base/alloc.h"

/* About what json_weight() gives for an entry, without its path. */
#define ENTRY_WEIGHT 300

static void format_listing(Buf *out, void *value) {
    const Listing *listing = value;
    cleanup_json json_t *shown = listing->show(listing);
    json_append(out, shown, 0);
}

static void release_listing(void *value) {
    cleanup_free Listing *listing = value;
    for (size_t i = 0; i < listing->count; i++)
        entry_clear(&listing->entries[i]);
    free(listing->entries);
    free(listing->dir);
    free(listing->truncated);
}

void call_reply_listing(Call *call, const FileOutcome *outcome, const char *dir,
                        json_t *(*show)(const Listing *listing)) {
    static const Formatter formatter = {format_listing, release_listing};
    uint64_t weight = 0;
    Listing *listing = NEW(Listing);
    *listing = (Listing){xstrdup(dir), xcalloc(outcome->entry_count, sizeof(Entry)),
                         outcome->entry_count, xstrdup(outcome->truncated), show};
    for (size_t i = 0; i < listing->count; i++) {
        const Entry *from = &outcome->entries[i];
        Entry *entry = &listing->entries[i];
        *entry = *from;
        entry->path = xstrdup(from->path);
        entry->link = xstrdup(from->link);
        entry->labels = (Strv){0};
        strv_extend(&entry->labels, &from->labels);
        weight += ENTRY_WEIGHT + strlen(dir ?: "") + strlen(from->path);
    }
    call_reply_formatted(call, 200, &formatter, listing, weight);
}
