/* A session is on the list from its first use until the proxy says that it has ended, which may be
 * after its sandbox has gone. The ids of its leases are kept here, so that if the proxy dies the
 * next one revokes them. The proxy reads hostile input, so its messages are checked like a guest's.
 */
#include "egress/proxy_process.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/timer.h"
#include "egress/secrets.h"

#define STOP_PATIENCE_MS 15000
#define HANG_UP_PATIENCE_MS 2000
#define RESTARTS_MAX 3
#define LEASES_MAX 4096
/* Each connection that waits holds a descriptor, even if its sandbox has dropped it since. */
#define BACKLOG_MAX 1024

static const Error ENDED = {ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE};

struct ProxyProcess {
    struct event_base *base;
    Audit *audit;
    pid_t pid;
    Link *link; /* NULL while there is no process */
    uint32_t last_session;
    EgressSession *renewal; /* of Vault's token; or NULL */
    LIST_HEAD(, EgressSession) sessions;
};

/* A request that is allowed, once its audit record has been written. */
typedef struct Grant {
    LIST_ENTRY(Grant) link;
    EgressSession *session;
    uint32_t question;
    AuditWaiter record;
} Grant;

struct EgressSession {
    LIST_ENTRY(EgressSession) link;
    ProxyProcess *proxy;
    char sandbox_id[ID_SIZE];
    uint32_t id; /* 0 until it is on the list */
    SessionConfig config;
    SandboxCa *ca; /* these two are NULL once it has ended */
    const EgressSessionHandler *handler;
    void *arg;
    bool begun; /* in the present process */
    unsigned restarts;
    LIST_HEAD(, Grant) grants;
};

static void grant_free(Grant *grant) {
    audit_unwait(&grant->record);
    LIST_REMOVE(grant, link);
    free(grant);
}

static void drop_grants(EgressSession *session) {
    for (Grant *grant = LIST_FIRST(&session->grants), *next; grant; grant = next) {
        next = LIST_NEXT(grant, link);
        grant_free(grant);
    }
}

static void session_free(EgressSession *session) {
    drop_grants(session);
    if (session->id)
        LIST_REMOVE(session, link);
    session_config_clear(&session->config);
    free(session);
}

static void answer(EgressSession *session, uint32_t question, const Error *why, int fd) {
    cleanup_buf Buf fields = {0};
    put_u32(&fields, question);
    put_u16(&fields, why ? why->code : 0);
    put_u8(&fields, why && why->kind == ERROR_DENIED);
    put_string(&fields, why ? why->message : NULL);
    link_send(session->proxy->link, LINK_ANSWER, session->id, &fields, fd);
}

static bool on_authority(EgressSession *session, Reader *fields) {
    bool asked = session->config.wants_authority;
    session->config.wants_authority = false;
    if (!asked || !session->handler)
        return asked;
    session->ca->key = get_string(fields, LINK_TEXT_MAX);
    session->ca->certificate = get_string(fields, LINK_TEXT_MAX);
    session->handler->ca_made(session->arg, reader_done(fields)
                                                ? NULL
                                                : &(Error){EIO, "hutch-proxy could not make a CA"});
    return true;
}

static void on_recorded(void *arg, const Error *why) {
    Grant *grant = arg;
    const Error *refusal = why ? &(Error){EIO, NOT_AUDITED} : NULL;
    answer(grant->session, grant->question, grant->session->handler ? refusal : &ENDED, -1);
    grant_free(grant);
}

static void grant_when_recorded(EgressSession *session, uint32_t question) {
    Grant *grant = NEW(Grant);
    *grant = (Grant){.session = session, .question = question, .record = {on_recorded, grant}};
    LIST_INSERT_HEAD(&session->grants, grant, link);
    if (!audit_wait(session->proxy->audit, &grant->record))
        on_recorded(grant, NULL);
}

static bool on_report(EgressSession *session, Reader *fields) {
    const Network *network = &session->config.network;
    uint32_t question = get_u32(fields);
    cleanup(report_clear) Report report = {0};
    get_report(fields, &report);
    if (!reader_done(fields) ||
        (report.verdict == NET_ALLOWED && report.rule >= network->rule_count))
        return false;
    Error why = ENDED;
    bool granted = session->handler && session->handler->report(session->arg, &report, &why) == 0;
    if (!session->handler && report.verdict != NET_ALLOWED)
        audit_report(session->proxy->audit, session->sandbox_id, network, &report, &why);
    if (granted && report.verdict == NET_ALLOWED)
        grant_when_recorded(session, question);
    else
        answer(session, question, granted ? NULL : &why, -1);
    return true;
}

static bool on_secret(EgressSession *session, Reader *fields) {
    uint32_t question = get_u32(fields);
    size_t index = get_u16(fields);
    if (!reader_done(fields) || index >= session->config.network.credential_count)
        return false;
    Error why;
    int fd = secret_open(&session->config.network.credentials[index], &why);
    answer(session, question, fd < 0 ? &why : NULL, MAX(fd, -1));
    return true;
}

