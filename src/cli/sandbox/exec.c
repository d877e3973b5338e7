/* `hutch sandbox exec`: one call to a sandbox, shown as it happens. Being interrupted closes the
 * connection, which is what cancels the call. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/sandbox/attach.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/events.h"
#include "cli/sandbox/remote.h"
#include "policy/flags.h"
#include "run/run.h"
#include "server/core/json_field.h"

static int call_sandbox(const char *id, const json_t *body, bool as_json, Error *error) {
    cleanup(remote_clear) Remote remote = {0};
    cleanup(events_clear) Events events = {0};
    cleanup_free char *path = remote_sandbox_path(id, "/run", "");
    RemoteCall call = {"POST",
                       path,
                       body,
                       .accept = as_json ? NULL : "text/event-stream",
                       .data = events_take,
                       .arg = &events};
    TRY(remote_open(&remote, error));
    TRY(remote_call(&remote, &call, &events.result, error));
    return events_conclude(&events, as_json, error);
}

static int start_detached(const char *id, const json_t *body, bool as_json, Error *error) {
    cleanup_free char *path = remote_sandbox_path(id, "/processes", "");
    cleanup_json json_t *process = NULL;
    TRY(remote_ask(&(RemoteCall){"POST", path, body}, &process, error));
    if (as_json)
        remote_print(process);
    else if (json_is_null(json_object_get(process, "pid")))
        return events_conclude(&(Events){.result = json_object_get(process, "result")}, false,
                               error);
    else
        printf("%llu\n", strtoull(json_text_at(process, "id"), NULL, 10));
    return 0;
}

static int set_text(json_t *body, const char *key, const char *text, size_t size, Error *error) {
    json_t *value = json_stringn(text, size);
    if (!value)
        return fail(error, EINVAL, "the %s is not valid UTF-8", key);
    return json_object_set_new(body, key, value);
}

static int set_code_from_file(json_t *body, const char *path, Error *error) {
    cleanup_buf Buf code = {0};
    Languages *languages;
    bool is_stdin = streq(path, "-");
    if (is_stdin && read_all(STDIN_FILENO, RUN_CODE_MAX, &code) < 0)
        return fail(error, EIO, "cannot read the code from standard input, or it is over 16 MiB");
    if (!is_stdin)
        TRY(read_file(AT_FDCWD, path, RUN_CODE_MAX, &code, error));
    TRY(languages_load(&languages, error));
    const Language *language = language_detect(languages, is_stdin ? NULL : path, &code);
    json_object_set_new(body, "language", json_string(language->name));
    languages_free(languages);
    return set_text(body, "code", buf_data(&code), buf_size(&code), error);
}

static int set_program(json_t *body, const CommandLine *line, const char *code, Error *error) {
    const char *file = line->words.count == 2 ? line->words.items[1] : NULL;
    if (line->words.count < 1 || line->words.count > 2 || (code && file) ||
        (!code && !file && line->rest.count == 0))
        return fail(error, EINVAL, "usage: %s", line->usage);
    STRV_FOREACH (word, &line->rest)
        if (!utf8_valid(word, strlen(word)))
            return fail(error, EINVAL, "an argument is not valid UTF-8");
    if (line->rest.count > 0)
        json_object_set_new(body, code || file ? "args" : "command", json_from_strv(&line->rest));
    if (code)
        return set_text(body, "code", code, strlen(code), error);
    return file ? set_code_from_file(body, file, error) : 0;
}

int sandbox_exec_main(int argc, char **argv, Error *error) {
    const char *code = NULL, *language = NULL;
    bool as_json = false, sends_input = false, terminal = false, detaches = false;
    const Flag flags[] = {
        {"code", 'c', "CODE", "run this code", .string = &code},
        {"language", 'l', "LANG", "its language; Python by default", .string = &language},
        {"stdin", 'i', NULL, "pass standard input on", .on = &sends_input},
        {"tty", 't', NULL, "give it a terminal, and pass standard input on", .on = &terminal},
        {"detach", 'd', NULL, "leave it running, and print its process id", .on = &detaches},
        {"json", 0, NULL, "print the result object instead of streaming", .on = &as_json},
        {0},
    };
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch sandbox exec ID [POLICY] (FILE | - | -c CODE | -- COMMAND [ARGS])",
        .summary = "Runs code or a command in a sandbox. Of POLICY, only --timeout, --env, --cwd,\n"
                   "--user and --output-limit vary by call.",
        .flags = flags,
        .policy = policy,
    };
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *body = json_object();
    TRY(set_program(body, &line, code, error));
    TRY(remote_add_policy(body, &line, error));
    if (language)
        json_object_set_new(body, "language", json_from_text(language));
    const char *id = line.words.items[0];
    if (terminal)
        json_object_set_new(body, "terminal", terminal_size());
    if (detaches)
        return start_detached(id, body, as_json, error);
    if (terminal && as_json)
        return fail(error, EINVAL, "--tty and --json go together only with --detach");
    /* Code goes to its interpreter, which takes its input whole. */
    if (terminal || (sends_input && !as_json && json_object_get(body, "command")))
        return attach_to_new(id, body, error);
    cleanup_buf Buf input = {0};
    if (sends_input && read_all(STDIN_FILENO, RUN_CODE_MAX, &input) < 0)
        return fail(
            error, EFBIG,
            "standard input is unreadable or over 16 MiB; a command without --json takes any size");
    if (sends_input)
        json_object_set_new(body, "stdin_base64", json_base64(buf_data(&input), buf_size(&input)));
    return call_sandbox(id, body, as_json, error);
}
