/* A lookup is answered from the rules alone, so a name off the list never reaches a resolver. A
 * connection is joined to a socket whose other end goes to the proxy, which decides on it. Limits
 * are counted here, where they outlive both a proxy and a change of rules. */
#include "egress/egress.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "egress/secrets.h"
#include "egress/trust.h"
#include "wire/loop_pump.h"
#include "wire/messages.h"

#define CA_WAIT_MS 30000
/* Past this, denials are only counted, so that code cannot push the rest out of the log. */
#define AUDITED_DENIALS_MAX 1000
/* A resolver asks for a name twice, as IPv4 and as IPv6. */
#define SAME_LOOKUP_MS 1000
#define OUTGROWN_MAX 64

typedef struct Relay {
    LIST_ENTRY(Relay) link;
    Egress *egress;
    Endpoint to;
    LoopPump pump;
} Relay;

/* A name that no rule allows, while the user is being asked about it. */
typedef struct HeldLookup {
    LIST_ENTRY(HeldLookup) link;
    Stream *stream;
    char host[HOST_SIZE];
} HeldLookup;

struct Egress {
    EgressSpec spec;
    const EgressHandler *handler;
    void *arg;
    EgressSession *session; /* NULL for a sandbox that has never had a rule */
    /* Those of earlier, narrower rules, whose connections go on. */
    EgressSession *outgrown[OUTGROWN_MAX];
    size_t outgrown_count;
    LIST_HEAD(, HeldLookup) held;
    SandboxCa ca;
    struct event *ca_timer;
    AuditWaiter rules_record;
    LIST_HEAD(, Relay) relays;
    uint64_t relay_count, requests, bytes, denials;
    char last_refused[HOST_SIZE];
    double last_refused_ms;
    char unreached[HOST_SIZE]; /* or empty */
    double unreached_ms;
};

const char *egress_unreached_host(const Egress *egress, double since_ms) {
    return egress->unreached[0] && egress->unreached_ms >= since_ms ? egress->unreached : NULL;
}

const Network *egress_network(const Egress *egress) {
    return egress->session ? egress_session_network(egress->session) : egress->spec.network;
}

static int record(Egress *egress, const Report *report, Error *error) {
    if (report->verdict == NET_DENIED) {
        char target[ENDPOINT_TEXT_SIZE];
        egress->handler->denied(egress->arg, endpoint_format(&report->to, 0, target),
                                report->reason);
        if (++egress->denials > AUDITED_DENIALS_MAX)
            return 0;
    }
    return audit_report(egress->spec.audit, egress->spec.sandbox_id, egress_network(egress), report,
                        error);
}

static void record_refusal(Egress *egress, const Endpoint *to, const Error *why) {
    Error ignored;
    NetOutcome verdict = why->kind == ERROR_DENIED ? NET_DENIED : NET_FAILED;
    record(egress, &(Report){verdict, *to, .reason = why->message}, &ignored);
}

static int check_totals(const Egress *egress, Error *error) {
    const Network *network = egress_network(egress);
    if (egress->requests >= network->requests)
        return fail_as(
            error, ERROR_DENIED,
            "Reached the limit of %ju network requests. Raise --requests (network.requests).",
            (uintmax_t)network->requests);
    if (egress->bytes > network->transfer_mb * MIB)
        return fail_as(error, ERROR_DENIED,
                       "Reached the limit of %ju MB of network traffic. Raise --transfer "
                       "(network.transfer_mb).",
                       (uintmax_t)network->transfer_mb);
    return 0;
}

static void relay_free(void *arg) {
    Relay *relay = arg;
    loop_pump_clear(&relay->pump, &(Error){ECONNABORTED, "the connection is no longer allowed"});
    LIST_REMOVE(relay, link);
    relay->egress->relay_count--;
    free(relay);
}

static void drop_relays(Egress *egress) {
    for (Relay *relay = LIST_FIRST(&egress->relays), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        relay_free(relay);
    }
}

static bool on_relay_bytes(void *arg, size_t size) {
    Relay *relay = arg;
    Egress *egress = relay->egress;
    Error why;
    egress->bytes += size;
    if (egress->bytes <= egress_network(egress)->transfer_mb * MIB)
        return true;
    if (check_totals(egress, &why) < 0)
        record_refusal(egress, &relay->to, &why);
    return false;
}

static int start_relay(Egress *egress, Stream *stream, const Endpoint *to, Error *error) {
    const Network *network = egress_network(egress);
    if (network->rule_count == 0) {
        Decision decision;
        network_decide(network, &(Attempt){.to = *to}, &decision);
        return fail_as(error, ERROR_DENIED, "%s", decision.reason);
    }
    TRY(check_totals(egress, error));
    if (egress->relay_count >= network->connections)
        return fail_as(error, ERROR_DENIED,
                       "Reached the limit of %ju network connections at once. Raise --connections "
                       "(network.connections) or close them sooner.",
                       (uintmax_t)network->connections);
    int fd = egress_session_connect(egress->session, to, error);
    egress->requests += fd < 0;
    TRY(fd);
    Relay *relay = NEW(Relay);
    *relay = (Relay){.egress = egress,
                     .to = *to,
                     .pump = {egress->spec.base, on_relay_bytes, relay_free, relay}};
    LIST_INSERT_HEAD(&egress->relays, relay, link);
    egress->relay_count++;
    loop_pump_start(&relay->pump, stream, fd);
    return 0;
}

