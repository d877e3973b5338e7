/* hutch run and hutch exec: from a command line to a RunRequest. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "cli/common/cli.h"
#include "cli/run/console.h"
#include "cli/run/inputs.h"
#include "packages/packages.h"
#include "policy/flags.h"
#include "policy/mounts.h"
#include "pool/preload.h"

typedef struct Invocation {
    CommandLine line;
    bool json, applies, asks;
    const char *out, *language, *code, *interpreter, *from, *save;
    Strv files;
    RunRequest request;
    OutDir *out_dir;
    struct event_base *base;
    Engine *engine;
} Invocation;

#define IO_FLAGS(to)                                                                               \
    {"json", 0, NULL, "print one result object instead of streaming", .on = &(to).json},           \
        {"file", 0, "PATH[:DEST]", "copy a file or folder into the workspace",                     \
         .list = &(to).files},                                                                     \
        {"package", 0, "NAME", "install it with pip or npm, cache it, and show it read-only",      \
         .list = &(to).request.packages},                                                          \
        {"apply", 0, NULL, "apply the project's changes if the code succeeds",                     \
         .on = &(to).applies},                                                                     \
        {"from", 0, "SNAPSHOT", "start with the files of a snapshot", .string = &(to).from},       \
        {"save", 0, "NAME", "keep its files as a snapshot if the code succeeds",                   \
         .string = &(to).save},                                                                    \
        {"ask", 0, NULL, "ask on the terminal before refusing a host", .on = &(to).asks}, {        \
        "out", 0, "DIR", "copy new and changed files out to DIR", .string = &(to).out              \
    }

static void invocation_clear(Invocation *call) {
    run_request_clear(&call->request);
    engine_free(call->engine);
    if (call->base)
        event_base_free(call->base);
    outdir_free(call->out_dir);
    strv_clear(&call->files);
    command_line_clear(&call->line);
}

/* A snapshot may be a stranger's, so it decides no more of the policy than its own root, and an
 * imported one not even that it has one. */
static int open_snapshot(Invocation *call, Error *error) {
    RunRequest *request = &call->request;
    TRY(snapshot_open(NULL, call->from, &request->from, error));
    const json_t *record = request->from->record;
    bool may_have_root = policy_gives(request->policy, "writable_root")
                             ? request->policy->writable_root
                             : !json_object_get(record, "imported");
    if (!json_is_true(json_object_get(record, "writable_root")) || !may_have_root ||
        policy_gives(request->policy, "image"))
        return 0;
    cleanup_json json_t *root =
        json_pack("{sb ss}", "writable_root", true, "image", json_text_at(record, "image"));
    TRY(policy_apply_json(request->policy, root, "/", error));
    return policy_finish(request->policy, error);
}

/* Returns 1 after --help. */
static int parse(Invocation *call, int argc, char **argv, Error *error) {
    call->line.policy = call->request.policy = policy_new();
    int parsed = command_line_parse(&call->line, argc, argv, error);
    if (parsed != 0)
        return parsed;
    if (call->save && snapshot_check_name(call->save, error) < 0)
        return fail_prefix(error, "--save");
    call->request.save_as = xstrdup(call->save);
    return call->from && open_snapshot(call, error) < 0 ? fail_prefix(error, "--from") : 0;
}

static int open_engine(Invocation *call, Error *error) {
    call->base = console_new_base(error);
    return call->base ? engine_new(call->base, NULL, &PACKAGE_SUPPLIER, &call->engine, error)
                      : -ENOMEM;
}

static int start(Invocation *call, Error *error) {
    RunRequest *request = &call->request;
    if (call->applies && !request->policy->project)
        return fail(error, EINVAL, "--apply needs --project");
    STRV_FOREACH (argument, &call->files)
        TRY(inputs_add(request, argument, error));
    if (call->out && outdir_open(call->out, &call->out_dir, error) < 0)
        return fail_prefix(error, "--out");
    mount_resolve_cwd(request->policy);
    request->who = xstrdup("cli");
    strv_extend(&request->args, &call->line.rest);
    return console_run(call->engine, request,
                       &(ConsoleOptions){call->json, call->out_dir, call->applies, call->asks},
                       error);
}

static int read_code(Invocation *call, Error *error) {
    RunRequest *request = &call->request;
    const Strv *words = &call->line.words;
    if (words->count + !!call->code == 0)
        return fail(error, EINVAL, "nothing to run: give a FILE, - for standard input, or -c CODE");
    if (words->count + !!call->code > 1)
        return fail(error, EINVAL, "unexpected \"%s\": the code's arguments go after --",
                    words->items[call->code ? 0 : 1]);
    request->input_open = call->code || !streq(words->items[0], "-");
    if (call->code) {
        buf_add_text(&request->code, call->code);
        return 0;
    }
    if (!request->input_open) {
        int result = read_all(STDIN_FILENO, RUN_CODE_MAX, &request->code);
        return result < 0 ? fail(error, -result, "cannot read the code from standard input: %s",
                                 result == -EFBIG ? "it is over 16 MiB" : strerror(-result))
                          : 0;
    }
    TRY(read_file(AT_FDCWD, words->items[0], RUN_CODE_MAX, &request->code, error));
    request->code_file.host_path = realpath(words->items[0], NULL);
    if (request->code_file.host_path)
        request->code_file.name = xstrdup(path_basename(words->items[0]));
    return 0;
}

int run_main(int argc, char **argv, Error *error) {
    cleanup(invocation_clear) Invocation call = {0};
    bool warm = false;
    const Flag flags[] = {
        {"code", 'c', "CODE", "run this code", .string = &call.code},
        {"language", 'l', "LANG", "default: by the extension, the #! line, or Python",
         .string = &call.language},
        {"interpreter", 0, "PATH", "use this one, from a venv, pyenv, conda or nvm",
         .string = &call.interpreter},
        {"warm", 0, NULL, "start from a saved Python; as --preload with no module", .on = &warm},
        IO_FLAGS(call),
        {0},
    };
    call.line = (CommandLine){"hutch run [POLICY] [IO] [-l LANG] (FILE | - | -c CODE) [-- ARGS]",
                              "Runs code in a fresh sandbox.", flags};
    int parsed = parse(&call, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    RunRequest *request = &call.request;
    request->policy->warm |= warm;
    TRY(read_code(&call, error));
    TRY(open_engine(&call, error));
    call.engine->pools = &(SandboxSupplier){.take = preload_take};
    if (call.language)
        TRY(language_by_name(call.engine->languages, call.language, &request->language, error));
    else
        request->language =
            language_detect(call.engine->languages, request->code_file.name, &request->code);
    request->interpreter = xstrdup(call.interpreter);
    return start(&call, error);
}

int exec_main(int argc, char **argv, Error *error) {
    cleanup(invocation_clear) Invocation call = {0};
    const Flag flags[] = {IO_FLAGS(call), {0}};
    call.line = (CommandLine){"hutch exec [POLICY] [IO] -- COMMAND [ARGS]",
                              "Runs a command in a fresh sandbox.", flags, .words_end_flags = true};
    int parsed = parse(&call, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (call.line.rest.count == 0)
        return fail(error, EINVAL, "nothing to run: give a command after --");
    RunRequest *request = &call.request;
    request->input_open = true;
    request->terminal.wanted =
        !call.json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO);
    if (request->terminal.wanted && !request->policy->timeout_set)
        request->policy->timeout_s = 0;
    TRY(open_engine(&call, error));
    call.engine->callers_path = getenv("PATH");
    return start(&call, error);
}
