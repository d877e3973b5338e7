/* A tenant's sandboxes, filtered and in pages. A page's token is the time at which its last sandbox
 * was made, so it stays good when that sandbox has ended. */
#include <inttypes.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/saved.h"
#include "server/e2b/control/routes.h"
#include "server/http/offload.h"

#define PAGE_MAX 100
#define FILTERS_MAX 64

typedef struct Query {
    json_t *metadata;
    char *template;
    bool wants_running, wants_paused, ascending;
    double started_after;
    uint64_t limit, cursor; /* the cursor is 0 for the first page */
} Query;

static void query_clear(Query *query) {
    json_decref(query->metadata);
    free(query->template);
}

static char *decode_twice(const char *text, size_t size) {
    cleanup_free char *once = url_decode(text, size, true);
    return once ? url_decode(once, strlen(once), false) : NULL;
}

/* A query within the query, whose names and values were encoded once more. */
static int read_metadata(const char *text, json_t *wanted, Error *error) {
    cleanup_strv Strv pairs = {0};
    strv_split(&pairs, text ?: "", "&");
    STRV_FOREACH (pair, &pairs) {
        const char *equals = strchr(pair, '=');
        cleanup_free char *name = equals ? decode_twice(pair, (size_t)(equals - pair)) : NULL;
        cleanup_free char *value = equals ? decode_twice(equals + 1, strlen(equals + 1)) : NULL;
        if (pairs.count > FILTERS_MAX || !name || !value ||
            json_object_set_new(wanted, name, json_string(value)) < 0)
            return fail(error, EINVAL, "metadata must be at most %d encoded NAME=VALUE pairs",
                        FILTERS_MAX);
    }
    return 0;
}

static bool parse_time(const char *text, double *seconds) {
    struct tm time = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (!rest)
        return false;
    double fraction = *rest == '.' ? strtod(rest, (char **)&rest) : 0;
    rest = strptime(rest, "%z", &zone);
    *seconds = (double)(timegm(&time) - zone.tm_gmtoff) + fraction;
    return rest && !*rest;
}

static int read_query(const char *text, Query *query, Error *error) {
    cleanup_free char *metadata = url_query_get(text, "metadata");
    cleanup_free char *state = url_query_get(text, "state");
    cleanup_free char *after = url_query_get(text, "startedAfter");
    cleanup_free char *order = url_query_get(text, "order");
    cleanup_free char *limit = url_query_get(text, "limit");
    cleanup_free char *cursor = url_query_get(text, "nextToken");
    *query = (Query){
        .metadata = json_object(),
        .template = url_query_get(text, "template"),
        .wants_running = !state || strstr(state, "running"),
        .wants_paused = !state || strstr(state, "paused"),
        .ascending = order && streq(order, "asc"),
        .limit = PAGE_MAX,
    };
    if (order && !query->ascending && !streq(order, "desc"))
        return fail(error, EINVAL, "order must be asc or desc");
    if (after && !parse_time(after, &query->started_after))
        return fail(error, EINVAL, "startedAfter must be a time such as 2026-01-02T03:04:05Z");
    if (limit && (!text_to_u64(limit, UINT32_MAX, &query->limit) || query->limit == 0))
        return fail(error, EINVAL, "limit must be a positive whole number");
    if (cursor && !text_to_u64(cursor, UINT64_MAX, &query->cursor))
        return fail(error, EINVAL, "nextToken is not one that this server gave");
    return read_metadata(metadata, query->metadata, error);
}

/* Exactly one of the first two is set. */
typedef struct Found {
    const E2bSandbox *e2b;
    json_t *saved; /* as it is shown */
    double created;
} Found;

static uint64_t cursor_of(const Found *found) {
    return (uint64_t)(found->created * 1e6);
}

static int compare_ages(const void *a, const void *b) {
    return (cursor_of(a) > cursor_of(b)) - (cursor_of(a) < cursor_of(b));
}

