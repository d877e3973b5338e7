#include "server/e2b/templates/building.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/image_build.h"
#include "server/core/json_field.h"
#include "server/e2b/templates/catalog.h"
#include "server/e2b/templates/dockerfile.h"
#include "server/e2b/templates/uploads.h"
#include "server/http/offload.h"

#define BUILDS_MAX 32 /* that one tenant has under way or remembered */
#define STEPS_BYTES_MAX (256 * KIB)
#define COMMAND_BYTES_MAX (16 * KIB)
#define LOG_BYTES_MAX (256 * KIB) /* with ENTRY_COST for each line */
#define ENTRY_COST 64
#define ENTRIES_AT_ONCE 100
#define E2B_BASE_IMAGE "e2bdev/base"

typedef enum BuildState { BUILD_WAITING, BUILD_BUILDING, BUILD_READY, BUILD_ERROR } BuildState;

static const char *const STATE_NAMES[] = {"waiting", "building", "ready", "error"};

struct TemplateBuild {
    Tenant *tenant;
    char id[UUID_SIZE];
    char *name;
    Strv tags;
    json_t *record; /* as the catalog is to have it */
    BuildState state;
    ImageBuild *running;
    Charge charge; /* for its archives, while it runs */
    json_t *steps_by_line, *log, *reason;
    Buf line; /* of the log, whose end has not come */
    size_t log_bytes;
    TAILQ_ENTRY(TemplateBuild) link;
};

static void build_free(Workshop *workshop, TemplateBuild *build) {
    TAILQ_REMOVE(&workshop->builds, build, link);
    image_build_release(build->running);
    charge_clear(&build->charge);
    free(build->name);
    strv_clear(&build->tags);
    json_decref(build->record);
    json_decref(build->steps_by_line);
    json_decref(build->log);
    json_decref(build->reason);
    buf_clear(&build->line);
    free(build);
}

static void workshop_free(void *extension) {
    cleanup_free Workshop *workshop = extension;
    uploads_clear(workshop);
    for (TemplateBuild *build = TAILQ_FIRST(&workshop->builds), *next; build; build = next) {
        next = TAILQ_NEXT(build, link);
        build_free(workshop, build);
    }
}

static Workshop *workshop_of(Service *service) {
    if (!service->extension) {
        Workshop *workshop = service->extension = NEW(Workshop);
        service->extension_free = workshop_free;
        TAILQ_INIT(&workshop->builds);
    }
    return service->extension;
}

static json_t *now_to_json(void) {
    char now[TIMESTAMP_SIZE];
    return json_string(timestamp_format(clock_unix(), now));
}

static void log_text(TemplateBuild *build, const char *level, const char *text, size_t size) {
    build->log_bytes += ENTRY_COST + size;
    json_array_append_new(build->log, json_pack("{so ss so}", "timestamp", now_to_json(), "level",
                                                level, "message", json_from_bytes(text, size)));
}

static bool log_is_full(const TemplateBuild *build) {
    return build->log_bytes + buf_size(&build->line) > LOG_BYTES_MAX;
}

static void on_progress(void *arg, const char *text, size_t size) {
    TemplateBuild *build = arg;
    Buf *line = &build->line;
    if (!log_is_full(build))
        buf_add(line, text, size);
    for (const char *end; build->log_bytes <= LOG_BYTES_MAX &&
                          (end = memchr(buf_data(line), '\n', buf_size(line)));) {
        log_text(build, "info", buf_data(line), (size_t)(end - buf_data(line)));
        buf_drain(line, (size_t)(end - buf_data(line)) + 1);
    }
}

/* The builder names a line of the Dockerfile, which the client has never seen. */
static json_t *explain(const TemplateBuild *build, const char *failure) {
    const char *rest = text_after(failure, "Dockerfile: line ");
    size_t line = rest ? strtoul(rest, (char **)&rest, 10) : 0;
    const json_t *step = json_array_get(build->steps_by_line, line - 1);
    if (!step)
        return json_pack("{so}", "message", json_from_text(failure));
    return json_pack("{so so}", "message", json_from_text(text_after(rest, ": ") ?: rest), "step",
                     json_integer_value(step) ? json_sprintf("%d", (int)json_integer_value(step))
                                              : json_string("base"));
}

/* `failure` is NULL for success. */
static void conclude(TemplateBuild *build, const char *failure) {
    build->state = failure ? BUILD_ERROR : BUILD_READY;
    build->reason = failure ? explain(build, failure) : NULL;
    image_build_release(TAKE(build->running));
    charge_clear(&build->charge);
    buf_clear(&build->line);
}

