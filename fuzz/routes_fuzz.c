/* The server's routes: /v1, the console, E2B and MCP. The input is what a client sends on one
 * connection, after a byte that chooses the size of a write. It passes through the real listener,
 * router, tokens and request readers. The linker replaces only what lies below them: no sandbox or
 * run can start, and one made-up E2B sandbox exists, with the id "box", so that its routes read
 * their requests too.
 *
 * Without a token nothing gets as far as the engine, no answer is a 500, and a connection that has
 * closed leaves nothing counted, and nothing charged but what the sandbox keeps. Only the
 * operator's token gets the run of the command line's that is in the audit log. */
#include <signal.h>

#include "base/path.h"
#include "fuzz.h"
#include "run/run.h"
#include "server/apis.h"
#include "server/e2b/sandbox.h"
#include "server/http/listener.h"

#define TOKEN "fuzz-token"
#define OPERATOR_TOKEN TOKEN "-operator"
#define FOREIGN_RUN "\"owner\":\"cli\""
#define BOX_ID "box"
/* JSON escapes a line break, so no body that repeats a request can hold this. */
#define FAILURE "HTTP/1.1 500 Internal Server Error\r\n"

static Config config;
static Service *service;
static Address address;
static Box box;
static Policy *box_policy;
static bool reached_engine;

/* Its address stands for the made-up sandbox. Only the functions below are ever given it. */
static char sandbox;