static bool on_vault_socket(EgressSession *session, Reader *fields) {
    uint32_t question = get_u32(fields);
    if (!reader_done(fields))
        return false;
    Error why;
    int fd = vault_socket_open(&session->config, &why);
    answer(session, question, fd < 0 ? &why : NULL, MAX(fd, -1));
    return true;
}

static void note_lease(EgressSession *session, LeaseEvent event, uint16_t credential,
                       const char *id, const char *reason) {
    SessionConfig *config = &session->config;
    Error ignored;
    audit_lease(session->proxy->audit, session->sandbox_id,
                &config->network.credentials[credential], event, id, reason, &ignored);
    if (event == LEASE_ISSUED && config->lease_count < LEASES_MAX)
        *APPEND(config->leases, config->lease_count) = (LeaseId){credential, xstrdup(id)};
    for (size_t i = 0; event != LEASE_ISSUED && i < config->lease_count; i++)
        if (streq(config->leases[i].id, id)) {
            free(config->leases[i].id);
            config->leases[i] = config->leases[--config->lease_count];
            return;
        }
}

static bool on_lease(EgressSession *session, Reader *fields) {
    unsigned event = get_u8(fields);
    uint16_t credential = get_u16(fields);
    cleanup_free char *id = get_string(fields, LINK_TEXT_MAX);
    cleanup_free char *reason = get_string(fields, LINK_TEXT_MAX);
    if (!reader_done(fields) || event >= LEASE_EVENTS ||
        credential >= session->config.network.credential_count)
        return false;
    note_lease(session, event, credential, id, reason);
    return true;
}

static bool on_ended(EgressSession *session, Reader *fields) {
    if (session->handler)
        return false;
    session_free(session);
    return true;
}

static bool on_message(void *arg, unsigned type, uint32_t id, Reader *fields, int *fd) {
    static bool (*const handlers[])(EgressSession *, Reader *) = {
        [LINK_AUTHORITY] = on_authority, [LINK_REPORT] = on_report,
        [LINK_SECRET] = on_secret,       [LINK_LEASE] = on_lease,
        [LINK_ENDED] = on_ended,         [LINK_VAULT_SOCKET] = on_vault_socket,
    };
    ProxyProcess *proxy = arg;
    EgressSession *session;
    LIST_FOREACH (session, &proxy->sessions, link)
        if (session->id == id && session->begun)
            return type < COUNT(handlers) && handlers[type] && handlers[type](session, fields);
    return false;
}

static int begin(EgressSession *session, Error *error);

static void abandon_leases(EgressSession *session, const char *reason) {
    while (session->config.lease_count > 0) {
        const LeaseId *lease = &session->config.leases[0];
        note_lease(session, LEASE_NOT_REVOKED, lease->credential, lease->id, reason);
    }
}

static void recover(EgressSession *session, const Error *death) {
    Error error = *death;
    bool has_work = session->config.lease_count > 0 || session == session->proxy->renewal;
    if (has_work && (session->restarts++ >= RESTARTS_MAX || begin(session, &error) < 0))
        abandon_leases(session, error.message);
    if (session->handler && session->config.wants_authority) {
        session->config.wants_authority = false;
        session->handler->ca_made(session->arg, death);
    } else if (!session->handler && session->begun) {
        link_send(session->proxy->link, LINK_END, session->id, NULL, -1);
    } else if (!session->handler) {
        session_free(session);
    }
}

