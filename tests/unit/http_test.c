/* A connection under test on one end of a socket pair, and raw bytes on the other. */
#include "unit.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "http/conn.h"
#include "http/url.h"

typedef struct Rig {
    struct event_base *base;
    HttpConn *conn;
    int peer;
    Buf heard, sent;
    size_t body_size;
    bool answers, pauses, closed;
    unsigned writable;
} Rig;

static void on_head(void *arg, HttpHead *head) {
    Rig *rig = arg;
    if (head->method)
        buf_printf(&rig->heard, "[%s %s]", head->method, head->target);
    else
        buf_printf(&rig->heard, "[%d]", head->status);
    http_pause(rig->conn, rig->pauses);
}

static void on_body(void *arg, const void *data, size_t size) {
    Rig *rig = arg;
    rig->body_size += size;
    if (rig->body_size < 100)
        buf_add(&rig->heard, data, size);
}

static void on_end(void *arg) {
    Rig *rig = arg;
    buf_add_text(&rig->heard, "[end]");
    if (rig->answers)
        http_respond(rig->conn, 200, NULL, "ok", 2);
}

static void on_writable(void *arg) {
    ((Rig *)arg)->writable++;
}

static void on_closed(void *arg, const Error *why) {
    Rig *rig = arg;
    buf_printf(&rig->heard, "[closed %s]", why ? strerrorname_np(why->code) : "in order");
    http_conn_free(TAKE(rig->conn));
    rig->closed = true;
}

static void rig_open(Rig *rig, HttpOptions options) {
    static const HttpHandler handler = {on_head, on_body, on_end, on_writable, .closed = on_closed};
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    *rig = (Rig){.base = event_base_new(), .peer = pair[1], .answers = options.role == HTTP_SERVER};
    options.plain_socket = true;
    rig->conn = http_conn_new(bufferevent_socket_new(rig->base, pair[0], BEV_OPT_CLOSE_ON_FREE),
                              &options, &handler, rig);
}

static void rig_close(Rig *rig) {
    http_conn_free(rig->conn);
    event_base_loop(rig->base, EVLOOP_NONBLOCK);
    event_base_free(rig->base);
    close_fd(&rig->peer);
    buf_clear(&rig->heard);
    buf_clear(&rig->sent);
}
#define cleanup_rig cleanup(rig_close)

static void turn(Rig *rig) {
    for (int i = 0; i < 20; i++) {
        event_base_loop(rig->base, EVLOOP_NONBLOCK);
        ssize_t got = recv(rig->peer, buf_reserve(&rig->sent, MIB), MIB, 0);
        buf_commit(&rig->sent, MAX(got, 0));
    }
}

static void say(Rig *rig, const char *text) {
    assert_int_equal(send(rig->peer, text, strlen(text), MSG_NOSIGNAL), strlen(text));
    turn(rig);
}

static void ask(Rig *rig, const char *method) {
    HttpHead head = {.method = (char *)method, .target = (char *)"/", .length = HTTP_NO_BODY};
    http_send_head(rig->conn, &head);
    http_send_end(rig->conn);
}

#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"

static void pipelined_requests_in_any_pieces(void **state) {
    const char *text =
        POST "Content-Length: 3\r\nEmpty:\r\n\r\nabc" POST
             "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nde\r\n1\r\nf\r\n0\r\nT: 1\r\n\r\n"
             "HEAD /x?y HTTP/1.1\r\nHost: h\r\n\r\n";
    for (size_t step = 1; step <= strlen(text); step = step * 3 + 1) {
        cleanup_rig Rig rig;
        rig_open(&rig, (HttpOptions){0});
        for (size_t at = 0; at < strlen(text); at += step) {
            cleanup_free char *piece = xmemdup(text + at, MIN(step, strlen(text) - at));
            say(&rig, piece);
        }
        assert_string_equal(buf_data(&rig.heard),
                            "[POST /]abc[end][POST /]def[end][HEAD /x?y][end]");
        assert_string_equal(buf_data(&rig.sent), OK "ok" OK "ok" OK);
    }
}

