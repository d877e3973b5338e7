/* A sandbox makes up to START_ATTEMPTS guests, one after another, until one reports that it is
 * confined. Nothing can be sent to it before that, so no retry ever repeats any work.
 *
 * Ending takes two steps, in either order: the channel is closed, from the loop, and the backend
 * says that the guest has gone. Watchers hear of it after both. */
#include "sandbox/sandbox.h"

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "confine/seccomp/filter.h"
#include "egress/egress.h"
#include "packages/packages.h"
#include "run/plan/planner.h"
#include "sandbox/channel.h"

#define START_ATTEMPTS 4
#define FIRST_BACKOFF_MS 20.0

struct Sandbox {
    Engine *engine;
    unsigned references;
    char id[ID_SIZE];
    SandboxState state;
    Policy *policy;
    const Backend *backend;
    Blueprint blueprint;
    const int *pipes;
    Egress *egress;     /* until it has gone */
    Packages *packages; /* likewise */
    Strv held_packages;
    unsigned holds; /* what the first attempt waits for */
    unsigned attempts;
    bool long_lived, pooled;
    Template *template; /* until the first attempt */
    Contexts *contexts;

    Guest *guest; /* NULL between attempts and at the end */
    Channel *channel;
    bool guest_killed;
    Error failure;
    struct event *timer;  /* the next attempt, the end of this one's time, or of its life */
    struct event *closer; /* closes the channel, which its own callbacks cannot do */

    Isolation isolation;
    Usage usage;
    LIST_HEAD(, SandboxWatcher) watchers;
    SandboxWatcher *next_to_tell;
};

/* The body may remove any watcher. */
#define FOR_EACH_WATCHER(sandbox, watcher)                                                         \
    for (SandboxWatcher * (watcher) = LIST_FIRST(&(sandbox)->watchers);                            \
         (watcher) && ((sandbox)->next_to_tell = LIST_NEXT(watcher, link), true);                  \
         (watcher) = (sandbox)->next_to_tell)

static void sandbox_free(Sandbox *sandbox) {
    contexts_free(sandbox->contexts);
    template_release(sandbox->template);
    egress_free(sandbox->egress);
    packages_free(sandbox->packages);
    strv_clear(&sandbox->held_packages);
    event_drop(&sandbox->timer);
    event_drop(&sandbox->closer);
    blueprint_clear(&sandbox->blueprint);
    json_decref(sandbox->isolation.details);
    policy_unref(sandbox->policy);
    free(sandbox);
}

static void kill_guest(Sandbox *sandbox) {
    if (sandbox->guest && !sandbox->guest_killed)
        sandbox->backend->kill(sandbox->guest);
    sandbox->guest_killed = true;
    event_del(sandbox->timer);
    event_soon(sandbox->closer);
}

void sandbox_fail(Sandbox *sandbox, const Error *why) {
    if (sandbox->state >= SANDBOX_TEARDOWN)
        return;
    sandbox_usage(sandbox, &sandbox->usage);
    sandbox->state = SANDBOX_TEARDOWN;
    sandbox->failure = why ? *why : (Error){0};
    kill_guest(sandbox);
}

void sandbox_kill(Sandbox *sandbox) {
    sandbox_fail(sandbox, NULL);
}

static void finish(Sandbox *sandbox) {
    sandbox->state = SANDBOX_GONE;
    sandbox->engine->sandbox_count--;
    event_del(sandbox->closer);
    egress_free(TAKE(sandbox->egress));
    packages_free(TAKE(sandbox->packages));
    sandbox_ref(sandbox);
    FOR_EACH_WATCHER(sandbox, watcher) {
        if (watcher->gone)
            watcher->gone(watcher->arg, sandbox->failure.code ? &sandbox->failure : NULL);
    }
    sandbox_unref(sandbox);
}

static void close_channel(Sandbox *sandbox) {
    channel_free(TAKE(sandbox->channel), "the sandbox has ended");
}

static void on_closer(evutil_socket_t fd, short what, void *arg) {
    Sandbox *sandbox = arg;
    close_channel(sandbox);
    if (!sandbox->guest && sandbox->state == SANDBOX_TEARDOWN)
        finish(sandbox);
}

/* A shortage or a race may pass. A refusal or a missing feature will not. */
static bool may_pass(const Error *error) {
    static const int codes[] = {EAGAIN, EBUSY,  EINTR,  EMFILE, ENFILE,
                                ENODEV, ENOMEM, ENOSPC, EPIPE};
    for (size_t i = 0; i < COUNT(codes); i++)
        if (error->code == codes[i])
            return true;
    return false;
}

