/* The proxy's side of the link. The engine is trusted, so a message that makes no sense is a fault
 * of ours, and ends the proxy in the same orderly way as the engine's going. */
#include "proxy/serve.h"

#include "base/alloc.h"
#include "base/io.h"
#include "proxy/connection.h"
#include "proxy/core/resolve.h"
#include "proxy/vault/vault.h"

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

static void free_session(ProxySession *session) {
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

static bool on_message(void *arg, unsigned type, uint32_t id, Reader *fields, int *fd) {
    Proxy *proxy = arg;
    if (type == LINK_BEGIN)
        return on_begin(proxy, id, *fd);
    if (type == LINK_ANSWER)
        return questions_take_answer(proxy, fields, fd);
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
    questions_fail_all(proxy);
    if (LIST_EMPTY(&proxy->sessions))
        event_base_loopexit(proxy->base, NULL);
}

int proxy_serve(int socket, Error *error) {
    static const LinkHandler handler = {on_message, on_broken};
    Proxy proxy = {.base = event_base_new(), .released = free_session};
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