static void malformed_requests_are_refused(void **state) {
    cleanup_free char *large = xasprintf(POST "A: %070000d\r\n\r\n", 0);
    cleanup_free char *extension =
        xasprintf(POST "Transfer-Encoding: chunked\r\n\r\n1;a=%0140000d\r\n", 0);
    const char *cases[][2] = {
        {"nonsense\r\n\r\n", " 400 "},
        {"head / HTTP/1.1\r\nHost: h\r\n\r\n", " 400 "},
        {"ABCDEFGHIJKLMNOPQRSTUVWXY / HTTP/1.1\r\nHost: h\r\n\r\n", " 400 "},
        {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na", " 400 "},
        {POST "Content-Length: 1, 1\r\n\r\na", " 400 "},
        {POST "Transfer-Encoding: chunked\r\n\r\n1\na\n0\n\n", " 400 "},
        {"GET / HTTP/1.1\r\n\r\n", " 400 "},
        {POST "Host: other\r\n\r\n", " 400 "},
        {POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", " 400 "},
        {POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", " 400 "},
        {POST "Content-Length: -1\r\n\r\n", " 400 "},
        {POST "Content-Length: 9223372036854775808\r\n\r\n", " 400 "},
        {POST "Content-Length : 1\r\n\r\n", " 400 "},
        {POST "A: b\rC: d\r\n\r\n", " 400 "},
        {POST "Transfer-Encoding: chunked\r\n\r\nzz\r\n", " 400 "},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", " 501 "},
        {"GET / HTTP/2.0\r\nHost: h\r\n\r\n", " 505 "},
        {large, " 431 "},
        {extension, " 431 "},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_rig Rig rig;
        rig_open(&rig, (HttpOptions){0});
        say(&rig, cases[i][0]);
        assert_contains(buf_data(&rig.sent), cases[i][1]);
        assert_contains(buf_data(&rig.sent), "Connection: close");
        assert_null(strstr(buf_data(&rig.heard), "[end]"));
    }
}

static void continue_waits_until_the_body_is_wanted(void **state) {
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){0});
    rig.pauses = true;
    say(&rig, POST "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n");
    assert_string_equal(buf_data(&rig.sent), "");
    http_pause(rig.conn, false);
    turn(&rig);
    say(&rig, "x");
    assert_string_equal(buf_data(&rig.sent), "HTTP/1.1 100 Continue\r\n\r\n" OK "ok");
}

static void an_early_response_skips_a_small_body(void **state) {
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){0});
    rig.pauses = true;
    say(&rig, POST "Content-Length: 4\r\n\r\nab");
    http_respond(rig.conn, 200, NULL, "no", 2);
    rig.pauses = false;
    say(&rig, "cdGET /next HTTP/1.1\r\nHost: h\r\n\r\n");
    assert_string_equal(buf_data(&rig.heard), "[POST /][GET /next][end]");
}

static void back_pressure_holds_both_ways(void **state) {
    cleanup_rig Rig rig;
    static char block[16 * KIB];
    rig_open(&rig, (HttpOptions){0});
    rig.pauses = true;
    say(&rig, POST "Content-Length: 1000000000\r\n\r\n");
    size_t total = 0;
    for (ssize_t put; (put = send(rig.peer, block, sizeof block, 0)) > 0; total += put)
        event_base_loop(rig.base, EVLOOP_NONBLOCK);
    assert_int_equal(rig.body_size, 0);
    assert_true(evbuffer_get_length(bufferevent_get_input(http_conn_socket(rig.conn))) <=
                HTTP_BUFFER_SIZE);
    http_pause(rig.conn, false);
    turn(&rig);
    assert_int_equal(rig.body_size, total);

    http_send_head(rig.conn, &(HttpHead){.status = 200, .length = HTTP_STREAMED});
    while (http_has_room(rig.conn)) {
        http_send_body(rig.conn, block, sizeof block);
        event_base_loop(rig.base, EVLOOP_NONBLOCK);
    }
    assert_int_equal(rig.writable, 0);
    turn(&rig);
    assert_int_equal(rig.writable, 1);
}

