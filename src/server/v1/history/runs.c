/* Listing, following and showing the runs of the audit log. Workers do all the reading. */
#include "audit/chain.h"
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "base/text.h"
#include "http/url.h"
#include "run/result.h"
#include "server/core/oversight/history.h"
#include "server/http/offload.h"
#include "server/v1/routes.h"

#define LIMIT_USUAL 50
#define LIMIT_MAX 500
#define TEXT_MAX 200
#define WAIT_MAX_S 300
/* Other processes write the log too, so a call that waits looks at the file this often. */
#define POLL_MS 200

/* What a worker is asked, and its answer. */
typedef struct Query {
    RunFilter filter;
    uint64_t limit;
    char *id; /* of one run, or NULL for a list */
    bool for_operator;
    Buf reply;
    bool found_none;
    uint64_t latest;
    Error error;
} Query;

/* A call for a list, which may have to ask again. */
typedef struct Wait {
    Call *call;
    char *log_path;
    uint64_t after, mark;
    double ends_ms;
    struct event *timer;
} Wait;

static void query_free(void *arg) {
    cleanup_free Query *query = arg;
    run_filter_clear(&query->filter);
    free(query->id);
    buf_clear(&query->reply);
}

static int read_text(const Call *call, const char *name, char **out, Error *error) {
    cleanup_free char *text = url_query_get(call->query, name);
    if (text && strlen(text) > TEXT_MAX)
        return fail(error, EINVAL, "%s is over %d bytes", name, TEXT_MAX);
    if (text && text[0])
        *out = TAKE(text);
    return 0;
}

static int read_count(const Call *call, const char *name, uint64_t min, uint64_t max, uint64_t *out,
                      Error *error) {
    cleanup_free char *text = url_query_get(call->query, name);
    if (text && (!text_to_u64(text, max, out) || *out < min))
        return fail(error, EINVAL, "%s must be a whole number from %ju to %ju", name,
                    (uintmax_t)min, (uintmax_t)max);
    return 0;
}

/* A filter that is misspelt or badly encoded would otherwise let every run pass. */
static int check_names(const Call *call, Error *error) {
    cleanup_strv Strv known = {0}, given = {0};
    strv_split(&known, "all owner status language sandbox denials q before after limit wait", " ");
    strv_split(&given, call->query ?: "", "&");
    STRV_FOREACH (item, &given) {
        cleanup_free char *name = xmemdup(item, strcspn(item, "="));
        cleanup_free char *value = url_query_get(item, name), *all = strv_join(&known, ", ");
        if (!strv_contains(&known, name))
            return fail(error, EINVAL, "unknown parameter \"%.40s\"; there are %s", name, all);
        if (!value)
            return fail(error, EINVAL, "%s has no value, a bad %% escape or a NUL", name);
    }
    return 0;
}

static int check_status(const char *status, Error *error) {
    for (Status known = 0; status && known <= STATUS_SANDBOX_ERROR; known++)
        if (streq(status, status_name(known)))
            return 0;
    if (status && !streq(status, RUN_UNFINISHED))
        return fail(error, EINVAL, "status must be a result's, or " RUN_UNFINISHED);
    return 0;
}

static int read_owner(const Call *call, char **who, Error *error) {
    TRY(history_check_reader(call->tenant, error));
    TRY(read_text(call, "owner", who, error));
    if (*who && !call->sees_all)
        return fail(error, EINVAL, "owner needs all=true, and an operator's token");
    *who = call->sees_all ? *who : xstrdup(call->tenant->name);
    return 0;
}

static int read_filter(const Call *call, RunFilter *filter, Error *error) {
    cleanup_free char *words = NULL;
    TRY(check_names(call, error));
    TRY(read_owner(call, &filter->who, error));
    TRY(read_text(call, "sandbox", &filter->sandbox, error));
    TRY(read_text(call, "language", &filter->language, error));
    TRY(read_text(call, "status", &filter->status, error));
    TRY(check_status(filter->status, error));
    TRY(call_query_flag(call, "denials", &filter->has_denials, error));
    TRY(read_text(call, "q", &words, error));
    strv_split(&filter->words, words ?: "", " ");
    if (filter->words.count > RUN_WORDS_MAX)
        return fail(error, EINVAL, "q has over %d words", RUN_WORDS_MAX);
    TRY(read_count(call, "before", 1, INT64_MAX, &filter->before, error));
    return read_count(call, "after", 0, INT64_MAX, &filter->after, error);
}