static bool on_connect(Egress *egress, Stream *stream, Reader *request) {
    Endpoint claimed, to;
    get_endpoint(request, &claimed);
    to.port = claimed.port;
    if (!reader_done(request) || !to.port ||
        host_canonical(claimed.host, strlen(claimed.host), to.host, NULL) < 0)
        return false;
    if (streq(to.host, egress->unreached))
        egress->unreached[0] = '\0';
    Error why;
    if (start_relay(egress, stream, &to, &why) < 0) {
        stream_close(stream, &why);
        record_refusal(egress, &to, &why);
    }
    return true;
}

/* Returns how many ports to listen on. An allowed name always gets 80 and 443, so that a client
 * that tries the wrong one is told why. */
static size_t ports_for(const Network *network, const char *name, Endpoint *to, uint16_t *ports,
                        Error *why) {
    if (host_canonical(name, strlen(name), to->host, why) < 0) {
        memcpy(to->host, name, strlen(name) + 1);
        error_set_kind(why, ERROR_DENIED, "A name that no host can have was looked up.");
        return 0;
    }
    if (network->rule_count > 0 && streq(to->host, EXPLICIT_PROXY_HOST)) {
        ports[0] = EXPLICIT_PROXY_PORT;
        return 1;
    }
    Decision refusal;
    size_t count = network_ports_of(network, to->host, ports, NET_RULES_MAX, &refusal);
    if (count == 0) {
        error_set_kind(why, ERROR_DENIED, "%s%s",
                       network->rule_count ? "" : "The sandbox has no network. ", refusal.reason);
        return 0;
    }
    ports[count++] = PORT_HTTP;
    ports[count++] = PORT_HTTPS;
    return count;
}

static void answer_lookup(Egress *egress, Stream *stream, const char *name) {
    uint16_t ports[NET_RULES_MAX + 2];
    Endpoint to = {0};
    Error why;
    size_t count = ports_for(egress_network(egress), name, &to, ports, &why);
    cleanup_buf Buf note = {0};
    for (size_t i = 0; i < count; i++)
        put_u16(&note, ports[i]);
    if (count > 0)
        stream_note(stream, NOTE_PORTS, &note);
    stream_close(stream, count > 0 ? NULL : &why);
    if (count > 0) {
        memcpy(egress->unreached, to.host, HOST_SIZE);
        egress->unreached_ms = clock_ms();
        return;
    }

    if (streq(to.host, egress->last_refused) &&
        clock_ms() - egress->last_refused_ms < SAME_LOOKUP_MS) {
        egress->handler->denied(egress->arg, to.host, why.message);
        return;
    }
    memcpy(egress->last_refused, to.host, HOST_SIZE);
    egress->last_refused_ms = clock_ms();
    record_refusal(egress, &to, &why);
}

static void on_held_closed(void *arg, const Error *why) {
    HeldLookup *held = arg;
    LIST_REMOVE(held, link);
    free(held);
}

static bool on_lookup(Egress *egress, Stream *stream, Reader *request) {
    static const StreamHandler handler = {.closed = on_held_closed};
    cleanup_free char *name = get_string(request, HOST_SIZE - 1);
    cleanup_free HeldLookup *held = NEW(HeldLookup);
    uint16_t port;
    if (!reader_done(request))
        return false;
    if (host_canonical(name, strlen(name), held->host, NULL) < 0 ||
        streq(held->host, EXPLICIT_PROXY_HOST) ||
        network_ports_of(egress_network(egress), held->host, &port, 1, &(Decision){0}) > 0 ||
        !egress->handler->asks(egress->arg, held->host)) {
        answer_lookup(egress, stream, name);
        return true;
    }
    held->stream = stream;
    LIST_INSERT_HEAD(&egress->held, held, link);
    stream_attach(stream, &handler, TAKE(held));
    return true;
}

void egress_resume(Egress *egress, const char *host) {
    for (HeldLookup *held = LIST_FIRST(&egress->held), *next; held; held = next) {
        next = LIST_NEXT(held, link);
        if (!streq(held->host, host))
            continue;
        answer_lookup(egress, held->stream, host);
        on_held_closed(held, NULL);
    }
}

bool egress_open(Egress *egress, Stream *stream, unsigned kind, Reader *request) {
    return kind == STREAM_LOOKUP ? on_lookup(egress, stream, request)
                                 : kind == STREAM_CONNECT && on_connect(egress, stream, request);
}

