#include "server/e2b/templates/uploads.h"

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/random.h"
#include "http/url.h"
#include "server/e2b/reply.h"

#define UPLOAD_PATH "/e2b/uploads"
#define UPLOADS_MAX 1024 /* of one tenant */
#define HASH_MAX 128
#define KEPT_MS (30 * 60000)

struct ArchiveUpload {
    Tenant *tenant;
    char *hash;
    char secret[65];
    Call *call; /* that is sending it, or NULL */
    bool is_whole;
    Buf contents;
    Charge charge;
    struct event *timer;
    LIST_ENTRY(ArchiveUpload) link;
};

static void archive_free(ArchiveUpload *upload) {
    if (upload->call) {
        call_attach(upload->call, NULL, NULL);
        e2b_fail(upload->call, &(Error){ETIMEDOUT, "the archive was not sent in time"});
    }
    LIST_REMOVE(upload, link);
    event_free(upload->timer);
    charge_clear(&upload->charge);
    buf_clear(&upload->contents);
    free(upload->hash);
    free(upload);
}

static void on_stale(evutil_socket_t fd, short what, void *arg) {
    archive_free(arg);
}

void uploads_clear(Workshop *workshop) {
    for (ArchiveUpload *upload = LIST_FIRST(&workshop->uploads), *next; upload; upload = next) {
        next = LIST_NEXT(upload, link);
        archive_free(upload);
    }
}

int upload_offer(Workshop *workshop, const Call *call, const char *hash, char **url, Error *error) {
    ArchiveUpload *upload;
    size_t count = 0;
    LIST_FOREACH (upload, &workshop->uploads, link)
        count += upload->tenant == call->tenant;
    if (strlen(hash) > HASH_MAX)
        return fail(error, EINVAL, "the files' hash is over %d bytes", HASH_MAX);
    if (count >= UPLOADS_MAX)
        return fail_as(error, ERROR_OVERLOADED, "%d archives of this token wait for their builds",
                       UPLOADS_MAX);
    upload = NEW(ArchiveUpload);
    *upload = (ArchiveUpload){call->tenant, xstrdup(hash),
                              .charge = {&call->tenant->budget, .lasts = true},
                              .timer = timer_new(call->service->base, on_stale, upload)};
    random_hex(upload->secret, sizeof upload->secret);
    timer_set(upload->timer, KEPT_MS);
    LIST_INSERT_HEAD(&workshop->uploads, upload, link);
    bool is_secure = http_has_token(&call->head, "X-Forwarded-Proto", "https");
    *url = xasprintf("%s://%s" UPLOAD_PATH "?secret=%s", is_secure ? "https" : "http",
                     http_get(&call->head, "Host") ?: "localhost", upload->secret);
    return 0;
}

int upload_take(Workshop *workshop, const Tenant *tenant, const char *hash, Buf *out,
                Charge *charge, Error *error) {
    ArchiveUpload *upload;
    LIST_FOREACH (upload, &workshop->uploads, link) {
        if (upload->tenant != tenant || !upload->is_whole || !streq(upload->hash, hash))
            continue;
        *out = upload->contents;
        upload->contents = (Buf){0};
        charge_add(charge, buf_size(out));
        archive_free(upload);
        return 0;
    }
    return fail(error, EINVAL, "the files of a COPY step were not uploaded, or too long ago");
}

static ArchiveUpload *find_upload(const Call *call) {
    cleanup_free char *given = url_query_get(call->query, "secret");
    const Workshop *workshop = call->service->extension;
    ArchiveUpload *upload;
    if (!workshop || !given || strlen(given) != sizeof upload->secret - 1)
        return NULL;
    LIST_FOREACH (upload, &workshop->uploads, link)
        if (secret_equal(given, upload->secret, sizeof upload->secret) && !upload->call &&
            !upload->is_whole)
            return upload;
    return NULL;
}

static bool authenticate(Call *call) {
    const ArchiveUpload *upload = find_upload(call);
    if (upload)
        call->tenant = upload->tenant;
    else
        call_refuse(call, 401, "", "this address is not one that waits for an archive");
    return upload;
}

static void on_body(void *arg, const void *data, size_t size) {
    ArchiveUpload *upload = arg;
    Error error;
    if (charge_try(&upload->charge, size, &error) == 0)
        buf_add(&upload->contents, data, size);
    else
        call_refuse(upload->call, 413, "",
                    "the files of this token's builds do not fit in its share of the server's "
                    "memory; a larger \"body_mb\" would make room");
}

static void on_end(void *arg) {
    ArchiveUpload *upload = arg;
    if (!upload->call->client)
        return;
    upload->is_whole = true;
    call_attach(upload->call, NULL, NULL);
    call_reply(TAKE(upload->call), 200, NULL, NULL, 0);
}

/* It was cut short. The client may try again. */
static void on_over(void *arg) {
    ArchiveUpload *upload = arg;
    upload->call = NULL;
    buf_clear(&upload->contents);
    charge_clear(&upload->charge);
}

static void route_upload(Call *call) {
    static const CallHandler handler = {on_body, on_end, .over = on_over};
    ArchiveUpload *upload = find_upload(call);
    upload->call = call;
    call_attach(call, &handler, upload);
}

static const Route ROUTES[] = {{"PUT", UPLOAD_PATH, BODY_STREAM, route_upload}, {0}};

const Api E2B_UPLOADS_API = {ROUTES, NULL, authenticate, e2b_error_body};
