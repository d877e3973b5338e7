/* A sandbox makes up to START_ATTEMPTS guests, one after another, until one reports that it is
 * confined. Nothing can be sent to it before that, so no retry ever repeats any work.
 *
 * Ending takes two steps, in either order: the channel is closed, from the loop, and the backend
 * says that the guest has gone. Watchers hear of it after both. */
#include "sandbox/sandbox.h"

#include <stdio.h>

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "confine/seccomp/filter.h"
#include "confine/seccomp/refused.h"
#include "egress/egress.h"
#include "sandbox/channel.h"

#define START_ATTEMPTS 4
#define FIRST_BACKOFF_MS 20.0
#define FILL_TIMEOUT_MS (60 * 60 * 1000.0)

/* A walk over the watchers. A callback may begin another, so they form a stack. */
typedef struct Notification {
    Sandbox *sandbox;
    SandboxWatcher *next;
    struct Notification *outer;
} Notification;

struct Sandbox {
    Supervisor *supervisor;
    unsigned references;
    char id[ID_SIZE];
    SandboxState state;
    Plan plan;
    SandboxOrigin origin; /* its template is held until the first attempt */
    Egress *egress;       /* until it has gone */
    bool start_wanted;
    unsigned attempts;

    Guest *guest; /* NULL between attempts and at the end */
    Channel *channel;
    bool guest_killed;
    bool filling, stands_by;
    SandboxHold hold;
    Stream *freeze; /* while it is paused */
    void (*frozen)(void *arg);
    void *frozen_arg;
    Error failure;
    struct event *timer;  /* the next attempt, the end of this one's time, or of its life */
    struct event *closer; /* closes the channel, which its own callbacks cannot do */

    Isolation isolation;
    Usage usage;
    LIST_HEAD(, SandboxWatcher) watchers;
    Notification *notification; /* the innermost in progress */
};

static SandboxWatcher *next_watcher(Notification *notification) {
    SandboxWatcher *watcher = notification->next;
    if (watcher)
        notification->next = LIST_NEXT(watcher, link);
    return watcher;
}

/* Holds the sandbox until end_notification(). */
static void begin_notification(Sandbox *sandbox, Notification *notification) {
    *notification =
        (Notification){sandbox_ref(sandbox), LIST_FIRST(&sandbox->watchers), sandbox->notification};
    sandbox->notification = notification;
}

static void end_notification(Notification *notification) {
    notification->sandbox->notification = notification->outer;
    sandbox_unref(notification->sandbox);
}

static void sandbox_free(Sandbox *sandbox) {
    template_release(sandbox->origin.template);
    egress_free(sandbox->egress);
    event_drop(&sandbox->timer);
    event_drop(&sandbox->closer);
    plan_clear(&sandbox->plan);
    json_decref(sandbox->isolation.details);
    free(sandbox);
}

