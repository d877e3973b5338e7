/* Each round asks the engine for the token, since its file may have been replaced, looks it up, and
 * renews it once a third of its time has gone. A failure is not reported from here: the request
 * that needs the token meets the same one, and says so. */
#include "base/alloc.h"
#include "base/clock.h"
#include "proxy/vault/vault.h"

/* Also the wait before the first round, so that a brief run makes no call. */
#define PAUSE_MIN_MS 1000
#define PAUSE_MAX_MS 60000
#define ROUNDS_PER_LIFE 3

struct VaultRenewal {
    ProxySession *session;
    size_t credential;
    char *token;
    double pause_ms;
    /* It waits for one of these at a time. */
    struct event *timer;
    Question *question;
    VaultCall *call;
};

static void pause_for(VaultRenewal *renewal, double ms) {
    renewal->pause_ms = MIN(MAX(ms, PAUSE_MIN_MS), PAUSE_MAX_MS);
    struct timeval pause = timeval_of_ms(renewal->pause_ms);
    if (!renewal->timer || event_add(renewal->timer, &pause) < 0)
        abort();
}

/* An outage may pass before the token expires. A refusal lasts until the token is replaced. */
static void pause_after_failure(VaultRenewal *renewal, const Error *why) {
    bool refused = why->code == EACCES || why->code == EKEYREVOKED;
    pause_for(renewal, refused ? PAUSE_MAX_MS : renewal->pause_ms / 2);
}

static double ms_at(const json_t *object, const char *key) {
    return 1000 * json_number_value(json_object_get(object, key));
}

static void on_renewed(void *arg, json_t *reply, const Error *why) {
    VaultRenewal *renewal = arg;
    renewal->call = NULL;
    if (why)
        pause_after_failure(renewal, why);
    else
        pause_for(renewal,
                  ms_at(json_object_get(reply, "auth"), "lease_duration") / ROUNDS_PER_LIFE);
}

static void on_looked_up(void *arg, json_t *reply, const Error *why) {
    VaultRenewal *renewal = arg;
    const json_t *data = json_object_get(reply, "data");
    double left_ms = ms_at(data, "ttl"), life_ms = ms_at(data, "creation_ttl");
    cleanup_json json_t *no_increment = json_object();
    renewal->call = NULL;
    /* Each round would spend one of a token's limited uses. */
    if (json_number_value(json_object_get(data, "num_uses")) > 0)
        return;
    if (why)
        pause_after_failure(renewal, why);
    else if (!json_is_true(json_object_get(data, "renewable")))
        pause_for(renewal, PAUSE_MAX_MS);
    else if (left_ms > life_ms - life_ms / ROUNDS_PER_LIFE)
        pause_for(renewal, left_ms / ROUNDS_PER_LIFE);
    else
        renewal->call = vault_call(renewal->session, renewal->token, "auth/token/renew-self",
                                   no_increment, on_renewed, renewal);
}

static void on_token(void *arg, const Error *why, const char *token) {
    VaultRenewal *renewal = arg;
    renewal->question = NULL;
    free(renewal->token);
    renewal->token = xstrdup(token);
    /* With no token, Vault Proxy supplies its own, and renews it. */
    if (!token)
        pause_for(renewal, PAUSE_MAX_MS);
    else
        renewal->call = vault_call(renewal->session, token, "auth/token/lookup-self", NULL,
                                   on_looked_up, renewal);
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    VaultRenewal *renewal = arg;
    renewal->question =
        session_ask_secret(renewal->session, renewal->credential, on_token, renewal);
}

VaultRenewal *vault_renewal_start(ProxySession *session, size_t credential) {
    VaultRenewal *renewal = NEW(VaultRenewal);
    *renewal = (VaultRenewal){
        .session = session,
        .credential = credential,
        .timer = evtimer_new(session->proxy->base, on_timer, renewal),
    };
    pause_for(renewal, PAUSE_MIN_MS);
    return renewal;
}

void vault_renewal_stop(VaultRenewal *renewal) {
    if (!renewal)
        return;
    event_free(renewal->timer);
    question_cancel(renewal->question);
    vault_call_cancel(renewal->call);
    free(renewal->token);
    free(renewal);
}