static int refuse(Error *error) {
    reached_engine = true;
    return fail_as(error, ERROR_UNAVAILABLE, "nothing starts here");
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int __wrap_session_new(Engine *engine, const SessionSpec *spec, Session **out, Error *error) {
    return refuse(error);
}

int __wrap_admission_enter(Admission *admission, Ticket *ticket, Error *error) {
    return refuse(error);
}

Stream *__wrap_sandbox_open(Sandbox *given, StreamKind kind, const Buf *request,
                            const StreamHandler *handler, void *arg, Error *error) {
    refuse(error);
    return NULL;
}

int __wrap_context_create(Contexts *given, const void *language, const char *cwd, void *out,
                          Error *error) {
    return refuse(error);
}

int __wrap_sandbox_set_network(Sandbox *given, const Network *network, Error *error) {
    return refuse(error);
}

int __wrap_sandbox_set_rules(Sandbox *given, const Network *network, Error *error) {
    return refuse(error);
}

int __wrap_transition_check(const Box *given, Error *error) {
    return refuse(error);
}

int __wrap_ports_open(Ports *ports, uint16_t number, const Publication *where, Port **out,
                      Error *error) {
    return refuse(error);
}

int __wrap_sandbox_pause(Sandbox *given, void (*frozen)(void *arg), void *arg, Error *error) {
    return refuse(error);
}

void __wrap_sandbox_resume(Sandbox *given) {
    reached_engine = true;
}

void __wrap_await_box_end(Call *call, Box *given) {
    Error error;
    refuse(&error);
    call_fail(call, &error);
}

void __wrap_box_end(Box *given, const char *reason) {
    reached_engine = true;
}

void __wrap_sandbox_watch(Sandbox *given, SandboxWatcher *watcher) {
}

void __wrap_sandbox_unwatch(Sandbox *given, SandboxWatcher *watcher) {
}

const char *__wrap_sandbox_id(const Sandbox *given) {
    return BOX_ID;
}

SandboxState __wrap_sandbox_state(const Sandbox *given) {
    return SANDBOX_READY;
}

int __wrap_sandbox_check_running(const Sandbox *given, Error *error) {
    return 0;
}

Policy *__wrap_sandbox_policy(const Sandbox *given) {
    return box_policy;
}

const char *__wrap_sandbox_cwd(const Sandbox *given, const Policy *policy) {
    return policy->cwd;
}

const Network *__wrap_sandbox_network(const Sandbox *given) {
    return &box_policy->network;
}

const Isolation *__wrap_sandbox_isolation(const Sandbox *given) {
    static const Isolation none;
    return &none;
}

void __wrap_sandbox_usage(Sandbox *given, Usage *out) {
    *out = (Usage){0};
}

const UsageSample *__wrap_usage_history_read(UsageHistory *history, size_t *count) {
    static const UsageSample sample;
    *count = 1;
    return &sample;
}

const LimiterInfo *__wrap_limiter_info(const Limiter *limiter) {
    static const LimiterInfo none;
    return &none;
}

void __wrap_health_refresh(Health *health) {
}

void __wrap_health_doubt(Health *health) {
}

void __wrap_service_audit_refusal(const Service *given, const Tenant *tenant, const char *request,
                                  const Error *why) {
    CHECK(tenant && why->message[0]);
}

void __wrap_log_event(const char *event, json_t *fields) {
    CHECK(fields);
    json_decref(fields);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void on_expired(evutil_socket_t fd, short what, void *arg) {
}

static void add_box(void) {
    static Session session;
    session.contexts = contexts_new(service->engine, (Sandbox *)&sandbox);
    box_policy = config.ceiling->policy;
    box = (Box){
        .service = service,
        .tenant = config.tenants.items,
        .session = &session,
        .sandbox = (Sandbox *)&sandbox,
        .metadata = json_object(),
        .shown_policy = json_object(),
        .charge = {&config.tenants.items->budget, .lasts = true},
        .holds = 1,
        .timer = evtimer_new(service->base, on_expired, NULL),
    };
    TAILQ_INIT(&box.processes);
    TAILQ_INSERT_TAIL(&service->boxes, &box, link);
    box.notes = json_pack("{ss ss}", "access_token", TOKEN, "traffic_token", TOKEN);
    e2b_sandbox_attach(&box);
}

static void load_config(const char *folder) {
    static const char text[] =
        "{\"tokens\": [{\"name\": \"fuzz\", \"token\": \"" TOKEN "\"}, {\"name\": \"ops\", "
        "\"token\": \"" OPERATOR_TOKEN "\", \"operator\": true}], \"body_mb\": 1, "
        "\"origins\": [\"https://app.test\"], \"max\": {\"memory_mb\": 1024, "
        "\"packages\": [\"demo\"], \"network\": {\"allow\": [\"*.test\"]}}}";
    cleanup_free char *path = path_join(folder, "config.json");
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    const Flag flags[] = {CONFIG_FLAG, {0}};
    cleanup(command_line_clear) CommandLine line = {.usage = "", .flags = flags};
    Error error;
    char *argv[] = {(char[]){"serve"}, (char[]){"--config"}, path, NULL};
    CHECK(config_load(&config, &line, 3, argv, &error) == 0);
}

static void add_run(Audit *audit, const char *who) {
    Error error;
    cleanup_json json_t *start =
        json_pack("{ss ss ss}", "who", who, "language", "python", "code", "print(\"\\\")");
    cleanup_json json_t *end = json_pack("{ss s[{ss ss}]}", "status", "error", "denials", "kind",
                                         "network", "target", "a.test");
    CHECK(audit_append(audit, "start", who, start, &error) == 0);
    CHECK(audit_append(audit, "end", who, end, &error) == 0);
}

/* The engine has only what requests are read with. A whole one would make cgroups. */
static void start_server(void) {
    static Engine engine;
    static Listener *listener;
    const char *folder;
    Error error;
    signal(SIGPIPE, SIG_IGN);
    close(scratch_folder(&folder));
    load_config(folder);
    setenv("HUTCH_STATE_DIR", folder, 1);
    cleanup_json json_t *usual = json_object();
    CHECK(audit_open(usual, &engine.audit, &error) == 0);
    add_run(engine.audit, "fuzz");
    add_run(engine.audit, "cli");
    service = NEW(Service);
    *service = (Service){.base = event_base_new(), .config = &config, .engine = &engine};
    engine.base = service->base;
    TAILQ_INIT(&service->boxes);
    TAILQ_INIT(&service->mcp_tasks);
    CHECK(workers_new(service->base, &engine.workers, &error) == 0);
    CHECK(languages_load(&engine.languages, &error) == 0);
    admission_init(&service->admission, service->base, &config.limits, config.queue_timeout_s,
                   config.tenants.count);
    add_box();
    cleanup_free char *listen = xasprintf("unix:%s/socket", folder);
    CHECK(address_resolve(listen, 0, &address, &error) == 0);
    CHECK(listener_open(service, &SERVER_APIS, &address, &listener, &error) == 0);
    listener_start(listener);
}

/* Runs the server until it has nothing more to do or to say. */
static void settle(int fd, Buf *answers) {
    for (int quiet = 0; quiet < 2; quiet++) {
        event_base_loop(service->base, EVLOOP_NONBLOCK);
        ssize_t got = recv(fd, buf_reserve(answers, 64 * KIB), 64 * KIB, MSG_DONTWAIT);
        buf_commit(answers, MAX(got, 0));
        if (got > 0 || !workers_are_idle(service->engine->workers))
            quiet = -1;
    }
}

static void converse(Reader input, size_t write_size, Buf *answers) {
    Error error;
    int fd = address_connect(&address, &error);
    CHECK(fd >= 0);
    do {
        size_t size = MIN(write_size, input.left);
        if (send(fd, get_raw(&input, size), size, MSG_NOSIGNAL) < 0)
            break;
        settle(fd, answers);
    } while (input.left > 0);
    close(fd);
    while (service->connection_count > 0 || service->call_count > 0)
        event_base_loop(service->base, EVLOOP_ONCE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!service)
        start_server();
    Reader input = reader_of(data, size);
    size_t write_size = 16 + 32 * (size_t)get_u8(&input);
    cleanup_buf Buf answers = {0};
    reached_engine = false;
    converse(input, write_size, &answers);

    CHECK(!reached_engine || memmem(data, size, TOKEN, strlen(TOKEN)));
    CHECK(!memmem(buf_data(&answers), buf_size(&answers), FAILURE, strlen(FAILURE)));
    CHECK(!memmem(buf_data(&answers), buf_size(&answers), FOREIGN_RUN, strlen(FOREIGN_RUN)) ||
          memmem(data, size, OPERATOR_TOKEN, strlen(OPERATOR_TOKEN)));
    CHECK(LIST_EMPTY(&service->runs) && TAILQ_EMPTY(&service->mcp_tasks) && box.holds == 1);
    const Share *used = &service->admission.account.used;
    CHECK(tenants_held(&config.tenants) == box.tenant->budget.lasting);
    CHECK(used->sandboxes == 0 && used->connections == 0 && TAILQ_EMPTY(&box.processes));
    return 0;
}