static bool matches(const Query *query, const Found *found) {
    const E2bSandbox *e2b = found->e2b;
    const json_t *metadata = e2b ? e2b->box->metadata : json_object_get(found->saved, "metadata");
    const char *template =
        e2b ? json_text_at(e2b->box->notes, "template") : json_text_at(found->saved, "templateID");
    const char *name;
    json_t *value;
    json_object_foreach (query->metadata, name, value) {
        if (!json_equal(value, json_object_get(metadata, name)))
            return false;
    }
    bool is_further = query->ascending ? cursor_of(found) > query->cursor
                                       : !query->cursor || cursor_of(found) < query->cursor;
    bool in_state = !e2b || e2b_is_paused(e2b) ? query->wants_paused : query->wants_running;
    return is_further && in_state && found->created >= query->started_after &&
           (!query->template || streq(query->template, template));
}

/* Oldest first. One that is just being saved is in memory too, and counts once. */
static size_t find_all(const Call *call, const Query *query, const json_t *saved, Found **out) {
    size_t count = 0;
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        Found found = {box->tenant == call->tenant ? e2b_sandbox_of(box) : NULL, NULL,
                       box->created};
        if (found.e2b && matches(query, &found))
            *APPEND(*out, count) = found;
    }
    for (size_t i = 0; i < json_array_size(saved); i++) {
        const json_t *entry = json_array_get(saved, i);
        Found found = {NULL, json_object_get(entry, "shown"),
                       json_number_value(json_object_get(entry, "created"))};
        const char *id = json_text_at(found.saved, "sandboxID");
        if (matches(query, &found) &&
            box_find(call->service, call->tenant, id, &(Box *){NULL}, NULL) < 0)
            *APPEND(*out, count) = found;
    }
    if (count > 0)
        qsort(*out, count, sizeof **out, compare_ages);
    return count;
}

typedef struct Listing {
    const Tenant *tenant;
    Query query;
    bool reads_saved;
    json_t *saved; /* an entry_of() each */
    Error error;
} Listing;

static json_t *entry_of(const json_t *record) {
    if (!json_object_get(record, "notes"))
        return NULL;
    return json_pack("{so sO}", "shown", e2b_saved_to_json(record), "created",
                     json_object_get(record, "sandbox_created"));
}

static void read_saved(void *arg) {
    Listing *listing = arg;
    Error error;
    if (listing->reads_saved &&
        saved_list_as(listing->tenant, entry_of, listing->saved, &error) < 0)
        listing->error = error;
}

static void reply_with_page(Call *call, void *arg) {
    const Listing *listing = arg;
    const Query *query = &listing->query;
    cleanup_free Found *all = NULL;
    if (listing->error.code) {
        e2b_fail(call, &listing->error);
        return;
    }
    size_t count = find_all(call, query, listing->saved, &all);
    json_t *page = json_array();
    size_t shown = MIN(count, MIN(query->limit, PAGE_MAX));
    for (size_t i = 0; i < shown; i++) {
        const Found *found = &all[query->ascending ? i : count - 1 - i];
        json_array_append_new(page, found->e2b ? e2b_sandbox_to_json(found->e2b)
                                               : json_deep_copy(found->saved));
        if (i + 1 == shown && shown < count) {
            cleanup_free char *token = xasprintf("%" PRIu64, cursor_of(found));
            http_add(&call->reply, "X-Next-Token", token);
        }
    }
    call_reply_json(call, 200, page);
}

static void listing_free(void *arg) {
    cleanup_free Listing *listing = arg;
    query_clear(&listing->query);
    json_decref(listing->saved);
}

void e2b_list(Call *call) {
    static const Offload steps = {read_saved, reply_with_page, listing_free};
    Listing *listing = NEW(Listing);
    *listing = (Listing){call->tenant, .saved = json_array()};
    if (read_query(call->query, &listing->query, &listing->error) < 0) {
        e2b_fail(call, &listing->error);
        listing_free(listing);
        return;
    }
    /* With none saved, it need not wait its turn among the tenant's slow work. */
    listing->reads_saved =
        listing->query.wants_paused && saved_list(call->tenant, NULL, &(Error){0}) != 0;
    call_offload(call, listing->reads_saved, &steps, listing);
}
