/* The proxy's side of the link. The engine is trusted, so a message that makes no sense is a fault
 * of ours, and ends the proxy in the same orderly way as the engine's going. */
#include "proxy/session.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/io.h"
#include "proxy/connection.h"
#include "proxy/resolve.h"
#include "proxy/vault.h"

#define UNTAKEN_REPORTS_MAX 512

struct Question {
    LIST_ENTRY(Question) link;
    uint32_t number;
    enum { WANTS_LEAVE, WANTS_SECRET, WANTS_TOKEN, WANTS_SOCKET } wants;
    Answered *answered;
    Connected *connected; /* in its place, for a socket */
    void *arg;
};

static const Error ENGINE_GONE = {ESHUTDOWN, "hutch has ended"};

void session_hold(ProxySession *session) {
    session->holds++;
}

void session_release(ProxySession *session) {
    if (--session->holds > 0)
        return;
    Proxy *proxy = session->proxy;
    session_tell(session, LINK_ENDED, NULL);
    LIST_REMOVE(session, link);
    vault_free(session->vault);
    authority_free(session->authority);
    SSL_CTX_free(session->trust);
    session_config_clear(&session->config);
    free(session);
    if (!proxy->link && LIST_EMPTY(&proxy->sessions))
        event_base_loopexit(proxy->base, NULL);
}

void session_tell(ProxySession *session, LinkType type, const Buf *fields) {
    if (session->proxy->link)
        link_send(session->proxy->link, type, session->id, fields, -1);
}

static Question *new_question(Proxy *proxy, Buf *fields, Answered *answered, void *arg) {
    Question *question = NEW(Question);
    *question = (Question){.number = ++proxy->last_question, .answered = answered, .arg = arg};
    LIST_INSERT_HEAD(&proxy->questions, question, link);
    put_u32(fields, question->number);
    return question;
}

Question *session_ask_leave(ProxySession *session, const Report *report, Answered *answered,
                            void *arg) {
    cleanup_buf Buf fields = {0};
    Question *question = new_question(session->proxy, &fields, answered, arg);
    put_report(&fields, report);
    session_tell(session, LINK_REPORT, &fields);
    return question;
}

static void on_report_taken(void *arg, const Error *why, const char *secret) {
    ProxySession *session = arg;
    session->untaken_reports--;
    session_release(session);
}

void session_report(ProxySession *session, const Report *report) {
    session->untaken_reports++;
    session_hold(session);
    session_ask_leave(session, report, on_report_taken, session);
}

bool session_is_backlogged(const ProxySession *session) {
    return session->untaken_reports >= UNTAKEN_REPORTS_MAX;
}

Question *session_ask_secret(ProxySession *session, size_t credential, Answered *answered,
                             void *arg) {
    cleanup_buf Buf fields = {0};
    Question *question = new_question(session->proxy, &fields, answered, arg);
    bool is_vault = session->config.network.credentials[credential].source == SOURCE_VAULT;
    question->wants = is_vault ? WANTS_TOKEN : WANTS_SECRET;
    put_u16(&fields, (uint16_t)credential);
    session_tell(session, LINK_SECRET, &fields);
    return question;
}

Question *session_ask_vault_socket(ProxySession *session, Connected *connected, void *arg) {
    cleanup_buf Buf fields = {0};
    Question *question = new_question(session->proxy, &fields, NULL, arg);
    question->wants = WANTS_SOCKET;
    question->connected = connected;
    session_tell(session, LINK_VAULT_SOCKET, &fields);
    return question;
}

void question_cancel(Question *question) {
    if (question)
        LIST_REMOVE(question, link);
    free(question);
}

static int read_secret(int fd, char **out, Error *error) {
    cleanup_buf Buf text = {0};
    int result = read_all(fd, NET_SECRET_MAX, &text);
    if (result < 0)
        return fail(error, -result, "cannot read it: %s", strerror(-result));
    const char *start = buf_data(&text), *end = start + buf_size(&text);
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (start == end)
        return fail(error, ENODATA, "it is empty");
    if (!header_value_is_safe(start, (size_t)(end - start)))
        return fail(error, EINVAL, "it holds a line break or another control character");
    *out = xmemdup(start, (size_t)(end - start));
    return 0;
}