static void a_client_that_has_gone_is_noticed(void **state) {
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){0});
    rig.answers = false;
    say(&rig, POST "\r\n");
    close_fd(&rig.peer);
    turn(&rig);
    assert_string_equal(buf_data(&rig.heard), "[POST /][end][closed ECONNRESET]");
}

static void slow_clients_meet_deadlines(void **state) {
    const struct {
        HttpOptions options;
        const char *text, *reply;
    } cases[] = {
        {{.idle_ms = 1}, "", ""},
        {{.head_ms = 1}, "GET / HT", " 408 "},
        {{.body_ms = 1}, POST "Content-Length: 2\r\n\r\nx", " 408 "},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_rig Rig rig;
        rig_open(&rig, cases[i].options);
        say(&rig, cases[i].text);
        while (!rig.closed && buf_size(&rig.sent) == 0) {
            event_base_loop(rig.base, EVLOOP_ONCE);
            turn(&rig);
        }
        assert_contains(buf_data(&rig.sent), cases[i].reply);
    }
}

/* Every turn moves a byte, so the connection is never quiet for as long as `write_ms`. */
static void a_trickling_reader_is_cut_off(void **state) {
    static char body[2000];
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){.write_ms = 300, .paced = true});
    rig.answers = false;
    say(&rig, POST "\r\n");
    bufferevent_set_max_single_write(http_conn_socket(rig.conn), 1);
    http_respond(rig.conn, 200, NULL, body, sizeof body);
    for (size_t i = 0; i < sizeof body / 4 && !rig.closed; i++) {
        char byte;
        event_base_loop(rig.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        recv(rig.peer, &byte, 1, 0);
        usleep(10000);
    }
    assert_contains(buf_data(&rig.heard), "[closed ETIMEDOUT]");
}

static void an_upgrade_hands_over_what_follows(void **state) {
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){0});
    rig.answers = false;
    say(&rig, "CONNECT h:443 HTTP/1.1\r\nHost: h\r\n\r\n\nhello");
    http_send_head(rig.conn, &(HttpHead){.status = 200, .upgrade = true});
    struct bufferevent *socket = http_conn_detach(TAKE(rig.conn));
    char rest[16] = "";
    bufferevent_read(socket, rest, sizeof rest - 1);
    turn(&rig);
    bufferevent_free(socket);
    assert_string_equal(rest, "\nhello");
    assert_string_equal(buf_data(&rig.sent), "HTTP/1.1 200 OK\r\n\r\n");
}

static void responses_of_every_framing(void **state) {
    const char *cases[][3] = {
        {"GET", "HTTP/1.1 100 Continue\r\n\r\n" OK "ab", "[200]ab[end]"},
        {"HEAD", OK, "[200][end]"},
        {"GET", "HTTP/1.1 304 X\r\nContent-Length: 9\r\n\r\n", "[304][end]"},
        {"GET", "HTTP/1.1 204 X\r\n\r\n", "[204][end]"},
        {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
         "[200]a[end]"},
    };
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){.role = HTTP_CLIENT});
    for (size_t i = 0; i < COUNT(cases); i++) {
        ask(&rig, cases[i][0]);
        say(&rig, cases[i][1]);
        assert_made(buf_take(&rig.heard), cases[i][2]);
        assert_true(http_conn_is_idle(rig.conn));
    }
    ask(&rig, "GET");
    say(&rig, "HTTP/1.0 200 OK\r\n\r\nto the end");
    close_fd(&rig.peer);
    turn(&rig);
    assert_string_equal(buf_data(&rig.heard), "[200]to the end[end][closed in order]");
}

