#include "cli/run/console.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "audit/settings.h"
#include "backend/backend.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "cli/run/ask.h"
#include "cli/run/early_exit.h"
#include "cli/run/printer.h"
#include "cli/run/review.h"
#include "cli/run/shortcut.h"

#define DELETED_SHOWN_MAX 20

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};

typedef struct Console {
    Run *run; /* NULL once done */
    bool json;
    OutDir *out;
    Printer *printer;
    Shortcut *shortcut;
    Asker *asker;
    bool asking, backlogged, wants_input;
    struct event *input, *signals[COUNT(SIGNALS)];
    struct termios cooked;
    bool raw, shows_progress;
    int ended_by;    /* a signal */
    int write_error; /* an errno */
    int status;
    bool only_init_left;
    json_t *changes;       /* or NULL */
    Buf report, complaint; /* for stdout and stderr, at the end */
} Console;

struct event_base *console_new_base(Error *error) {
    /* poll() takes regular files and /dev/null, which epoll refuses. */
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;
    if (config && event_config_require_features(config, EV_FEATURE_FDS) == 0 &&
        event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_PRECISE_TIMER) ==
            0)
        base = event_base_new_with_config(config);
    if (config)
        event_config_free(config);
    if (!base)
        error_set(error, ENOMEM, "cannot create an event loop");
    return base;
}

static void on_input(evutil_socket_t fd, short what, void *arg) {
    static char chunk[MUX_DATA_MAX];
    Console *console = arg;
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (!console->run || !run_input(console->run, chunk, (size_t)MAX(got, 0))) {
        console->wants_input = false;
        event_del(console->input);
    }
}

static void on_wants_input(void *arg) {
    Console *console = arg;
    console->wants_input = !shortcut_start_input(console->shortcut);
    if (console->wants_input && !console->asking)
        event_add(console->input, NULL);
}

/* One line, which each piece of news overwrites and NULL removes. */
static void on_progress(void *arg, const char *news) {
    Console *console = arg;
    struct winsize size;
    if ((!news && !console->shows_progress) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0)
        return;
    cleanup_buf Buf text = {0}, line = {0};
    if (news)
        buf_printf(&text, "hutch: installing: %s", news);
    size_t shown = MIN(buf_size(&text), (size.ws_col ?: 80) - 1U);
    buf_printf(&line, "\r%.*s\033[K", (int)utf8_whole(buf_data(&text), shown), buf_data(&text));
    console->shows_progress = news;
    printer_write(console->printer, STDERR_FILENO, buf_data(&line), buf_size(&line));
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Console *console = arg;
    on_progress(console, NULL);
    if (!console->json)
        printer_write(console->printer, (int)lane, data, size);
}

static void on_backlog(void *arg, bool waiting) {
    Console *console = arg;
    console->backlogged = waiting;
    if (console->run)
        run_pause_output(console->run, waiting || console->asking);
}

static bool set_raw(const struct termios *cooked) {
    struct termios raw = *cooked;
    cfmakeraw(&raw);
    return tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void on_asking(void *arg, bool asking) {
    Console *console = arg;
    console->asking = asking;
    printer_hold(console->printer, asking);
    on_backlog(console, console->backlogged);
    if (asking)
        event_del(console->input);
    else if (console->wants_input)
        event_add(console->input, NULL);
    if (console->raw && asking)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->cooked);
    else if (console->raw)
        set_raw(&console->cooked);
}

static void on_write_failed(void *arg, int code) {
    Console *console = arg;
    console->write_error = code;
    if (console->run)
        run_cancel(console->run);
}

static int on_file(void *arg, const Entry *entry, const void *data, size_t size, Error *error) {
    return outdir_write(((Console *)arg)->out, entry, data, size, error);
}

/* --out only adds and replaces, so it would otherwise seem that nothing had happened. */
static void tell_deleted(Console *console, const json_t *deleted) {
    size_t count = json_array_size(deleted);
    if (count == 0)
        return;
    buf_add_text(&console->complaint, "hutch: deleted in the sandbox, but not by --out:");
    for (size_t i = 0; i < MIN(count, DELETED_SHOWN_MAX); i++) {
        cleanup_free char *name = text_escape(json_string_value(json_array_get(deleted, i)));
        buf_printf(&console->complaint, "%s %s", i > 0 ? "," : "", name);
    }
    if (count > DELETED_SHOWN_MAX)
        buf_printf(&console->complaint, " and %zu more, which --json lists",
                   count - DELETED_SHOWN_MAX);
    buf_add_text(&console->complaint, "\n");
}