/* May take `*fd`, which is -1 if none came. */
static void answer(Question *question, Error why, int *fd) {
    Question taken = *question;
    question_cancel(question);
    cleanup_free char *secret = NULL;
    if (!why.code && *fd < 0 && (taken.wants == WANTS_SECRET || taken.wants == WANTS_SOCKET))
        error_set(&why, EBADF, "hutch handed over no descriptor");
    if (taken.wants == WANTS_SOCKET) {
        taken.connected(taken.arg, why.code ? &why : NULL, why.code ? -1 : take_fd(fd));
        return;
    }
    if (!why.code && *fd >= 0 && taken.wants != WANTS_LEAVE &&
        read_secret(*fd, &secret, &why) == -ENODATA && taken.wants == WANTS_TOKEN)
        why.code = 0;
    taken.answered(taken.arg, why.code ? &why : NULL, secret);
}

static bool on_answer(Proxy *proxy, Reader *fields, int *fd) {
    uint32_t number = get_u32(fields);
    Error why = {.code = get_u16(fields)};
    cleanup_free char *message = get_string(fields, sizeof why.message - 1);
    memcpy(why.message, message, strlen(message) + 1);
    Question *question;
    LIST_FOREACH (question, &proxy->questions, link)
        if (question->number == number)
            break;
    if (question && reader_done(fields))
        answer(question, why, fd);
    return reader_done(fields);
}

static void set_up_authority(ProxySession *session) {
    const SessionConfig *config = &session->config;
    if (config->authority_key[0]) {
        authority_load(config->authority_key, config->authority_certificate, &session->authority,
                       NULL);
    } else if (config->wants_authority) {
        cleanup_buf Buf fields = {0};
        if (authority_new(&session->authority, NULL) == 0)
            put_authority(&fields, session->authority);
        session_tell(session, LINK_AUTHORITY, &fields);
    }
}

static bool on_begin(Proxy *proxy, uint32_t id, int fd) {
    cleanup_buf Buf bytes = {0};
    if (read_all(fd, LINK_CONFIG_MAX, &bytes) < 0)
        return false;
    ProxySession *session = NEW(ProxySession);
    *session = (ProxySession){.proxy = proxy, .id = id, .holds = 1};
    LIST_INSERT_HEAD(&proxy->sessions, session, link);
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_session_config(&reader, &session->config);
    if (!reader_done(&reader))
        return false;
    set_up_authority(session);
    for (size_t i = 0; i < session->config.lease_count; i++)
        vault_revoke_orphan(session, &session->config.leases[i]);
    const Network *network = &session->config.network;
    const Credential *from_vault = network_vault_credential(network);
    if (session->config.renews_token && from_vault)
        session->renewal = vault_renewal_start(session, from_vault - network->credentials);
    return true;
}

static void end_session(ProxySession *session) {
    if (session->ended)
        return;
    session->ended = true;
    vault_renewal_stop(TAKE(session->renewal));
    connections_close_all(session);
    vault_revoke_all(session);
    session_release(session);
}

static bool on_message(void *arg, unsigned type, uint32_t id, Reader *fields, int *fd) {
    Proxy *proxy = arg;
    if (type == LINK_BEGIN)
        return on_begin(proxy, id, *fd);
    if (type == LINK_ANSWER)
        return on_answer(proxy, fields, fd);
    ProxySession *session;
    LIST_FOREACH (session, &proxy->sessions, link)
        if (session->id == id && !session->ended)
            break;
    if (session && type == LINK_END) {
        end_session(session);
        return true;
    }
    Endpoint to;
    get_endpoint(fields, &to);
    if (!session || type != LINK_CONNECT || !reader_done(fields) || *fd < 0)
        return false;
    connection_start(session, take_fd(fd), &to);
    return true;
}

static void on_broken(void *arg) {
    Proxy *proxy = arg;
    link_free(TAKE(proxy->link));
    for (ProxySession *session = LIST_FIRST(&proxy->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        end_session(session);
    }
    while (!LIST_EMPTY(&proxy->questions))
        answer(LIST_FIRST(&proxy->questions), ENGINE_GONE, &(int){-1});
    if (LIST_EMPTY(&proxy->sessions))
        event_base_loopexit(proxy->base, NULL);
}

int proxy_serve(int socket, Error *error) {
    static const LinkHandler handler = {on_message, on_broken};
    Proxy proxy = {.base = event_base_new()};
    if (!proxy.base)
        return fail_errno(error, "cannot make an event loop");
    int result = resolver_new(proxy.base, &proxy.resolver, error);
    if (result == 0) {
        proxy.link = link_new(proxy.base, socket, &handler, &proxy);
        event_base_dispatch(proxy.base);
    }
    resolver_free(proxy.resolver);
    event_base_free(proxy.base);
    return result;
}
