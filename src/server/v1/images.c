/* POST /v1/images: builds an image from a Dockerfile and the files that come with it. */
#include "base/alloc.h"
#include "base/io.h"
#include "server/core/image_build.h"
#include "server/core/json_field.h"
#include "server/core/request.h"
#include "server/http/offload.h"
#include "server/v1/routes.h"

#define WORD_BYTES_MAX 200
#define BUILD_ARGS_MAX 1000
#define BUILD_ARG_BYTES_MAX (64 * KIB)

/* What a worker makes of the body. */
typedef struct Ordering {
    json_t *body;
    BuildOrder order;
    int file; /* that holds the order */
    Error error;
} Ordering;

typedef struct BuildReply {
    Call *call;
    ImageBuild *build;
    char *name;
} BuildReply;

static int read_word(const json_t *body, const char *key, const char **out, Error *error) {
    TRY(json_field_string(body, key, out, error));
    if (strlen(*out) > WORD_BYTES_MAX)
        return fail(error, EINVAL, "\"%s\" is over %d bytes", key, WORD_BYTES_MAX);
    return 0;
}

static int read_args(const json_t *body, Strv *out, Error *error) {
    json_t *args = NULL, *value;
    const char *key;
    TRY(json_field_object(body, "args", &args, error));
    json_object_foreach (args, key, value) {
        if (out->count == BUILD_ARGS_MAX || !key[0] || strchr(key, '=') || !json_c_string(value) ||
            strlen(key) + json_string_length(value) > BUILD_ARG_BYTES_MAX)
            return fail(error, EINVAL,
                        "\"args\" may hold %d strings of up to 64 KiB, whose names have no =",
                        BUILD_ARGS_MAX);
        strv_addf(out, "%s=%s", key, json_c_string(value));
    }
    return 0;
}

static int read_context(const json_t *body, BuildOrder *order, Error *error) {
    TRY(request_files(body, &order->files, &order->file_count, error));
    if (!json_field_get(body, "dockerfile"))
        return 0;
    for (size_t i = 0; i < order->file_count; i++)
        if (streq(order->files[i].path, "Dockerfile"))
            return fail(error, EINVAL,
                        "give the Dockerfile in \"dockerfile\" or in \"files\", not both");
    InputFile *file = APPEND(order->files, order->file_count);
    file->path = xstrdup("Dockerfile");
    return json_field_bytes(body, "dockerfile", NULL, &file->contents, error);
}

static int write_order(const json_t *body, BuildOrder *order, Error *error) {
    const char *target = "";
    cleanup_buf Buf text = {0};
    TRY(read_word(body, "target", &target, error));
    order->target = xstrdup(target);
    TRY(json_field_bool(body, "no_cache", &order->no_cache, error));
    TRY(read_args(body, &order->args, error));
    TRY(read_context(body, order, error));
    put_build_order(&text, order);
    return memory_file("order", buf_data(&text), buf_size(&text), error);
}

static void order_work(void *arg) {
    Ordering *ordering = arg;
    ordering->file = write_order(ordering->body, &ordering->order, &ordering->error);
}

static void order_release(void *arg) {
    cleanup_free Ordering *ordering = arg;
    json_decref(ordering->body);
    build_order_clear(&ordering->order);
    close_fd(&ordering->file);
}

static void on_refused(void *arg, const Error *why) {
    call_fail(((BuildReply *)arg)->call, why);
}

static void on_done(void *arg, const BuildOutcome *outcome) {
    BuildReply *reply = arg;
    json_t *body = outcome->digest
                       ? json_pack("{ss ss}", "name", reply->name, "digest", outcome->digest)
                       : json_pack("{ss ss}", "code", "build_failed", "detail", outcome->failure);
    json_object_set_new(body, "log",
                        json_from_bytes(buf_data(outcome->log), buf_size(outcome->log)));
    call_reply_json(reply->call, outcome->digest ? 201 : 422, body);
}

static void on_over(void *arg) {
    cleanup_free BuildReply *reply = arg;
    image_build_release(reply->build);
    free(reply->name);
}

static void start_build(Call *call, void *arg) {
    static const BuildHandler build_handler = {on_refused, on_done};
    static const CallHandler call_handler = {.over = on_over};
    Ordering *ordering = arg;
    if (ordering->file < 0) {
        call_fail(call, &ordering->error);
        return;
    }
    BuildReply *reply = NEW(BuildReply);
    *reply = (BuildReply){call, .name = TAKE(ordering->order.name)};
    call_attach(call, &call_handler, reply);
    reply->build = image_build_start(call->service, call->tenant, take_fd(&ordering->file),
                                     &build_handler, reply);
}

static int check_request(const Call *call, const char **label, Error *error) {
    TRY(json_fields_check(call->json, "the body",
                          KEYS("name", "dockerfile", "files", "args", "target", "no_cache"),
                          error));
    TRY(image_build_check_allowed(call->service, error));
    TRY(json_field_require(call->json, "name", error));
    return read_word(call->json, "name", label, error);
}

void route_build_image(Call *call) {
    static const Offload steps = {order_work, start_build, order_release};
    const char *label = "";
    Error error;
    if (check_request(call, &label, &error) < 0) {
        call_fail(call, &error);
        return;
    }
    Ordering *ordering = NEW(Ordering);
    *ordering = (Ordering){json_incref(call->json), .file = -1};
    image_build_begin_order(call->service, call->tenant, label, &ordering->order);
    call_offload(call, true, &steps, ordering);
}