static void on_refused(void *arg, const Error *why) {
    conclude(arg, why->message);
}

static void on_done(void *arg, const BuildOutcome *outcome) {
    static const char gap[] = "(the log was too long; its end follows)";
    TemplateBuild *build = arg;
    Error error;
    if (log_is_full(build)) {
        log_text(build, "warn", gap, strlen(gap));
        log_text(build, "info", buf_data(outcome->log), buf_size(outcome->log));
    } else if (buf_size(&build->line) > 0) {
        log_text(build, "info", buf_data(&build->line), buf_size(&build->line));
    }
    json_object_set_new(build->record, "finished_at", now_to_json());
    if (!outcome->digest)
        conclude(build, outcome->failure);
    else if (template_tag(build->tenant, build->name, build->id, build->record, &build->tags,
                          &error) < 0)
        conclude(build, error.message);
    else
        conclude(build, NULL);
}

/* What is built must also be one that a request may start. */
static int check_allowed(const Service *service, Error *error) {
    TRY(image_build_check_allowed(service, error));
    if (!service->config->ceiling->max->writable_root)
        return fail_as(error, ERROR_DENIED,
                       "a template needs a writable root; `hutch serve --writable-root`, or the "
                       "config's max.writable_root, would allow it");
    return 0;
}

/* Forgets the oldest that has ended, or else the oldest that never began. */
static int make_room(Workshop *workshop, const Tenant *tenant, Error *error) {
    TemplateBuild *build, *ended = NULL, *waiting = NULL;
    size_t count = 0;
    TAILQ_FOREACH (build, &workshop->builds, link) {
        if (build->tenant != tenant)
            continue;
        count++;
        ended = ended ?: build->state > BUILD_BUILDING ? build : NULL;
        waiting = waiting ?: build->state == BUILD_WAITING ? build : NULL;
    }
    if (count < BUILDS_MAX)
        return 0;
    if (!ended && !waiting)
        return fail_as(error, ERROR_OVERLOADED, "this token has %d builds under way", BUILDS_MAX);
    build_free(workshop, ended ?: waiting);
    return 0;
}

static int add_tag(Strv *tags, const char *given, Error *error) {
    const char *tag = strchr(given, ':') && given[0] != ':' ? strchr(given, ':') + 1 : given;
    TRY(template_check_name("a tag", tag, error));
    if (!strv_contains(tags, tag))
        strv_add(tags, tag);
    return 0;
}

int template_read_tags(const json_t *body, Strv *out, Error *error) {
    cleanup_strv Strv given = {0};
    TRY(json_field_list(body, "tags", TAGS_MAX, &(json_t *){NULL}, error));
    TRY(json_field_strings(body, "tags", &given, error));
    STRV_FOREACH (tag, &given)
        TRY(add_tag(out, tag, error));
    return 0;
}

/* Older clients call the name an alias. */
static int read_request(const json_t *body, char **name, Strv *tags, json_t *record, Error *error) {
    const char *reference = "";
    uint64_t cpus = 0, memory_mb = 0;
    TRY(json_field_string(body, "alias", &reference, error));
    TRY(json_field_string(body, "name", &reference, error));
    TRY(template_check_name("a template's name", *name = template_bare_name(reference), error));
    TRY(strchr(reference, ':') ? add_tag(tags, reference, error) : 0);
    TRY(template_read_tags(body, tags, error));
    TRY(tags->count == 0 ? add_tag(tags, DEFAULT_TAG, error) : 0);
    TRY(json_field_count(body, "cpuCount", 1, 1024, &cpus, error));
    TRY(json_field_count(body, "memoryMB", 8, UINT32_MAX, &memory_mb, error));
    json_object_update_new(record, json_pack("{so sI sI}", "created_at", now_to_json(), "cpus",
                                             (json_int_t)cpus, "memory_mb", (json_int_t)memory_mb));
    return 0;
}