static int on_report(void *arg, const Report *report, Error *error) {
    Egress *egress = arg;
    if (check_totals(egress, error) < 0) {
        record_refusal(egress, &report->to, error);
        /* An allowed request can still be told why. Others were answered without asking. */
        if (report->verdict != NET_ALLOWED)
            drop_relays(egress);
        return -error->code;
    }
    egress->requests++;
    if (record(egress, report, error) < 0)
        return fail(error, EIO, NOT_AUDITED);
    return 0;
}

static int add_trust(Egress *egress, Error *error) {
    cleanup_buf Buf pem = {0};
    pem_keep_certificates(&pem, egress->ca.certificate ?: "");
    buf_add_text(&pem, egress_network(egress)->ca_pem ?: "");
    return buf_size(&pem) > 0 ? trust_add_to_layout(buf_data(&pem), egress->spec.layout, error) : 0;
}

static void on_ca_made(void *arg, const Error *why) {
    Egress *egress = arg;
    event_drop(&egress->ca_timer);
    Error error;
    if (why || add_trust(egress, &error) < 0)
        egress->handler->failed(egress->arg, why ?: &error);
    else
        egress->handler->ready(egress->arg);
}

static void on_ca_late(evutil_socket_t fd, short what, void *arg) {
    Egress *egress = arg;
    egress->handler->failed(egress->arg, &(Error){ETIMEDOUT, "hutch-proxy did not answer"});
}

static void start_session(Egress *egress, const Network *network) {
    static const EgressSessionHandler handler = {on_ca_made, on_report};
    EgressSession *earlier = egress->session;
    egress->session = egress_session_new(egress->spec.proxy, egress->spec.sandbox_id, network,
                                         &egress->ca, &handler, egress);
    egress_session_end(earlier);
    proxy_renew_vault_token(egress->spec.proxy, network);
}

int egress_new(const EgressSpec *spec, const EgressHandler *handler, void *arg, Egress **out,
               Error *error) {
    const Network *network = spec->network;
    Egress *egress = *out = NEW(Egress);
    *egress = (Egress){*spec, handler, arg};
    TRY(secrets_check_hidden(network, spec->layout, error));
    secrets_add_placeholders(network, spec->env);
    if (network->rule_count > 0 || spec->may_change)
        start_session(egress, network);
    bool needs_ca = egress->session && (network_inspects(network) || spec->may_change);
    /* Now, since a pool reads the environment as soon as the sandbox exists. */
    if (needs_ca || network->ca_pem)
        trust_add_to_env(spec->env);
    if (!needs_ca)
        return add_trust(egress, error);
    TRY(egress_session_make_ca(egress->session, error));
    egress->ca_timer = timer_new(egress->spec.base, on_ca_late, egress);
    timer_set(egress->ca_timer, CA_WAIT_MS);
    return 0;
}

bool egress_is_ready(const Egress *egress) {
    return !egress->ca_timer;
}

/* No request can have used the rules: its own record, which comes later, is still unanswered. */
static void on_rules_recorded(void *arg, const Error *why) {
    Egress *egress = arg;
    if (why)
        egress->handler->failed(egress->arg, why);
}

static void cut_connections(Egress *egress) {
    drop_relays(egress);
    while (egress->outgrown_count > 0)
        egress_session_end(egress->outgrown[--egress->outgrown_count]);
}

int egress_replace(Egress *egress, const Network *network, bool only_adds, Error *error) {
    if (network_inspects(network) && !egress->ca.certificate)
        return fail(error, EINVAL,
                    "this sandbox was started without the proxy's CA, so it cannot be given "
                    "credentials or rules on methods and paths");
    if (egress->rules_record.entry)
        return fail_as(error, ERROR_OVERLOADED,
                       "the last change of rules is still waiting for the audit log");
    cleanup_json json_t *change = json_pack("{so so}", "allow", network_rules_json(network),
                                            "credentials", network_credentials_json(network));
    TRY(audit_append(egress->spec.audit, "network_rules", egress->spec.sandbox_id, change, error));
    egress->rules_record = (AuditWaiter){on_rules_recorded, egress};
    audit_wait(egress->spec.audit, &egress->rules_record);
    if (only_adds && egress->outgrown_count < OUTGROWN_MAX)
        egress->outgrown[egress->outgrown_count++] = TAKE(egress->session);
    else
        cut_connections(egress);
    start_session(egress, network);
    return 0;
}

void egress_free(Egress *egress) {
    if (!egress)
        return;
    cut_connections(egress);
    audit_unwait(&egress->rules_record);
    uint64_t unrecorded = egress->denials - MIN(egress->denials, AUDITED_DENIALS_MAX);
    if (egress->bytes > 0 || unrecorded > 0) {
        Error ignored;
        cleanup_json json_t *totals =
            json_pack("{sI sI sI}", "requests", (json_int_t)egress->requests, "bytes",
                      (json_int_t)egress->bytes, "unrecorded_denials", (json_int_t)unrecorded);
        audit_append(egress->spec.audit, "network_totals", egress->spec.sandbox_id, totals,
                     &ignored);
    }
    egress_session_end(egress->session);
    event_drop(&egress->ca_timer);
    free(egress->ca.key);
    free(egress->ca.certificate);
    free(egress);
}
