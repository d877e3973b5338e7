/* `hutch sandbox exec`: one call to a sandbox, shown as it happens. Being interrupted closes the
 * connection, which is what cancels the call. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/sandbox/remote.h"
#include "policy/flags.h"
#include "run/run.h"
#include "server/core/json_field.h"

#define EVENT_MAX (256 * MIB)

typedef struct Events {
    Buf pending; /* a line whose end has not come */
    char *name;
    json_t *result;
} Events;

static void events_clear(Events *events) {
    buf_clear(&events->pending);
    free(events->name);
    json_decref(events->result);
}

static int take_line(Events *events, const char *line, Error *error) {
    const char *name = text_after(line, "event: "), *text = text_after(line, "data: ");
    if (name) {
        free(events->name);
        events->name = xstrdup(name);
    }
    if (!text || !events->name)
        return 0;
    cleanup_json json_t *data = NULL;
    TRY(json_parse(text, strlen(text), &data, error));
    int fd = streq(events->name, "stdout") ? 1 : streq(events->name, "stderr") ? 2 : -1;
    if (streq(events->name, "result") && !events->result)
        events->result = TAKE(data);
    if (fd < 0)
        return 0;
    cleanup_buf Buf bytes = {0};
    if (json_field_get(data, "base64"))
        json_object_del(data, "text");
    TRY(json_field_bytes(data, "text", "base64", &bytes, error));
    int result = write_all(fd, buf_data(&bytes), buf_size(&bytes));
    return result < 0 ? fail(error, -result, "cannot write the output: %s", strerror(-result)) : 0;
}

static int on_data(void *arg, const void *data, size_t size, Error *error) {
    Events *events = arg;
    for (const char *at = data; size > 0;) {
        const char *end = memchr(at, '\n', size);
        size_t part = end ? (size_t)(end - at) : size;
        if (buf_size(&events->pending) + part > EVENT_MAX)
            return fail(error, EMSGSIZE, "the server sent too large an event");
        buf_add(&events->pending, at, part);
        if (!end)
            break;
        cleanup_free char *line = buf_take(&events->pending);
        TRY(take_line(events, line, error));
        at += part + 1;
        size -= part + 1;
    }
    return 0;
}

static void print_lines(FILE *out, const char *prefix, const char *text) {
    while (text && *text) {
        size_t size = strcspn(text, "\n");
        cleanup_free char *line = xmemdup(text, size), *safe = text_escape(line);
        fprintf(out, "%s%s\n", prefix, safe);
        text += size + (text[size] != '\0');
    }
    fflush(out);
}

static void show_ending(const json_t *result) {
    const json_t *results = json_object_get(result, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *shown = json_array_get(results, i);
        print_lines(stdout, "", json_string_value(json_object_get(shown, "text/plain")));
        if (json_object_get(shown, "image/png"))
            fprintf(stderr, "hutch: a picture was shown; --json would include it\n");
    }
    const json_t *raised = json_object_get(result, "error");
    print_lines(stderr, "", json_string_value(json_object_get(raised, "traceback")));
    print_lines(stderr, "hutch: ", json_string_value(json_object_get(result, "hint")));
}

static int call_sandbox(const char *id, const json_t *body, bool as_json, Error *error) {
    cleanup(remote_clear) Remote remote = {0};
    cleanup(events_clear) Events events = {0};
    cleanup_free char *path = remote_sandbox_path(id, "/run", "");
    RemoteCall call = {
        "POST",          path,          body, .accept = as_json ? NULL : "text/event-stream",
        .data = on_data, .arg = &events};
    TRY(remote_open(&remote, error));
    TRY(remote_call(&remote, &call, &events.result, error));
    uint64_t status = EXIT_HUTCH;
    if (!events.result)
        return fail(error, EPROTO, "the server sent no result");
    TRY(json_field_count(events.result, "exit_code", 0, 255, &status, error));
    if (as_json)
        remote_print(events.result);
    else
        show_ending(events.result);
    return (int)status;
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
    bool as_json = false, sends_input = false;
    const Flag flags[] = {
        {"code", 'c', "CODE", "run this code", .string = &code},
        {"language", 'l', "LANG", "its language; Python by default", .string = &language},
        {"stdin", 'i', NULL, "read all of standard input and pass it on", .on = &sends_input},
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
    cleanup_buf Buf input = {0};
    if (sends_input && read_all(STDIN_FILENO, RUN_CODE_MAX, &input) < 0)
        return fail(error, EFBIG, "standard input is unreadable or over 16 MiB; use `cp` for it");
    if (sends_input)
        json_object_set_new(body, "stdin_base64", json_base64(buf_data(&input), buf_size(&input)));
    return call_sandbox(line.words.items[0], body, as_json, error);
}
