#include "proxy/core/session.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/io.h"

#define UNTAKEN_REPORTS_MAX 512

struct Question {
    LIST_ENTRY(Question) link;
    uint32_t number;
    enum { WANTS_APPROVAL, WANTS_SECRET, WANTS_TOKEN, WANTS_SOCKET } wants;
    Answered *answered;
    Connected *connected; /* in its place, for a socket */
    void *arg;
};

static const Error ENGINE_GONE = {ESHUTDOWN, "hutch has ended"};

void session_hold(ProxySession *session) {
    session->holds++;
}

void session_release(ProxySession *session) {
    if (--session->holds == 0)
        session->proxy->released(session);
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

Question *session_ask_approval(ProxySession *session, const Report *report, Answered *answered,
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
    session_ask_approval(session, report, on_report_taken, session);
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
    if (!why.code && *fd >= 0 && taken.wants != WANTS_APPROVAL &&
        read_secret(*fd, &secret, &why) == -ENODATA && taken.wants == WANTS_TOKEN)
        why.code = 0;
    taken.answered(taken.arg, why.code ? &why : NULL, secret);
}

bool questions_take_answer(Proxy *proxy, Reader *fields, int *fd) {
    uint32_t number = get_u32(fields);
    Error why = {.code = get_u16(fields)};
    why.kind = get_u8(fields) ? ERROR_DENIED : ERROR_PLAIN;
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

void questions_fail_all(Proxy *proxy) {
    while (!LIST_EMPTY(&proxy->questions))
        answer(LIST_FIRST(&proxy->questions), ENGINE_GONE, &(int){-1});
}