static void kill_guest(Sandbox *sandbox) {
    if (sandbox->guest && !sandbox->guest_killed)
        sandbox->plan.backend->kill(sandbox->guest);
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
    sandbox->supervisor->sandbox_count--;
    event_del(sandbox->closer);
    egress_free(TAKE(sandbox->egress));
    Notification notification;
    begin_notification(sandbox, &notification);
    for (SandboxWatcher *watcher; (watcher = next_watcher(&notification));)
        if (watcher->gone)
            watcher->gone(watcher->arg, sandbox->failure.code ? &sandbox->failure : NULL);
    end_notification(&notification);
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
    return error->kind == ERROR_TRANSIENT;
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
        sandbox->plan.backend->usage(sandbox->guest, &sandbox->usage);
    sandbox->plan.backend->free(TAKE(sandbox->guest));
    if (sandbox->state == SANDBOX_PROVISIONING && !sandbox->filling) {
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
    if (sandbox->state == SANDBOX_PROVISIONING && !sandbox->stands_by && why->code == EPIPE) {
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

void sandbox_filled(Sandbox *sandbox) {
    if (sandbox->state != SANDBOX_PROVISIONING)
        return;
    sandbox->state = SANDBOX_READY;
    event_del(sandbox->timer);
    /* Any other sandbox ends with its one run, whose timeout the level has bounded. */
    if (sandbox->plan.long_lived && level_lifetime_s(sandbox->plan.policy))
        timer_set(sandbox->timer, level_lifetime_s(sandbox->plan.policy) * 1000.0);
    layout_clear(&sandbox->plan.layout);
    setup_clear(&sandbox->plan.setup);
    Notification notification;
    begin_notification(sandbox, &notification);
    for (SandboxWatcher *watcher; (watcher = next_watcher(&notification));)
        if (watcher->ready)
            watcher->ready(watcher->arg);
    end_notification(&notification);
}

static bool on_ready(Sandbox *sandbox, Reader *payload) {
    get_confinement(payload, &sandbox->isolation.guest);
    if (!reader_done(payload) || sandbox->state != SANDBOX_PROVISIONING || sandbox->filling)
        return false;
    Isolation *isolation = &sandbox->isolation;
    isolation->limits = sandbox->guest->limits ?: limiter_info(sandbox->supervisor->limiter);
    isolation->on_disk = sandbox->plan.layout.disk_bytes > 0;
    isolation->disk_is_sampled = sandbox->guest->disk_is_sampled;
    isolation->details = json_incref(sandbox->guest->isolation);
    Error error;
    if (level_check_applied(sandbox->plan.policy, isolation->limits, &isolation->guest, &error) <
        0) {
        sandbox_fail(sandbox, &error);
        return true;
    }
    sandbox->filling = true;
    timer_set(sandbox->timer, FILL_TIMEOUT_MS);
    if (sandbox->origin.fill)
        sandbox->origin.fill(sandbox->origin.fill_arg);
    else
        sandbox_filled(sandbox);
    return true;
}

static bool on_refused_syscall(Sandbox *sandbox, Reader *payload) {
    RefusedCall call = {get_u32(payload)};
    call.details[0] = get_u32(payload);
    call.details[1] = get_u32(payload);
    const char *name = syscall_name(call.number);
    if (!reader_done(payload) || !name)
        return false;
    cleanup_free char *hint = refused_call_hint(&call, sandbox_policy(sandbox)->debug);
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
    const Supervisor *supervisor = sandbox->supervisor;
    GuestSpec spec = {.base = supervisor->base,
                      .limiter = supervisor->limiter,
                      .disks = supervisor->disks,
                      .disk_folder = sandbox->origin.disk_folder,
                      .id = sandbox->id,
                      .policy = sandbox->plan.policy,
                      .layout = &sandbox->plan.layout,
                      .pipes = sandbox->origin.pipes,
                      .template = sandbox->origin.template,
                      .pooled = sandbox->plan.pooled,
                      .gone = on_guest_gone,
                      .arg = sandbox};
    /* A fork is tried once: what follows its failure is a cold start. */
    sandbox->attempts += sandbox->origin.template ? START_ATTEMPTS : 1;
    sandbox->guest_killed = false;
    TRY(sandbox->plan.backend->start(&spec, &sandbox->guest, error));
    sandbox->channel =
        channel_new(supervisor->base, take_fd(&sandbox->guest->channel), &channel_handler, sandbox);
    timer_set(sandbox->timer, sandbox->plan.backend->start_timeout_s * 1000.0);

    if (sandbox->guest->counts_processes)
        sandbox->plan.setup.processes = (uint32_t)sandbox->plan.policy->processes + 1;
    sandbox->isolation.processes_by_rlimit = sandbox->plan.setup.processes > 0;
    cleanup_buf Buf request = {0};
    put_setup(&request, &sandbox->plan.setup);
    if (!stream_open(channel_mux(sandbox->channel), STREAM_SETUP, &request, &setup_handler, sandbox,
                     error))
        sandbox_fail(sandbox, error);
    return 0;
}

static void attempt_start(Sandbox *sandbox) {
    Error error;
    if (start_guest(sandbox, &error) < 0)
        after_failed_start(sandbox, &error);
    template_release(TAKE(sandbox->origin.template));
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Sandbox *sandbox = arg;
    if (!sandbox->guest) {
        attempt_start(sandbox);
        return;
    }
    if (sandbox->stands_by) {
        sandbox->stands_by = false;
        sandbox_filled(sandbox);
        return;
    }
    Error error;
    if (sandbox->state == SANDBOX_READY)
        error_set(&error, ETIMEDOUT, "at level %s a sandbox lives for %u s at most",
                  level_name(sandbox->plan.policy->level), level_lifetime_s(sandbox->plan.policy));
    else
        error_set(&error, ETIMEDOUT, "the sandbox did not start in %u s",
                  sandbox->plan.backend->start_timeout_s);
    sandbox_fail(sandbox, &error);
}

static void start_if_ready(void *arg) {
    Sandbox *sandbox = arg;
    if (sandbox->state == SANDBOX_PROVISIONING && sandbox->start_wanted &&
        egress_is_ready(sandbox->egress) && sandbox->attempts == 0)
        attempt_start(sandbox);
}

static void on_egress_failed(void *arg, const Error *why) {
    sandbox_fail(arg, why);
}

static void on_egress_denied(void *arg, const char *target, const char *reason) {
    sandbox_report_denial(arg, "network", target, reason);
}

static bool on_egress_asks(void *arg, const char *host) {
    const Supervisor *supervisor = ((Sandbox *)arg)->supervisor;
    return supervisor->asks && supervisor->asks(supervisor->asks_arg, arg, host);
}

static int open_egress(Sandbox *sandbox, Error *error) {
    static const EgressHandler handler = {start_if_ready, on_egress_failed, on_egress_denied,
                                          on_egress_asks};
    const Supervisor *supervisor = sandbox->supervisor;
    Plan *plan = &sandbox->plan;
    EgressSpec spec = {.base = supervisor->base,
                       .audit = supervisor->audit,
                       .proxy = supervisor->proxy,
                       .sandbox_id = sandbox->id,
                       .network = &plan->policy->network,
                       .may_change = plan->network_changes,
                       .layout = &plan->layout,
                       .env = &plan->env};
    return egress_new(&spec, &handler, sandbox, &sandbox->egress, error);
}

int sandbox_new(Supervisor *supervisor, const char *id, Plan *plan, const SandboxOrigin *origin,
                Sandbox **out, Error *error) {
    Sandbox *sandbox = NEW(Sandbox);
    *sandbox = (Sandbox){supervisor, .references = 1, .plan = *plan, .origin = *origin};
    *plan = (Plan){0};
    template_hold(origin->template);
    snprintf(sandbox->id, ID_SIZE, "%s", id);
    plan_put_id(&sandbox->plan, id);
    if (open_egress(sandbox, error) < 0) {
        sandbox_free(sandbox);
        return error_negative(-error->code);
    }
    sandbox->isolation.backend = sandbox->plan.backend->name;
    sandbox->isolation.id_range = sandbox->plan.setup.root_ids == ROOT_IDS_RANGE;
    sandbox->timer = timer_new(supervisor->base, on_timer, sandbox);
    sandbox->closer = timer_new(supervisor->base, on_closer, sandbox);
    supervisor->sandbox_count++;
    *out = sandbox;
    return 0;
}

void sandbox_start(Sandbox *sandbox) {
    sandbox->start_wanted = true;
    if (sandbox->stands_by && sandbox->state == SANDBOX_PROVISIONING)
        event_soon(sandbox->timer);
    else
        start_if_ready(sandbox);
}

void sandbox_stand_by(Sandbox *sandbox) {
    sandbox->stands_by = true;
    event_del(sandbox->timer);
}

void sandbox_hold(Sandbox *sandbox, SandboxHold hold) {
    sandbox->hold = hold;
    if (sandbox->state != SANDBOX_READY)
        return;
    mux_hold_new_streams(channel_mux(sandbox->channel), hold == HOLD_STREAMS);
    Notification notification;
    begin_notification(sandbox, &notification);
    for (SandboxWatcher *watcher; !hold && (watcher = next_watcher(&notification));)
        if (watcher->released)
            watcher->released(watcher->arg);
    end_notification(&notification);
}

bool sandbox_is_held(const Sandbox *sandbox) {
    return sandbox->hold != HOLD_NOTHING;
}

static bool on_frozen(void *arg, unsigned kind, Reader *payload) {
    Sandbox *sandbox = arg;
    if (sandbox->frozen)
        TAKE(sandbox->frozen)(sandbox->frozen_arg);
    return kind == NOTE_FROZEN;
}

static void on_freeze_closed(void *arg, const Error *why) {
    Sandbox *sandbox = arg;
    sandbox->freeze = NULL;
    sandbox_fail(sandbox, &(Error){EPROTO, "hutch-init did not keep the sandbox paused"});
    on_frozen(sandbox, NOTE_FROZEN, NULL);
}

int sandbox_pause(Sandbox *sandbox, void (*frozen)(void *arg), void *arg, Error *error) {
    static const StreamHandler handler = {.note = on_frozen, .closed = on_freeze_closed};
    Stream *freeze = sandbox_open(sandbox, STREAM_FREEZE, &(Buf){0}, &handler, sandbox, error);
    if (!freeze)
        return error_negative(-error->code);
    sandbox->freeze = freeze;
    sandbox->frozen = frozen;
    sandbox->frozen_arg = arg;
    return 0;
}

void sandbox_resume(Sandbox *sandbox) {
    sandbox->frozen = NULL;
    stream_close(TAKE(sandbox->freeze), NULL);
}

int sandbox_check_running(const Sandbox *sandbox, Error *error) {
    return sandbox->freeze ? fail(error, EBUSY, "the sandbox is paused; resume it first") : 0;
}

static int replace_network(Sandbox *sandbox, const Network *network, bool only_adds, Error *error) {
    if (sandbox->state != SANDBOX_READY)
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox is not running");
    Policy changed = *sandbox->plan.policy;
    changed.network = *network;
    TRY(level_check_policy(&changed, sandbox->plan.long_lived, error));
    return egress_replace(sandbox->egress, network, only_adds, error);
}

int sandbox_set_network(Sandbox *sandbox, const Network *network, Error *error) {
    return replace_network(sandbox, network, false, error);
}

int sandbox_set_rules(Sandbox *sandbox, const Network *network, Error *error) {
    bool only_adds = network_check_within(sandbox_network(sandbox), network, network, NULL) == 0;
    return replace_network(sandbox, network, only_adds, error);
}

void sandbox_resume_lookups(Sandbox *sandbox, const char *host) {
    if (sandbox->state == SANDBOX_READY)
        egress_resume(sandbox->egress, host);
}

char *sandbox_unreached_host(const Sandbox *sandbox, double since_ms) {
    const char *host = sandbox->egress ? egress_unreached_host(sandbox->egress, since_ms) : NULL;
    return host ? xstrdup(host) : NULL;
}

const Network *sandbox_network(const Sandbox *sandbox) {
    return sandbox->egress ? egress_network(sandbox->egress) : &sandbox->plan.policy->network;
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
    for (Notification *at = sandbox->notification; at; at = at->outer)
        if (at->next == watcher)
            at->next = LIST_NEXT(watcher, link);
    LIST_REMOVE(watcher, link);
}

void sandbox_report_denial(Sandbox *sandbox, const char *kind, const char *target,
                           const char *hint) {
    Notification notification;
    begin_notification(sandbox, &notification);
    for (SandboxWatcher *watcher; (watcher = next_watcher(&notification));)
        if (watcher->denied)
            watcher->denied(watcher->arg, kind, target, hint);
    end_notification(&notification);
}

const char *sandbox_id(const Sandbox *sandbox) {
    return sandbox->id;
}

Supervisor *sandbox_supervisor(const Sandbox *sandbox) {
    return sandbox->supervisor;
}

const Backend *sandbox_backend(const Sandbox *sandbox) {
    return sandbox->plan.backend;
}

SandboxState sandbox_state(const Sandbox *sandbox) {
    return sandbox->state;
}

Policy *sandbox_policy(const Sandbox *sandbox) {
    return sandbox->plan.policy;
}

const Strv *sandbox_env(const Sandbox *sandbox) {
    return &sandbox->plan.env;
}

const char *sandbox_cwd(const Sandbox *sandbox, const Policy *policy) {
    return plan_cwd(&sandbox->plan, policy);
}

const Isolation *sandbox_isolation(const Sandbox *sandbox) {
    return &sandbox->isolation;
}

void sandbox_usage(Sandbox *sandbox, Usage *out) {
    if (sandbox->guest && sandbox->state < SANDBOX_TEARDOWN)
        sandbox->plan.backend->usage(sandbox->guest, out);
    else
        *out = sandbox->usage;
    SandboxWatcher *watcher;
    LIST_FOREACH (watcher, &sandbox->watchers, link)
        watcher->memory_peak_bytes = MAX(watcher->memory_peak_bytes, out->memory_recent_peak_bytes);
}

/* Here, so that no way of starting a process can go round it. */
static void adapt_command(const Sandbox *sandbox, const Buf *request, Buf *out) {
    cleanup(command_clear) Command command = {0};
    Reader reader = reader_of(buf_data(request), buf_size(request));
    get_command(&reader, &command);
    sandbox->plan.backend->adapt(sandbox->plan.policy, &command);
    put_command(out, &command);
}

Stream *sandbox_open(Sandbox *sandbox, StreamKind kind, const Buf *request,
                     const StreamHandler *handler, void *arg, Error *error) {
    cleanup_buf Buf adapted = {0};
    if (kind == STREAM_PROCESS && sandbox->plan.backend->adapt) {
        adapt_command(sandbox, request, &adapted);
        request = &adapted;
    }
    if (kind != STREAM_SAVE && sandbox_check_running(sandbox, error) < 0)
        return NULL;
    if (sandbox->state == SANDBOX_READY ||
        (sandbox->state == SANDBOX_PROVISIONING && sandbox->filling && sandbox->channel &&
         (kind == STREAM_LOAD || sandbox->stands_by)))
        return stream_open(channel_mux(sandbox->channel), kind, request, handler, arg, error);
    if (sandbox->state == SANDBOX_PROVISIONING)
        error_set_kind(error, ERROR_OVERLOADED, "the sandbox is still starting");
    else
        error_set_kind(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
    return NULL;
}