static void on_done(void *arg, const Result *result) {
    Console *console = arg;
    Result shown = *result;
    if (result->status == STATUS_CANCELLED && console->ended_by)
        shown.exit_code = 128 + console->ended_by;
    on_progress(console, NULL);
    console->run = NULL;
    console->status = shown.exit_code;
    console->changes = json_incref(result->changes);
    const Backend *backend = backend_named(result->isolation.backend);
    console->only_init_left = result->status <= STATUS_ERROR && backend && backend->dies_unattended;
    if (console->json) {
        cleanup_json json_t *object = result_to_json(&shown);
        json_append(&console->report, object, 0);
        buf_add_text(&console->report, "\n");
    } else {
        tell_deleted(console, result->deleted);
    }
    if (result->hint && (!console->json || result->status == STATUS_SANDBOX_ERROR)) {
        cleanup_free char *hint = text_escape(result->hint);
        buf_printf(&console->complaint, "hutch: %s\n", hint);
    }
}

static void on_signal(evutil_socket_t number, short what, void *arg) {
    Console *console = arg;
    struct winsize size;
    if (console->run && number != SIGWINCH) {
        console->ended_by = number;
        run_cancel(console->run);
    } else if (console->run && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        run_resize(console->run, size.ws_row, size.ws_col);
    }
}

static void catch_signals(Console *console, struct event_base *base) {
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT(SIGNALS); i++) {
        /* Under nohup, SIGHUP must stay ignored. */
        struct sigaction inherited;
        if (SIGNALS[i] == SIGHUP && sigaction(SIGHUP, NULL, &inherited) == 0 &&
            inherited.sa_handler == SIG_IGN)
            continue;
        console->signals[i] =
            xevent_new(base, SIGNALS[i], EV_SIGNAL | EV_PERSIST, on_signal, console);
        event_add(console->signals[i], NULL);
    }
}

/* The private pty inside does the line editing, and turns Ctrl-C into a signal for the code. */
static void make_terminal_raw(Console *console, RunRequest *request) {
    struct winsize size = {.ws_row = 24, .ws_col = 80};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    request->terminal.rows = size.ws_row;
    request->terminal.columns = size.ws_col;
    console->raw = tcgetattr(STDIN_FILENO, &console->cooked) == 0 && set_raw(&console->cooked);
}

static void take_shortcut(Console *console, const Engine *engine, RunRequest *request) {
    bool module = request->language && request->language->is_module;
    const Backend *backend;
    Error error;
    bool is_recorded = audit_settings(engine->audit)->output_bytes > 0;
    if (request->terminal.wanted || console->asker || request->policy->warm || is_recorded ||
        backend_choose(request->policy, engine->limiter, module, &backend, &error) < 0 ||
        !backend->takes_pipes)
        return;
    console->shortcut = shortcut_new(engine->base, request->input_open, request->uncapped,
                                     on_write_failed, console);
    request->pipes = console->shortcut ? shortcut_pipes(console->shortcut) : NULL;
}

static int conclude(Console *console) {
    for (size_t i = 0; i < COUNT(SIGNALS); i++)
        event_drop(&console->signals[i]);
    event_drop(&console->input);
    asker_free(TAKE(console->asker));
    printer_hold(console->printer, false);
    if (buf_size(&console->report) > 0)
        printer_write(console->printer, STDOUT_FILENO, buf_data(&console->report),
                      buf_size(&console->report));
    printer_free(console->printer, !console->ended_by || console->json);
    shortcut_free(console->shortcut, !console->ended_by);
    if (console->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->cooked);
    fputs(buf_data(&console->complaint), stderr);
    buf_clear(&console->report);
    buf_clear(&console->complaint);
    if (console->write_error == 0)
        return console->status;
    if (console->write_error == EPIPE)
        return 128 + SIGPIPE;
    fprintf(stderr, "hutch: cannot write the output: %s\n", strerror(console->write_error));
    return EXIT_HUTCH;
}

int console_run(Engine *engine, RunRequest *request, const ConsoleOptions *options, Error *error) {
    bool json = options->json;
    OutDir *out = options->out;
    static const RunHandler run_handler = {on_output, on_wants_input, on_file, on_done,
                                           on_progress};
    static const PrinterHandler printer_handler = {on_backlog, on_write_failed};
    Console console = {.json = json, .out = out};
    if (options->asks)
        TRY(asker_new(engine, request->policy, on_asking, &console, &console.asker, error));
    console.printer = printer_new(engine->base, &printer_handler, &console);
    console.input =
        xevent_new(engine->base, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, &console);
    catch_signals(&console, engine->base);
    if (request->terminal.wanted)
        make_terminal_raw(&console, request);
    else
        signal(SIGTTIN, SIG_IGN); /* Being stopped would also stop the timeout. */

    request->file_return = out ? FILES_STREAMED : json ? FILES_LISTED : FILES_IGNORED;
    request->discard_output = !json;
    request->uncapped = !json && !request->policy->output_bytes_set;
    take_shortcut(&console, engine, request);
    console.run = run_start(engine, NULL, request, &run_handler, &console);
    while (console.run)
        event_base_loop(engine->base, EVLOOP_ONCE);
    int status = conclude(&console);
    cleanup_json json_t *changes = console.changes;
    if (changes) {
        int reviewed = review_changes(changes, options->applies && status == 0, json, error);
        return status ?: reviewed;
    }
    if (console.only_init_left)
        early_exit(engine, status);
    return status;
}
