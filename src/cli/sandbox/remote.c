#include "cli/sandbox/remote.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "policy/audience.h"
#include "server/core/tenant.h"

#define REPLY_MAX (256 * MIB)

typedef struct Exchange {
    const RemoteCall *call;
    HttpConn *conn;
    int status; /* 0 until the response has begun */
    bool is_json, over;
    Buf body;
    Error error;
} Exchange;

static int parse_url(Remote *remote, const char *url, Error *error) {
    const char *rest = text_after(url, "http://");
    if (!rest && !text_after(url, "unix:"))
        return fail(error, EINVAL, "it must be http://HOST:PORT or unix:PATH, not \"%s\"", url);
    remote->host = rest ? xmemdup(rest, strcspn(rest, "/")) : xstrdup("localhost");
    cleanup_buf Buf prefix = {0};
    url_encode(&prefix, rest ? rest + strlen(remote->host) : "", "/%");
    remote->prefix =
        xmemdup(buf_data(&prefix), buf_size(&prefix) - text_ends_with(buf_data(&prefix), "/"));
    return address_resolve(rest ? remote->host : url, 80, &remote->address, error);
}

int remote_open(Remote *remote, Error *error) {
    const char *url = getenv("HUTCH_URL"), *given = getenv("HUTCH_TOKEN");
    if (parse_url(remote, url && *url ? url : "http://" DEFAULT_ADDRESS, error) < 0)
        return fail_prefix(error, "HUTCH_URL");
    /* This machine's own token is not for other machines to see. */
    if (!(given && *given) && !address_is_local(&remote->address))
        return 0;
    cleanup_free char *path = NULL;
    int result = default_token(false, &remote->token, &path, error);
    return result == -ENOENT ? 0 : result;
}

void remote_clear(Remote *remote) {
    free(remote->host);
    free(remote->prefix);
    free(remote->token);
}

char *remote_sandbox_path(const char *id, const char *rest, const char *file) {
    cleanup_buf Buf path = {0};
    buf_add_text(&path, "/v1/sandboxes/");
    url_encode(&path, id, "");
    buf_add_text(&path, rest);
    url_encode(&path, file, "/");
    return buf_take(&path);
}

char *remote_file_path(const char *id, const char *file, const char *query) {
    bool absolute = file[0] == '/';
    cleanup_free char *path = remote_sandbox_path(id, absolute ? "/files?path=" : "/files/", file);
    return xasprintf("%s%s%s", path, absolute && query[0] ? "&" : "",
                     query + (absolute && query[0]));
}

char *remote_process_path(const char *id, const char *process, const char *rest) {
    cleanup_free char *path = remote_sandbox_path(id, "/processes/", process);
    return xasprintf("%s%s", path, rest);
}

/* `key` is NAME or GROUP.NAME. */
static void copy_key(json_t *to, const json_t *from, const char *key) {
    const char *dot = strchr(key, '.');
    if (dot) {
        cleanup_free char *group = xmemdup(key, dot - key);
        if (!json_object_get(to, group))
            json_object_set_new(to, group, json_object());
        to = json_object_get(to, group);
        from = json_object_get(from, group);
        key = dot + 1;
    }
    json_object_set(to, key, json_object_get(from, key));
}

int remote_add_policy(json_t *body, const CommandLine *line, Error *error) {
    cleanup_json json_t *all = policy_to_json(line->policy, POLICY_FULL);
    json_t *given = NULL;
    if (line->policy_file)
        TRY(json_parse_file(line->policy_file, MIB, &given, error));
    given = given ?: json_object();
    STRV_FOREACH (key, &line->policy_keys)
        copy_key(given, all, key);
    return json_object_set_new(body, "policy", given);
}

void remote_print(const json_t *value) {
    cleanup_buf Buf text = {0};
    json_append(&text, value, JSON_ENSURE_ASCII);
    puts(buf_data(&text));
}

static bool is_streamed(const Exchange *exchange) {
    return exchange->status / 100 == 2 && !exchange->is_json && exchange->call->data;
}

static void on_body(void *arg, const void *data, size_t size) {
    Exchange *exchange = arg;
    if (exchange->over)
        return;
    if (is_streamed(exchange))
        exchange->call->data(exchange->call->arg, data, size, &exchange->error);
    else if (buf_size(&exchange->body) + size > REPLY_MAX)
        error_set(&exchange->error, EMSGSIZE, "the server's response is too large");
    else
        buf_add(&exchange->body, data, size);
    exchange->over = exchange->error.code != 0;
}

static void on_head(void *arg, HttpHead *head) {
    Exchange *exchange = arg;
    exchange->status = head->status;
    exchange->is_json = http_has_token(head, "Content-Type", "application/json");
    if (head->upgrade && exchange->call->tunnel) {
        cleanup_buf Buf unsent = {0}, early = {0};
        *exchange->call->tunnel = http_conn_take_socket(TAKE(exchange->conn), &unsent, &early);
        exchange->call->data(exchange->call->arg, buf_data(&early), buf_size(&early),
                             &exchange->error);
        exchange->status = 200;
        exchange->over = true;
        return;
    }
    const char *mode = http_get(head, "Hutch-Mode");
    if (mode && exchange->call->mode)
        *exchange->call->mode = strtoul(mode, NULL, 8) & 0777;
}

