/* What a hutch-proxy that has been taken over could send the engine. Session 1 is a live sandbox's,
 * 2 has ended, and 3 renews Vault's token. A session is given only its own secrets, an ended one is
 * granted nothing, and however often the link breaks, nothing is left over. */
#include <limits.h>

#include "base/child.h"
#include "egress/proxy_process.h"
#include "link.h"

#define TOKEN "the-token"
#define ENDED_SESSION 2

static const char *const SECRETS[] = {[1] = "first", [ENDED_SESSION] = "second", [3] = "first"};
static unsigned authorities_made;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
int __wrap_helper_path(const char *name, char **out, Error *error);
pid_t __wrap_spawn(const Spawn *request, Error *error);
int __wrap_kill(pid_t pid, int signal);
pid_t __wrap_waitpid(pid_t pid, int *status, int options);

int __wrap_helper_path(const char *name, char **out, Error *error) {
    *out = xstrdup(name);
    return 0;
}

/* Nobody holds the other end of the link, so it is always readable. No process has this id. */
pid_t __wrap_spawn(const Spawn *request, Error *error) {
    return INT_MAX;
}

int __wrap_kill(pid_t pid, int signal) {
    CHECK(pid == INT_MAX);
    return 0;
}

pid_t __wrap_waitpid(pid_t pid, int *status, int options) {
    return pid;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void check_sent(unsigned type, uint32_t session, Reader *fields, int fd) {
    CHECK(session > 0 && session < COUNT(SECRETS));
    CHECK(type == LINK_BEGIN || type == LINK_END || type == LINK_ANSWER);
    if (type != LINK_ANSWER)
        return;
    get_u32(fields);
    bool granted = get_u16(fields) == 0;
    bool denied = get_u8(fields);
    CHECK(!granted || !denied);
    cleanup_free char *reason = get_string(fields, LINK_TEXT_MAX);
    CHECK(reader_done(fields) && granted == !reason[0]);
    if (fd < 0) {
        CHECK(!granted || session == 1);
        return;
    }
    cleanup_buf Buf secret = {0};
    CHECK(granted && read_all(fd, KIB, &secret) == 0);
    CHECK(streq(buf_data(&secret), SECRETS[session]) || streq(buf_data(&secret), TOKEN));
}

static void on_ca_made(void *arg, const Error *why) {
    CHECK(++authorities_made == 1);
}

static int on_report(void *arg, const Report *report, Error *error) {
    const Network *network = arg;
    CHECK(report->verdict < NET_OUTCOMES);
    CHECK(report->verdict != NET_ALLOWED || report->rule < network->rule_count);
    return 0;
}

static EgressSession *start_session(ProxyProcess *proxy, Network *network, const char *secret,
                                    SandboxCa *ca) {
    static const EgressSessionHandler handler = {on_ca_made, on_report};
    Error error;
    CHECK(network_add_literal(network, "api.test", "X-Key", secret, true, &error) == 0);
    CHECK(network_add_credential(network, "api.test=vault:db/creds#password", &error) == 0);
    EgressSession *session = egress_session_new(proxy, secret, network, ca, &handler, network);
    CHECK(egress_session_make_ca(session, &error) == 0);
    return session;
}

static void run_engine(struct event_base *base, Audit *audit) {
    ProxyProcess *proxy = proxy_process_new(base, audit);
    cleanup(network_clear) Network live_network = {0}, ended_network = {0};
    SandboxCa ca = {0}, ended_ca = {0};
    EgressSession *live = start_session(proxy, &live_network, SECRETS[1], &ca);
    egress_session_end(start_session(proxy, &ended_network, SECRETS[ENDED_SESSION], &ended_ca));
    proxy_renew_vault_token(proxy, &live_network);
    while (link_input.left > 0 && event_base_loop(base, EVLOOP_ONCE) == 0) {
    }
    link_input.left = 0;
    egress_session_end(live);
    proxy_process_free(proxy);
    CHECK(!ended_ca.key);
    free(ca.key);
    free(ca.certificate);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path;
    close(scratch_folder(&path));
    cleanup_free char *vault = xasprintf(VAULT_SOCKET_SCHEME "%s/absent", path);
    setenv("HUTCH_STATE_DIR", path, true);
    setenv("VAULT_ADDR", vault, true);
    setenv("VAULT_TOKEN", TOKEN, true);
    unsetenv("VAULT_CACERT");
    link_input_start(data, size);
    authorities_made = 0;

    unsigned descriptors = open_descriptors();
    struct event_base *base = event_base_new();
    Audit *audit;
    cleanup_json json_t *settings = json_object();
    Error error;
    CHECK(audit_open(settings, &audit, &error) == 0);
    run_engine(base, audit);
    audit_close(audit);
    event_base_free(base);
    CHECK(authorities_made <= 1 && open_descriptors() == descriptors);
    return 0;
}