static void a_bent_response_is_mended_in_any_pieces(void **state) {
    const char *text = "\nHTTP/1.1 200 OK\nA : b\n\tc\nTransfer-Encoding: chunked\n\n"
                       "02 \t\n\r\n\n1 ;x\r\na\r\n0\nT: 1\n\n";
    for (size_t step = 1; step <= strlen(text); step = step * 3 + 1) {
        cleanup_rig Rig rig;
        rig_open(&rig, (HttpOptions){.role = HTTP_CLIENT});
        ask(&rig, "GET");
        for (size_t at = 0; at < strlen(text); at += step) {
            cleanup_free char *piece = xmemdup(text + at, MIN(step, strlen(text) - at));
            say(&rig, piece);
        }
        assert_string_equal(buf_data(&rig.heard), "[200]\r\na[end]");
        assert_string_equal(http_get(http_conn_trailers(rig.conn), "T"), "1");
    }
}

static void a_response_cut_short_has_no_end(void **state) {
    cleanup_rig Rig rig;
    rig_open(&rig, (HttpOptions){.role = HTTP_CLIENT});
    ask(&rig, "GET");
    say(&rig, OK "a");
    close_fd(&rig.peer);
    turn(&rig);
    assert_string_equal(buf_data(&rig.heard), "[200]a[closed ECONNRESET]");
}

static void hop_fields_are_removed(void **state) {
    cleanup_head HttpHead head = {.status = 200, .length = 1};
    const char *fields[][2] = {
        {"Connection", "x, Host"}, {"X", "1"}, {"Proxy-A", "1"}, {"Upgrade", "h2c"}, {"Host", "h"},
        {"Content-Length", "7"},   {"Y", "1"}, {"y", "2"}};
    for (size_t i = 0; i < COUNT(fields); i++)
        assert_true(http_add(&head, fields[i][0], fields[i][1]));
    assert_false(http_add(&head, "A", "b\r\nC: d"));
    assert_false(http_add(&head, "A b", "c"));
    assert_true(http_set(&head, "Y", "3"));
    http_remove_hop_fields(&head);
    cleanup_buf Buf text = {0};
    http_head_write(&text, &head);
    assert_string_equal(buf_data(&text),
                        "HTTP/1.1 200 OK\r\nHost: h\r\nY: 3\r\nContent-Length: 1\r\n\r\n");
}

static void urls(void **state) {
    uint16_t port = 80;
    assert_made(url_decode("a%20b+%2F", 9, false), "a b+/");
    assert_null(url_decode("a%2", 3, false));
    assert_null(url_decode("%00", 3, false));
    assert_made(url_query_get("x=1&a%20b=c+d", "a b"), "c d");
    assert_null(url_query_get(NULL, "a"));
    assert_made(url_split_authority("h", &port), "h");
    assert_int_equal(port, 80);
    assert_made(url_split_authority("[::1]:8", &port), "::1");
    assert_int_equal(port, 8);
    const char *bad[] = {"", ":1", "h:", "h:65536", "[::1", "a@b", "::1", "[::1]x"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_null(url_split_authority(bad[i], &port));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelined_requests_in_any_pieces),
        cmocka_unit_test(malformed_requests_are_refused),
        cmocka_unit_test(continue_waits_until_the_body_is_wanted),
        cmocka_unit_test(an_early_response_skips_a_small_body),
        cmocka_unit_test(back_pressure_holds_both_ways),
        cmocka_unit_test(a_client_that_has_gone_is_noticed),
        cmocka_unit_test(slow_clients_meet_deadlines),
        cmocka_unit_test(a_trickling_reader_is_cut_off),
        cmocka_unit_test(an_upgrade_hands_over_what_follows),
        cmocka_unit_test(responses_of_every_framing),
        cmocka_unit_test(a_bent_response_is_mended_in_any_pieces),
        cmocka_unit_test(a_response_cut_short_has_no_end),
        cmocka_unit_test(hop_fields_are_removed),
        cmocka_unit_test(urls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