static void after_failed_start(Sandbox *sandbox, const Error *why) {
    if (may_pass(why) && sandbox->attempts < START_ATTEMPTS)
        timer_set(sandbox->timer, FIRST_BACKOFF_MS * (1U << 2 * (sandbox->attempts - 1)));
    else
        sandbox_fail(sandbox, why);
}

static void on_guest_gone(void *arg, const Error *why) {
    /* A copy, since the backend's own goes with the guest. */
    const Error cause = why ? *why : (Error){EPIPE, "hutch-init ended unexpectedly"};
    Sandbox *sandbox = arg;
    /* After an end that we did not ask for, the last figures tell whether memory ran out. */
    if (sandbox->state < SANDBOX_TEARDOWN || sandbox->failure.code)
        sandbox->backend->usage(sandbox->guest, &sandbox->usage);
    sandbox->backend->free(TAKE(sandbox->guest));
    if (sandbox->state == SANDBOX_PROVISIONING) {
        close_channel(sandbox);
        after_failed_start(sandbox, &cause);
    } else {
        sandbox_fail(sandbox, &cause);
        event_soon(sandbox->closer);
    }
}

static void on_channel_failed(void *arg, const Error *why) {
    Sandbox *sandbox = arg;
    Error error;
    /* Why a start failed is for the backend to say. */
    if (sandbox->state == SANDBOX_PROVISIONING && why->code == EPIPE) {
        kill_guest(sandbox);
        return;
    }
    error_set(&error, why->code, "lost the sandbox: %s", why->message);
    sandbox_fail(sandbox, &error);
}

static bool on_guest_open(void *arg, Stream *stream, unsigned kind, Reader *request) {
    Sandbox *sandbox = arg;
    return sandbox->state == SANDBOX_READY && egress_open(sandbox->egress, stream, kind, request);
}

static bool on_ready(Sandbox *sandbox, Reader *payload) {
    get_confinement(payload, &sandbox->isolation.guest);
    if (!reader_done(payload) || sandbox->state != SANDBOX_PROVISIONING)
        return false;
    Isolation *isolation = &sandbox->isolation;
    isolation->limits = sandbox->guest->limits ?: isolation->limits;
    isolation->details = json_incref(sandbox->guest->isolation);
    Error error;
    if (level_check_applied(sandbox->policy, isolation->limits, &isolation->guest, &error) < 0) {
        sandbox_fail(sandbox, &error);
        return true;
    }
    sandbox->state = SANDBOX_READY;
    event_del(sandbox->timer);
    /* Any other sandbox ends with its one run, whose timeout the level has bounded. */
    if (sandbox->long_lived && level_lifetime_s(sandbox->policy))
        timer_set(sandbox->timer, level_lifetime_s(sandbox->policy) * 1000.0);
    layout_clear(&sandbox->blueprint.layout);
    setup_clear(&sandbox->blueprint.setup);
    FOR_EACH_WATCHER(sandbox, watcher) {
        if (watcher->ready)
            watcher->ready(watcher->arg);
    }
    return true;
}

static bool on_refused_syscall(Sandbox *sandbox, Reader *payload) {
    const char *name = syscall_name(get_u32(payload));
    if (!reader_done(payload) || !name)
        return false;
    /* These are refused only for a mode, and the call itself is not to blame. */
    bool sets_mode = syscall_listed("chmod fchmod fchmodat fchmodat2 creat open openat", name);
    cleanup_free char *hint =
        sets_mode ? xasprintf("The sandbox refused %s a set-uid or set-gid bit, which no file may "
                              "have.",
                              name)
                  : xasprintf("The sandbox does not allow the %s system call.", name);
    sandbox_report_denial(sandbox, "syscall", name, hint);
    return true;
}

static bool on_setup_note(void *arg, unsigned kind, Reader *payload) {
    return kind == NOTE_READY ? on_ready(arg, payload)
                              : kind == NOTE_SYSCALL && on_refused_syscall(arg, payload);
}

static void on_setup_closed(void *arg, const Error *why) {
    Sandbox *sandbox = arg;
    /* With no channel, it is we who closed it. */
    if (sandbox->channel)
        sandbox_fail(sandbox, why->code ? why : &(Error){EPROTO, "hutch-init gave up its post"});
}