static int request_build(Call *call, Error *error) {
    cleanup_json json_t *record = json_object();
    cleanup_free char *name = NULL;
    cleanup_strv Strv tags = {0};
    TRY(check_allowed(call->service, error));
    TRY(read_request(call->json, &name, &tags, record, error));
    Workshop *workshop = workshop_of(call->service);
    TRY(make_room(workshop, call->tenant, error));
    TemplateBuild *build = NEW(TemplateBuild);
    *build = (TemplateBuild){call->tenant, .name = TAKE(name), .record = TAKE(record),
                             .charge = {&call->tenant->budget, .lasts = true}, .log = json_array()};
    strv_extend(&build->tags, &tags);
    random_uuid(build->id);
    TAILQ_INSERT_TAIL(&workshop->builds, build, link);
    call_reply_json(call, 202,
                    json_pack("{ss ss sb s[s] s[s] so}", "templateID", build->name, "buildID",
                              build->id, "public", false, "names", build->name, "aliases",
                              build->name, "tags", json_from_strv(&tags)));
    return 0;
}

void e2b_request_build(Call *call) {
    Error error;
    if (request_build(call, &error) < 0)
        e2b_fail(call, &error);
}

/* No archive is kept from one build to the next, so none is ever present. */
void e2b_offer_upload(Call *call) {
    cleanup_free char *url = NULL;
    Error error;
    if (check_allowed(call->service, &error) < 0 ||
        upload_offer(workshop_of(call->service), call, call->params[1], &url, &error) < 0)
        e2b_fail(call, &error);
    else
        call_reply_json(call, 201,
                        json_pack("{sb so}", "present", false, "url", json_from_text(url)));
}

/* The one that the call's path names. */
static int find_build(const Call *call, TemplateBuild **out, Error *error) {
    TAILQ_FOREACH (*out, &workshop_of(call->service)->builds, link)
        if ((*out)->tenant == call->tenant && streq((*out)->name, call->params[0]) &&
            streq((*out)->id, call->params[1]))
            return 0;
    return fail(error, ENOENT, "there is no build \"%.80s\", or it has been forgotten",
                call->params[1]);
}

/* What a worker makes an order of. */
typedef struct Ordering {
    BuildOrder order;
    Charge charge;
    json_t *steps_by_line, *settings;
    int file; /* that holds the order */
    Error error;
} Ordering;

static void order_work(void *arg) {
    Ordering *ordering = arg;
    cleanup_buf Buf text = {0};
    put_build_order(&text, &ordering->order);
    ordering->file = memory_file("order", buf_data(&text), buf_size(&text), &ordering->error);
}

static void ordering_free(void *arg) {
    cleanup_free Ordering *ordering = arg;
    build_order_clear(&ordering->order);
    charge_clear(&ordering->charge);
    json_decref(ordering->steps_by_line);
    json_decref(ordering->settings);
    close_fd(&ordering->file);
}

static int find_waiting(const Call *call, TemplateBuild **out, Error *error) {
    TRY(find_build(call, out, error));
    return (*out)->state == BUILD_WAITING ? 0 : fail(error, EEXIST, "the build has begun already");
}

static void on_ordered(Call *call, void *arg) {
    static const BuildHandler handler = {on_refused, on_done, on_progress};
    Ordering *ordering = arg;
    TemplateBuild *build;
    if (ordering->file < 0 || find_waiting(call, &build, &ordering->error) < 0) {
        e2b_fail(call, &ordering->error);
        return;
    }
    build->state = BUILD_BUILDING;
    build->steps_by_line = TAKE(ordering->steps_by_line);
    json_object_update(build->record, ordering->settings);
    json_object_set_new(build->record, "image", json_string(ordering->order.name));
    charge_add(&build->charge, ordering->charge.size);
    build->running =
        image_build_start(call->service, call->tenant, take_fd(&ordering->file), &handler, build);
    call_reply(call, 202, NULL, NULL, 0);
}

/* E2B's own base image stands for the one that the server's writable roots have. */
static int choose_base(const Call *call, Ordering *ordering, char **image, Error *error) {
    static const Unoffered unoffered[] = {{"fromImageRegistry", "logins to registries"}, {0}};
    const char *name = E2B_BASE_IMAGE, *template = NULL;
    const char *usual = call->service->config->ceiling->max->image;
    cleanup_json json_t *base = NULL;
    TRY(e2b_check_unoffered(call->json, unoffered, error));
    TRY(json_field_string(call->json, "fromImage", &name, error));
    TRY(json_field_string(call->json, "fromTemplate", &template, error));
    TRY(template ? template_find_build(call->tenant, template, &base, error) : 0);
    bool is_usual =
        template || streq(name, E2B_BASE_IMAGE) || streq(name, E2B_BASE_IMAGE ":latest");
    *image = xstrdup(base ? json_text_at(base, "image") : is_usual ? usual : name);
    strv_add(&ordering->order.images, usual);
    e2b_copy_settings(ordering->settings, base);
    return 0;
}

