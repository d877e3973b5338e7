/* `hutch sandbox ps`, `logs`, `attach` and `kill`. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/attach.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/events.h"

static void print_row(const json_t *process) {
    const json_t *command = json_object_get(process, "command"),
                 *result = json_object_get(process, "result");
    cleanup_buf Buf words = {0};
    for (size_t i = 0; i < json_array_size(command); i++)
        buf_printf(&words, "%s%s", i > 0 ? " " : "",
                   json_string_value(json_array_get(command, i)) ?: "");
    cleanup_free char *state =
        json_is_object(result)
            ? xasprintf("exit %lld", json_integer_value(json_object_get(result, "exit_code")))
            : xstrdup("running");
    cleanup_free char *id = text_escape(json_text_at(process, "id")),
                      *shown = text_escape(buf_data(&words));
    printf("%-7s  %-7lld  %-8s  %s\n", id, json_integer_value(json_object_get(process, "pid")),
           state, shown);
}

int sandbox_ps_main(int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox ps ID [--json]", "Lists a sandbox's background processes, oldest first.",
        (const Flag[]){{"json", 0, NULL, "print a JSON object on each line", .on = &as_json}, {0}}};
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_free char *path = remote_sandbox_path(line.words.items[0], "/processes", "");
    cleanup_json json_t *reply = NULL;
    TRY(remote_ask(&(RemoteCall){"GET", path}, &reply, error));
    const json_t *list = json_object_get(reply, "processes");
    if (!as_json)
        printf("%-7s  %-7s  %-8s  %s\n", "PROCESS", "PID", "STATE", "COMMAND");
    for (size_t i = 0; i < json_array_size(list); i++)
        (as_json ? remote_print : print_row)(json_array_get(list, i));
    return 0;
}

int sandbox_logs_main(int argc, char **argv, Error *error) {
    bool follows = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox logs [-f] ID PROCESS",
        "Prints the output that is kept of a background process.",
        (const Flag[]){
            {"follow", 'f', NULL, "go on until it ends, and exit as it does", .on = &follows},
            {0}}};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup(events_clear) Events events = {0};
    cleanup_free char *path = remote_process_path(line.words.items[0], line.words.items[1],
                                                  follows ? "/output" : "/output?wait=0");
    TRY(remote_ask(&(RemoteCall){"GET", path, .accept = "text/event-stream", .data = events_take,
                                 .arg = &events},
                   NULL, error));
    return follows ? events_conclude(&events, false, error) : 0;
}

int sandbox_attach_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox attach ID PROCESS", "Shows a background process's output and passes input "
                                           "to it. Ctrl-] leaves a terminal running."};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    return parsed != 0 ? MIN(parsed, 0)
                       : attach_to_running(line.words.items[0], line.words.items[1], error);
}

int sandbox_kill_main(int argc, char **argv, Error *error) {
    const char *signal = NULL;
    cleanup(command_line_clear) CommandLine line = {
        "hutch sandbox kill [-s SIGNAL] ID PROCESS",
        "Ends a background process, with all that it started.",
        (const Flag[]){
            {"signal", 's', "NAME", "only send it this, such as TERM", .string = &signal}, {0}}};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup_json json_t *body = signal ? json_pack("{so}", "signal", json_from_text(signal)) : NULL;
    cleanup_free char *path =
        remote_process_path(line.words.items[0], line.words.items[1], signal ? "/signal" : "");
    return remote_ask(&(RemoteCall){signal ? "POST" : "DELETE", path, body}, NULL, error);
}
