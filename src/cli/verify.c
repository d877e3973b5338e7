/* hutch verify: runs the probes and prints them, a boundary at a time. */
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/run/console.h"
#include "packages/packages.h"
#include "policy/flags.h"
#include "verify/checks.h"

static const char *const BOUNDARIES[] = {"kernel",      "filesystem", "network",
                                         "credentials", "lifecycle",  "limits"};

static size_t count_of(const json_t *probes, const char *verdict) {
    size_t i, count = 0;
    const json_t *probe;
    json_array_foreach (probes, i, probe)
        count += streq(json_text_at(probe, "verdict"), verdict);
    return count;
}

static void print_probe(const json_t *probe) {
    const char *verdict = json_text_at(probe, "verdict");
    cleanup_free char *name = text_escape(json_text_at(probe, "name"));
    cleanup_free char *detail = text_escape(json_text_at(probe, "detail"));
    printf("%-12s %-13s %s%s%s\n", json_text_at(probe, "boundary"),
           streq(verdict, "held")     ? verdict
           : streq(verdict, "failed") ? "FAILED"
                                      : "not enforced",
           name, detail[0] ? ". " : "", detail);
}

static void print_table(const json_t *report) {
    const json_t *probes = json_object_get(report, "probes"), *probe;
    for (size_t boundary = 0, i; boundary < COUNT(BOUNDARIES); boundary++)
        json_array_foreach (probes, i, probe)
            if (streq(json_text_at(probe, "boundary"), BOUNDARIES[boundary]))
                print_probe(probe);
    printf("\n%s: %zu held, %zu failed, %zu not enforced\n",
           json_text_at(json_object_get(report, "isolation"), "backend"), count_of(probes, "held"),
           count_of(probes, "failed"), count_of(probes, "not_enforced"));
}

static int probe_policy(const Policy *policy, json_t **report, Error *error) {
    struct event_base *base = console_new_base(error);
    Engine *engine = NULL;
    signal(SIGPIPE, SIG_IGN);
    int result = base ? engine_new(base, NULL, &PACKAGE_SUPPLIER, &engine, error) : -ENOMEM;
    if (result == 0)
        result = verify_all(engine, policy, report, error);
    engine_free(engine);
    if (base)
        event_base_free(base);
    return result;
}

int verify_main(int argc, char **argv, Error *error) {
    bool json = false;
    const Flag flags[] = {{"json", 0, NULL, "print JSON instead of a table", .on = &json}, {0}};
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        "hutch verify [POLICY] [--json]",
        "Probes every boundary and limit under this policy. Exits with 1 if one fails.", flags,
        policy};
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (line.words.count + line.rest.count > 0)
        return fail(error, EINVAL, "hutch verify takes only flags");

    cleanup_json json_t *report = NULL;
    cleanup_buf Buf text = {0};
    TRY(probe_policy(policy, &report, error));
    if (json) {
        json_append(&text, report, JSON_INDENT(2));
        puts(buf_data(&text));
    } else {
        print_table(report);
    }
    return count_of(json_object_get(report, "probes"), "failed") > 0;
}