static int read_command(const json_t *body, const char *key, json_t *settings, const char *setting,
                        Error *error) {
    const char *command = "";
    TRY(json_field_string(body, key, &command, error));
    if (strlen(command) > COMMAND_BYTES_MAX)
        return fail(error, EINVAL, "%s is over %d KiB", key, (int)(COMMAND_BYTES_MAX / KIB));
    if (command[0])
        json_object_set_new(settings, setting, json_string(command));
    return 0;
}

static int fill_context(const Call *call, Translation *translation, Ordering *ordering,
                        Error *error) {
    BuildOrder *order = &ordering->order;
    for (size_t i = 0; i < translation->archives.count; i++) {
        InputFile *file = APPEND(order->files, order->file_count);
        file->path = xasprintf("%zu.tar", i);
        TRY(upload_take(workshop_of(call->service), call->tenant, translation->archives.items[i],
                        &file->contents, &ordering->charge, error));
    }
    *APPEND(order->files, order->file_count) =
        (InputFile){.path = xstrdup("Dockerfile"), .contents = translation->text};
    translation->text = (Buf){0};
    ordering->steps_by_line = TAKE(translation->steps_by_line);
    return 0;
}

static int draw_order(const Call *call, Ordering *ordering, Error *error) {
    cleanup(translation_clear) Translation translation = {0};
    cleanup_free char *image = NULL;
    BuildOrder *order = &ordering->order;
    TemplateBuild *build;
    json_t *steps = NULL;
    TRY(find_waiting(call, &build, error));
    if (json_weight(call->json, STEPS_BYTES_MAX) > STEPS_BYTES_MAX)
        return fail(error, EMSGSIZE, "the steps are over %d KiB", (int)(STEPS_BYTES_MAX / KIB));
    image_build_begin_order(call->service, call->tenant, build->id, order);
    order->target = xstrdup("");
    TRY(json_field_list(call->json, "steps", TEMPLATE_STEPS_MAX, &steps, error));
    TRY(json_field_bool(call->json, "force", &order->no_cache, error));
    for (size_t i = 0; i < json_array_size(steps); i++)
        order->no_cache |= json_is_true(json_object_get(json_array_get(steps, i), "force"));
    TRY(choose_base(call, ordering, &image, error));
    TRY(read_command(call->json, "startCmd", ordering->settings, "start", error));
    TRY(read_command(call->json, "readyCmd", ordering->settings, "ready", error));
    TRY(dockerfile_translate(image, steps, ordering->settings, &translation, error));
    return fill_context(call, &translation, ordering, error);
}

void e2b_start_build(Call *call) {
    static const Offload steps = {order_work, on_ordered, ordering_free};
    Ordering *ordering = NEW(Ordering);
    *ordering = (Ordering){
        .charge = {&call->tenant->budget, .lasts = true}, .settings = json_object(), .file = -1};
    if (draw_order(call, ordering, &ordering->error) == 0) {
        call_offload(call, true, &steps, ordering);
        return;
    }
    e2b_fail(call, &ordering->error);
    ordering_free(ordering);
}

static int reply_with_status(Call *call, Error *error) {
    cleanup_free char *offset = url_query_get(call->query, "logsOffset");
    cleanup_free char *reference = xasprintf("%s:%s", call->params[0], call->params[1]);
    cleanup_json json_t *stored = NULL;
    TemplateBuild forgotten = {.state = BUILD_READY}, *build;
    uint64_t first = 0;
    if (offset && !text_to_u64(offset, UINT32_MAX, &first))
        return fail(error, EINVAL, "logsOffset must be a whole number");
    if (find_build(call, &build, error) < 0) {
        if (template_find_build(call->tenant, reference, &stored, &(Error){0}) < 0)
            return -ENOENT;
        build = &forgotten;
    }
    json_t *entries = json_array();
    for (size_t i = first; i < MIN(first + ENTRIES_AT_ONCE, json_array_size(build->log)); i++)
        json_array_append(entries, json_array_get(build->log, i));
    call_reply_json(call, 200,
                    json_pack("{so so ss s[] so sO*}", "templateID",
                              json_from_text(call->params[0]), "buildID",
                              json_from_text(call->params[1]), "status", STATE_NAMES[build->state],
                              "logs", "logEntries", entries, "reason", build->reason));
    return 0;
}

void e2b_build_status(Call *call) {
    Error error;
    if (reply_with_status(call, &error) < 0)
        e2b_fail(call, &error);
}
