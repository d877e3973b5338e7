#include "cli/run/ask.h"

#include <fcntl.h>
#include <stdio.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/text.h"

#define QUESTIONS_MAX 100
/* A resolver gives up after ten seconds otherwise. These are the most that glibc takes. */
#define PATIENT_RESOLVER "RES_OPTIONS=timeout:30 attempts:5"
/* The code may have left the terminal writing invisibly, or in another alphabet. */
#define PLAIN_TEXT "\033[0m\033(B\017\r\n"

struct Asker {
    Engine *engine;
    const Policy *policy;
    Sandbox *sandbox; /* a reference, from the first question on */
    Strv hosts;       /* all that it has been asked about */
    size_t answered;
    int terminal;
    struct event *answer;
    void (*busy)(void *arg, bool asking);
    void *arg;
};

/* What was typed before the question was not meant for it. */
static void put_question(Asker *asker) {
    tcflush(asker->terminal, TCIFLUSH);
    dprintf(asker->terminal, PLAIN_TEXT "hutch: let the code reach %s? [y]es, [N]o, or a port: ",
            asker->hosts.items[asker->answered]);
    event_add(asker->answer, NULL);
}

static int allow(Asker *asker, const char *rule, Error *error) {
    cleanup(network_clear) Network wider = {0};
    network_copy(&wider, sandbox_network(asker->sandbox));
    TRY(network_add_rule(&wider, rule, error));
    return sandbox_set_rules(asker->sandbox, &wider, error);
}

static void on_answer(evutil_socket_t fd, short what, void *arg) {
    Asker *asker = arg;
    const char *host = asker->hosts.items[asker->answered++];
    char line[64] = "";
    uint64_t port;
    Error error;
    if (read(fd, line, sizeof line - 1) > 0)
        line[strcspn(line, "\r\n")] = '\0';
    cleanup_free char *rule =
        strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0 ? xstrdup(host)
        : text_to_u64(line, UINT16_MAX, &port)                     ? xasprintf("%s:%s", host, line)
                                                                   : NULL;
    if (rule && allow(asker, rule, &error) < 0)
        dprintf(asker->terminal, "hutch: %s\n", error.message);
    sandbox_resume_lookups(asker->sandbox, host);
    if (asker->answered < asker->hosts.count)
        put_question(asker);
    else
        asker->busy(asker->arg, false);
}

/* Installers have sandboxes too, whose rules are not the user's to widen. */
static bool on_unknown_host(void *arg, Sandbox *sandbox, const char *host) {
    Asker *asker = arg;
    if (sandbox_policy(sandbox) != asker->policy)
        return false;
    for (size_t i = 0; i < asker->hosts.count; i++)
        if (streq(asker->hosts.items[i], host))
            return i >= asker->answered;
    if (asker->hosts.count == QUESTIONS_MAX)
        return false;
    asker->sandbox = asker->sandbox ?: sandbox_ref(sandbox);
    strv_add(&asker->hosts, host);
    if (asker->hosts.count == asker->answered + 1) {
        asker->busy(asker->arg, true);
        put_question(asker);
    }
    return true;
}

int asker_new(Engine *engine, Policy *policy, void (*busy)(void *arg, bool asking), void *arg,
              Asker **out, Error *error) {
    int terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0)
        return fail_errno(error, "--ask needs a terminal");
    Asker *asker = *out = NEW(Asker);
    *asker = (Asker){engine,
                     policy,
                     .terminal = terminal,
                     .answer = xevent_new(engine->base, terminal, EV_READ, on_answer, asker),
                     .busy = busy,
                     .arg = arg};
    if (!env_get(&policy->env, "RES_OPTIONS"))
        env_put(&policy->env, PATIENT_RESOLVER);
    engine->supervisor.asks = on_unknown_host;
    engine->supervisor.asks_arg = asker;
    return 0;
}

void asker_free(Asker *asker) {
    if (!asker)
        return;
    if (asker->answered < asker->hosts.count)
        dprintf(asker->terminal, "\n");
    asker->engine->supervisor.asks = NULL;
    sandbox_unref(asker->sandbox);
    event_free(asker->answer);
    close(asker->terminal);
    strv_clear(&asker->hosts);
    free(asker);
}