static void list_runs(void *arg) {
    Query *query = arg;
    cleanup_json json_t *rows = json_array();
    RunPage page = {rows};
    Error error;
    if (audit_list_runs(&query->filter, query->limit, history_summary, &page, &error) < 0)
        query->error = error;
    cleanup_json json_t *reply = json_pack("{sO so? sI}", "runs", rows, "next",
                                           page.next ? json_integer((json_int_t)page.next) : NULL,
                                           "latest", (json_int_t)page.latest);
    json_append(&query->reply, reply, 0);
    query->found_none = json_array_size(rows) == 0;
    query->latest = page.latest;
}

static void show_run(void *arg) {
    Query *query = arg;
    cleanup(run_records_clear) RunRecords records = {0};
    Error error;
    if (audit_read_run(query->id, query->filter.who, &records, &error) < 0) {
        query->error = error;
        return;
    }
    cleanup_json json_t *reply = history_detail(&records, query->for_operator);
    json_append(&query->reply, reply, 0);
}

/* Why the log cannot be read names the host's paths. */
static void reply(Call *call, void *arg) {
    const Query *query = arg;
    if (!query->error.code)
        call_reply(call, 200, "application/json", buf_data(&query->reply), buf_size(&query->reply));
    else if (query->id && query->error.code == ENOENT)
        call_fail(call, &query->error);
    else
        call_refuse(call, 503, "unavailable", "%s",
                    call->tenant->is_operator ? query->error.message
                                              : "the audit log cannot be read");
}

static bool is_over(const Wait *wait) {
    return clock_ms() >= wait->ends_ms || wait->call->service->draining;
}

static void on_listed(Call *call, void *arg) {
    const Query *query = arg;
    Wait *wait = call->arg;
    if (query->error.code || !query->found_none || is_over(wait)) {
        reply(call, arg);
        return;
    }
    wait->after = query->latest;
    timer_set(wait->timer, POLL_MS);
}

/* The query is read each time, since a worker may outlive the call. */
static int ask(Wait *wait, Error *error) {
    static const Offload steps = {list_runs, on_listed, query_free};
    Query *query = NEW(Query);
    query->limit = LIMIT_USUAL;
    int result = read_filter(wait->call, &query->filter, error)
                     ?: read_count(wait->call, "limit", 1, LIMIT_MAX, &query->limit, error);
    if (result < 0) {
        query_free(query);
        return result;
    }
    query->filter.after = wait->after ?: query->filter.after;
    wait->mark = audit_change_mark(wait->log_path);
    call_offload(wait->call, true, &steps, query);
    return 0;
}

static void on_poll(evutil_socket_t fd, short what, void *arg) {
    Wait *wait = arg;
    Error error;
    if (!is_over(wait) && audit_change_mark(wait->log_path) == wait->mark)
        timer_set(wait->timer, POLL_MS);
    else if (wait->call->client && ask(wait, &error) < 0)
        call_fail(wait->call, &error);
}

static void on_over(void *arg) {
    cleanup_free Wait *wait = arg;
    event_free(wait->timer);
    free(wait->log_path);
}

static int begin_list(Call *call, Error *error) {
    static const CallHandler handler = {.over = on_over};
    cleanup_free char *dir = NULL;
    uint64_t wait_s = 0;
    TRY(read_count(call, "wait", 0, WAIT_MAX_S, &wait_s, error));
    TRY(wait_s ? service_check_open(call->service, error) : 0);
    TRY(state_dir(&dir, error));
    Wait *wait = NEW(Wait);
    *wait =
        (Wait){call, path_join(dir, AUDIT_FILE), .ends_ms = clock_ms() + 1000.0 * (double)wait_s,
               .timer = timer_new(call->service->base, on_poll, wait)};
    call_attach(call, &handler, wait);
    return ask(wait, error);
}

void route_list_runs(Call *call) {
    Error error;
    if (begin_list(call, &error) < 0)
        call_fail(call, &error);
}

void route_get_run(Call *call) {
    static const Offload steps = {show_run, reply, query_free};
    Error error;
    Query *query = NEW(Query);
    *query = (Query){.id = xstrdup(call->params[0]), .for_operator = call->tenant->is_operator};
    if (read_owner(call, &query->filter.who, &error) < 0) {
        call_fail(call, &error);
        query_free(query);
        return;
    }
    call_offload(call, true, &steps, query);
}
