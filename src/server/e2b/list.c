/* A tenant's sandboxes, filtered and in pages. A page's token is the time at which its last sandbox
 * was made, so it stays good when that sandbox has ended. */
#include <inttypes.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/e2b/routes.h"

#define PAGE_MAX 100
#define FILTERS_MAX 64

typedef struct Query {
    json_t *metadata;
    char *template;
    bool wants_running, ascending;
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

static uint64_t cursor_of(const Box *box) {
    return (uint64_t)(box->created * 1e6);
}

static bool matches(const Query *query, const E2bSandbox *e2b) {
    const Box *box = e2b->box;
    const char *name;
    json_t *value;
    json_object_foreach (query->metadata, name, value) {
        if (!json_equal(value, json_object_get(box->metadata, name)))
            return false;
    }
    bool is_further = query->ascending ? cursor_of(box) > query->cursor
                                       : !query->cursor || cursor_of(box) < query->cursor;
    return is_further && query->wants_running && box->created >= query->started_after &&
           (!query->template || streq(query->template, e2b->template));
}

static void reply_with_page(Call *call, const Query *query) {
    cleanup_free const E2bSandbox **found = NULL;
    size_t count = 0;
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        const E2bSandbox *e2b = box->tenant == call->tenant ? e2b_sandbox_of(box) : NULL;
        if (e2b && matches(query, e2b))
            *APPEND(found, count) = e2b;
    }
    json_t *page = json_array();
    size_t shown = MIN(count, MIN(query->limit, PAGE_MAX));
    for (size_t i = 0; i < shown; i++) {
        const E2bSandbox *e2b = found[query->ascending ? i : count - 1 - i];
        json_array_append_new(page, e2b_sandbox_to_json(e2b));
        if (i + 1 == shown && shown < count) {
            cleanup_free char *token = xasprintf("%" PRIu64, cursor_of(e2b->box));
            http_add(&call->reply, "X-Next-Token", token);
        }
    }
    call_reply_json(call, 200, page);
}

void e2b_list(Call *call) {
    cleanup(query_clear) Query query = {0};
    Error error;
    if (read_query(call->query, &query, &error) < 0)
        e2b_fail(call, &error);
    else
        reply_with_page(call, &query);
}