static void on_end(void *arg) {
    ((Exchange *)arg)->over = true;
}

static void on_closed(void *arg, const Error *why) {
    Exchange *exchange = arg;
    if (!exchange->over)
        error_set(&exchange->error, ECONNRESET, "lost the server: %s",
                  why ? why->message : "it closed the connection");
    exchange->over = true;
}

static int64_t upload_length(int fd) {
    struct stat status;
    off_t at = lseek(fd, 0, SEEK_CUR);
    /* Files of /proc claim to be empty. */
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && at >= 0 && status.st_size > at)
        return status.st_size - at;
    return HTTP_STREAMED;
}

static void send_request(const Remote *remote, const RemoteCall *call, HttpConn *conn) {
    cleanup_buf Buf body = {0};
    cleanup_free char *bearer = xasprintf("Bearer %s", remote->token ?: "");
    cleanup_head HttpHead head = {
        .method = xstrdup(call->method),
        .target = xasprintf("%s%s", remote->prefix, call->path),
        .length = call->upload ? upload_length(*call->upload) : HTTP_NO_BODY,
        .upgrade = call->tunnel,
        .close = !call->tunnel,
    };
    http_add(&head, "Host", remote->host);
    http_add(&head, AUDIENCE_HEADER, "cli");
    if (remote->token)
        http_add(&head, "Authorization", bearer);
    if (call->accept)
        http_add(&head, "Accept", call->accept);
    if (call->tunnel)
        http_add(&head, "Upgrade", "tcp");
    if (call->bytes) {
        buf_add(&body, buf_data(call->bytes), buf_size(call->bytes));
        head.length = buf_size(&body);
    }
    if (call->json) {
        json_append(&body, call->json, 0);
        head.length = buf_size(&body);
        http_add(&head, "Content-Type", "application/json");
    }
    http_send_head(conn, &head);
    http_send_body(conn, buf_data(&body), buf_size(&body));
    if (!call->upload)
        http_send_end(conn);
}

/* Returns whether there is more. */
static bool upload_piece(Exchange *exchange) {
    static char piece[64 * KIB];
    ssize_t got = read(*exchange->call->upload, piece, sizeof piece);
    if (got > 0) {
        http_send_body(exchange->conn, piece, got);
    } else if (got == 0) {
        http_send_end(exchange->conn);
    } else {
        error_set_errno(&exchange->error, "cannot read what is to be sent");
        exchange->over = true;
    }
    return got > 0;
}

static int interpret(const Exchange *exchange, json_t **reply, Error *error) {
    cleanup_json json_t *json = NULL;
    if (exchange->error.code)
        return fail(error, exchange->error.code, "%s", exchange->error.message);
    if (exchange->is_json &&
        json_parse(buf_data(&exchange->body), buf_size(&exchange->body), &json, error) < 0)
        return fail_prefix(error, "the server's response");
    if (exchange->status / 100 != 2) {
        const char *detail = json_string_value(json_object_get(json, "detail"));
        return fail(error, EIO, "%s (HTTP %d)%s", detail ?: http_reason(exchange->status),
                    exchange->status, exchange->status == 401 ? "; set HUTCH_TOKEN" : "");
    }
    if (reply && json)
        *reply = TAKE(json);
    return 0;
}

int remote_call(const Remote *remote, const RemoteCall *call, json_t **reply, Error *error) {
    static const HttpHandler handler = {on_head, on_body, on_end, .closed = on_closed};
    static const HttpOptions options = {.role = HTTP_CLIENT, .plain_socket = true};
    int fd = address_connect(&remote->address, error);
    if (fd < 0)
        return fail(error, -fd, "%s. Start `hutch serve`, or set HUTCH_URL", error->message);
    struct event_base *base = event_base_new();
    Exchange exchange = {.call = call};
    exchange.conn = http_conn_new(bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE), &options,
                                  &handler, &exchange);
    send_request(remote, call, exchange.conn);
    for (bool uploading = call->upload; !exchange.over;) {
        bool sends = uploading && exchange.status == 0 && http_has_room(exchange.conn);
        if (sends)
            uploading = upload_piece(&exchange);
        event_base_loop(base, sends ? EVLOOP_NONBLOCK : EVLOOP_ONCE);
    }
    http_conn_free(exchange.conn);
    event_base_loop(base, EVLOOP_NONBLOCK);
    event_base_free(base);
    int result = interpret(&exchange, reply, error);
    buf_clear(&exchange.body);
    return result;
}

int remote_ask(const RemoteCall *call, json_t **reply, Error *error) {
    cleanup(remote_clear) Remote remote = {0};
    TRY(remote_open(&remote, error));
    TRY(remote_call(&remote, call, reply, error));
    return reply && !*reply ? fail(error, EPROTO, "the server did not answer with JSON") : 0;
}