static int start_guest(Sandbox *sandbox, Error *error) {
    static const ChannelHandler channel_handler = {on_guest_open, on_channel_failed};
    static const StreamHandler setup_handler = {.note = on_setup_note, .closed = on_setup_closed};
    Engine *engine = sandbox->engine;
    GuestSpec spec = {.base = engine->base,
                      .limiter = engine->limiter,
                      .id = sandbox->id,
                      .policy = sandbox->policy,
                      .layout = &sandbox->blueprint.layout,
                      .pipes = sandbox->pipes,
                      .template = sandbox->template,
                      .pooled = sandbox->pooled,
                      .gone = on_guest_gone,
                      .arg = sandbox};
    /* A fork is tried once: what follows its failure is a cold start. */
    sandbox->attempts += sandbox->template ? START_ATTEMPTS : 1;
    sandbox->guest_killed = false;
    TRY(sandbox->backend->start(&spec, &sandbox->guest, error));
    sandbox->channel =
        channel_new(engine->base, take_fd(&sandbox->guest->channel), &channel_handler, sandbox);
    timer_set(sandbox->timer, sandbox->backend->start_timeout_s * 1000.0);

    if (sandbox->guest->counts_processes)
        sandbox->blueprint.setup.processes = (uint32_t)sandbox->policy->processes + 1;
    sandbox->isolation.processes_by_rlimit = sandbox->blueprint.setup.processes > 0;
    cleanup_buf Buf request = {0};
    put_setup(&request, &sandbox->blueprint.setup);
    if (!stream_open(channel_mux(sandbox->channel), STREAM_SETUP, &request, &setup_handler, sandbox,
                     error))
        sandbox_fail(sandbox, error);
    return 0;
}

static void attempt_start(Sandbox *sandbox) {
    Error error;
    if (start_guest(sandbox, &error) < 0)
        after_failed_start(sandbox, &error);
    template_release(TAKE(sandbox->template));
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Sandbox *sandbox = arg;
    if (!sandbox->guest) {
        attempt_start(sandbox);
        return;
    }
    Error error;
    if (sandbox->state == SANDBOX_READY)
        error_set(&error, ETIMEDOUT, "at level %s a sandbox lives for %u s at most",
                  level_name(sandbox->policy->level), level_lifetime_s(sandbox->policy));
    else
        error_set(&error, ETIMEDOUT, "the sandbox did not start in %u s",
                  sandbox->backend->start_timeout_s);
    sandbox_fail(sandbox, &error);
}

static void on_install_progress(void *arg, const char *line) {
    Sandbox *sandbox = arg;
    FOR_EACH_WATCHER(sandbox, watcher) {
        if (watcher->progress)
            watcher->progress(watcher->arg, line);
    }
}

static void on_installed(void *arg, const Error *why) {
    if (why)
        sandbox_fail(arg, why);
    else
        sandbox_release_start(arg);
}

static int add_packages(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    static const PackagesHandler handler = {on_install_progress, on_installed};
    TRY(packages_order(sandbox->engine, spec, NULL, &handler, sandbox, &sandbox->packages, error));
    packages_show(sandbox->packages, spec->long_lived, &sandbox->blueprint);
    packages_note_held(sandbox->packages, &sandbox->held_packages);
    if (!packages_are_ready(sandbox->packages))
        sandbox_hold_start(sandbox);
    return 0;
}

int sandbox_new(Engine *engine, const SandboxSpec *spec, Sandbox **out, Error *error) {
    Sandbox *sandbox = NEW(Sandbox);
    *sandbox = (Sandbox){.engine = engine, .references = 1, .policy = policy_ref(spec->policy)};
    engine_new_id(engine, sandbox->id);
    if (spec->id)
        memcpy(sandbox->id, spec->id, ID_SIZE);
    sandbox->template = template_hold(spec->template);
    sandbox->long_lived = spec->long_lived;
    sandbox->pooled = spec->pooled;
    bool module = spec->runtime && spec->runtime->language && spec->runtime->language->is_module;
    if (level_check_policy(spec->policy, spec->long_lived, error) < 0 ||
        backend_choose(spec->policy, engine->limiter, module, &sandbox->backend, error) < 0 ||
        blueprint_draw(engine, spec, sandbox->id, &sandbox->blueprint, error) < 0 ||
        egress_new(sandbox, spec, &sandbox->blueprint, &sandbox->egress, error) < 0 ||
        add_packages(sandbox, spec, error) < 0) {
        sandbox_free(sandbox);
        return error_negative(-error->code);
    }
    sandbox->pipes = spec->pipes;
    sandbox->isolation.backend = sandbox->backend->name;
    sandbox->isolation.limits = limiter_info(engine->limiter);
    sandbox->timer = timer_new(engine->base, on_timer, sandbox);
    sandbox->closer = timer_new(engine->base, on_closer, sandbox);
    engine->sandbox_count++;
    sandbox->holds += spec->held;
    if (sandbox->holds == 0)
        attempt_start(sandbox);
    *out = sandbox;
    return 0;
}