static void on_broken(void *arg) {
    ProxyProcess *proxy = arg;
    link_free(TAKE(proxy->link));
    int status = 0;
    kill(proxy->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(proxy->pid, &status, 0));
    Error death, ignored;
    error_set(&death, EIO, "hutch-proxy ended unexpectedly (%s %d)",
              WIFSIGNALED(status) ? "signal" : "status",
              WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    cleanup_json json_t *record = json_pack("{ss}", "reason", death.message);
    for (EgressSession *session = LIST_FIRST(&proxy->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        if (!session->begun)
            continue;
        session->begun = false;
        drop_grants(session);
        if (!session->config.renews_token)
            audit_append(proxy->audit, "proxy_lost", session->sandbox_id, record, &ignored);
        recover(session, &death);
    }
}

static int start_process(ProxyProcess *proxy, Error *error) {
    static const LinkHandler handler = {on_message, on_broken};
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-proxy", &program, error));
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make a socket for hutch-proxy");
    cleanup_close int ours = pair[0], theirs = pair[1];
    /* In a session of its own, so that after Ctrl-C it is still there to revoke leases. */
    Spawn request = {.argv = (const char *[]){program, NULL},
                     .fds = (int[]){-1, -1, STDERR_FILENO, [LINK_FD] = theirs},
                     .fd_count = LINK_FD + 1,
                     .new_session = true};
    pid_t pid = spawn(&request, error);
    TRY(pid);
    proxy->pid = pid;
    proxy->link = link_new(proxy->base, take_fd(&ours), &handler, proxy);
    return 0;
}

static int begin(EgressSession *session, Error *error) {
    ProxyProcess *proxy = session->proxy;
    if (session->begun)
        return 0;
    if (!session->id) {
        TRY(secret_settings_read(&session->config, error));
        session->id = ++proxy->last_session;
        LIST_INSERT_HEAD(&proxy->sessions, session, link);
    }
    if (!proxy->link)
        TRY(start_process(proxy, error));

    SessionConfig config = session->config;
    config.authority_key = session->ca ? session->ca->key : NULL;
    config.authority_certificate = session->ca ? session->ca->certificate : NULL;
    cleanup_buf Buf bytes = {0};
    put_session_config(&bytes, &config);
    int fd = memory_file("session", buf_data(&bytes), buf_size(&bytes), error);
    TRY(fd);
    link_send(proxy->link, LINK_BEGIN, session->id, NULL, fd);
    session->begun = true;
    return 0;
}

EgressSession *egress_session_new(ProxyProcess *proxy, const char *sandbox_id,
                                  const Network *network, SandboxCa *ca,
                                  const EgressSessionHandler *handler, void *arg) {
    EgressSession *session = NEW(EgressSession);
    *session = (EgressSession){.proxy = proxy, .ca = ca, .handler = handler, .arg = arg};
    snprintf(session->sandbox_id, ID_SIZE, "%s", sandbox_id);
    network_copy(&session->config.network, network);
    return session;
}

const Network *egress_session_network(const EgressSession *session) {
    return &session->config.network;
}

int egress_session_make_ca(EgressSession *session, Error *error) {
    session->config.wants_authority = true;
    return begin(session, error);
}

int egress_session_connect(EgressSession *session, const Endpoint *to, Error *error) {
    TRY(begin(session, error));
    if (link_backlog(session->proxy->link) > BACKLOG_MAX)
        return fail_as(error, ERROR_OVERLOADED, "hutch-proxy has too many connections waiting");
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make a socket for the connection");
    cleanup_buf Buf fields = {0};
    put_endpoint(&fields, to);
    link_send(session->proxy->link, LINK_CONNECT, session->id, &fields, pair[1]);
    return pair[0];
}

void egress_session_end(EgressSession *session) {
    if (!session)
        return;
    session->handler = NULL;
    session->ca = NULL;
    if (session->begun)
        link_send(session->proxy->link, LINK_END, session->id, NULL, -1);
    else
        session_free(session);
}

static int refuse_report(void *arg, const Report *report, Error *error) {
    return fail_as(error, ERROR_DENIED, "this session has no sandbox");
}

void proxy_renew_vault_token(ProxyProcess *proxy, const Network *network) {
    static const EgressSessionHandler handler = {.report = refuse_report};
    if (!network_vault_credential(network))
        return;
    if (!proxy->renewal)
        proxy->renewal = egress_session_new(proxy, "", network, NULL, &handler, NULL);
    proxy->renewal->config.renews_token = true;
    proxy->renewal->restarts = 0;
    Error ignored;
    begin(proxy->renewal, &ignored);
}

/* The proxy ends by itself when the link does. One that is `busy` with Vault, which takes a bounded
 * time, is left to go on trying, provided that it shows that it is working. */
static void end_process(ProxyProcess *proxy, bool busy) {
    bool works = link_hang_up(proxy->link, busy ? HANG_UP_PATIENCE_MS : STOP_PATIENCE_MS);
    link_free(TAKE(proxy->link));
    if (works && busy)
        return;
    cleanup_close int handle = process_handle(proxy->pid);
    if (works)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){handle, POLLIN}, handle >= 0, STOP_PATIENCE_MS));
    kill(proxy->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(proxy->pid, NULL, 0));
}

static void on_patience_ended(evutil_socket_t fd, short what, void *arg) {
    *(bool *)arg = true;
}

ProxyProcess *proxy_process_new(struct event_base *base, Audit *audit) {
    ProxyProcess *proxy = NEW(ProxyProcess);
    *proxy = (ProxyProcess){base, audit};
    return proxy;
}

bool proxy_process_was_used(const ProxyProcess *proxy) {
    return proxy->last_session > 0;
}

void proxy_process_free(ProxyProcess *proxy) {
    if (!proxy)
        return;
    egress_session_end(TAKE(proxy->renewal));
    /* A proxy that has been stopped still has leases to revoke. */
    if (proxy->link)
        kill(proxy->pid, SIGCONT);
    bool late = false;
    cleanup(event_drop) struct event *timer = timer_new(proxy->base, on_patience_ended, &late);
    timer_set(timer, STOP_PATIENCE_MS);
    while (!LIST_EMPTY(&proxy->sessions) && !late)
        late |= event_base_loop(proxy->base, EVLOOP_ONCE) != 0;
    for (EgressSession *session = LIST_FIRST(&proxy->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        abandon_leases(session, "hutch ended before Vault had answered");
        session_free(session);
    }
    if (proxy->link)
        end_process(proxy, late);
    free(proxy);
}