void sandbox_hold_start(Sandbox *sandbox) {
    sandbox->holds++;
}

void sandbox_release_start(Sandbox *sandbox) {
    if (--sandbox->holds == 0 && sandbox->state == SANDBOX_PROVISIONING)
        attempt_start(sandbox);
}

int sandbox_set_network(Sandbox *sandbox, const Network *network, Error *error) {
    if (sandbox->state != SANDBOX_READY)
        return fail(error, ESHUTDOWN, "the sandbox is not running");
    Policy changed = *sandbox->policy;
    changed.network = *network;
    TRY(level_check_policy(&changed, sandbox->long_lived, error));
    return egress_replace(sandbox->egress, network, error);
}

const Network *sandbox_network(const Sandbox *sandbox) {
    return sandbox->egress ? egress_network(sandbox->egress) : &sandbox->policy->network;
}

Sandbox *sandbox_ref(Sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(Sandbox *sandbox) {
    if (!sandbox || --sandbox->references > 0)
        return;
    if (sandbox->state == SANDBOX_GONE)
        sandbox_free(sandbox);
    else
        sandbox_kill(sandbox);
}

void sandbox_watch(Sandbox *sandbox, SandboxWatcher *watcher) {
    LIST_INSERT_HEAD(&sandbox->watchers, watcher, link);
}

void sandbox_unwatch(Sandbox *sandbox, SandboxWatcher *watcher) {
    if (sandbox->next_to_tell == watcher)
        sandbox->next_to_tell = LIST_NEXT(watcher, link);
    LIST_REMOVE(watcher, link);
}

void sandbox_report_denial(Sandbox *sandbox, const char *kind, const char *target,
                           const char *hint) {
    FOR_EACH_WATCHER(sandbox, watcher) {
        if (watcher->denied)
            watcher->denied(watcher->arg, kind, target, hint);
    }
}

Strv *sandbox_held_packages(Sandbox *sandbox) {
    return &sandbox->held_packages;
}

const char *sandbox_id(const Sandbox *sandbox) {
    return sandbox->id;
}

Engine *sandbox_engine(const Sandbox *sandbox) {
    return sandbox->engine;
}

SandboxState sandbox_state(const Sandbox *sandbox) {
    return sandbox->state;
}

Policy *sandbox_policy(const Sandbox *sandbox) {
    return sandbox->policy;
}

const Strv *sandbox_env(const Sandbox *sandbox) {
    return &sandbox->blueprint.env;
}

const Isolation *sandbox_isolation(const Sandbox *sandbox) {
    return &sandbox->isolation;
}

void sandbox_usage(Sandbox *sandbox, Usage *out) {
    if (sandbox->guest && sandbox->state < SANDBOX_TEARDOWN)
        sandbox->backend->usage(sandbox->guest, out);
    else
        *out = sandbox->usage;
}

/* Here, so that no way of starting a process can go round it. */
static void adapt_command(const Sandbox *sandbox, const Buf *request, Buf *out) {
    cleanup(command_clear) Command command = {0};
    Reader reader = reader_of(buf_data(request), buf_size(request));
    get_command(&reader, &command);
    sandbox->backend->adapt(sandbox->policy, &command);
    put_command(out, &command);
}

Contexts **sandbox_contexts(Sandbox *sandbox) {
    return &sandbox->contexts;
}

Stream *sandbox_open(Sandbox *sandbox, StreamKind kind, const Buf *request,
                     const StreamHandler *handler, void *arg, Error *error) {
    cleanup_buf Buf adapted = {0};
    if (kind == STREAM_PROCESS && sandbox->backend->adapt) {
        adapt_command(sandbox, request, &adapted);
        request = &adapted;
    }
    if (sandbox->state == SANDBOX_READY)
        return stream_open(channel_mux(sandbox->channel), kind, request, handler, arg, error);
    if (sandbox->state == SANDBOX_PROVISIONING)
        error_set(error, EAGAIN, "the sandbox is still starting");
    else
        error_set(error, ESHUTDOWN, "the sandbox has ended");
    return NULL;
}
