/* hutch doctor: tries every layer and backend, and prints the fix for what is missing. */
#include "cli/doctor/doctor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/text.h"
#include "cli/common/cli.h"
#include "packages/packages.h"
#include "policy/flags.h"

#define PROBE_TIMEOUT_S 30
#define PROFILE_ATTACHMENT "\"/usr/{,local/}bin/hutch\""

static const char *const FINDING_NAMES[] = {"ok", "limited", "missing"};

static const struct {
    const char *name;
    void (*probe)(Finding *out);
} PROBES[] = {
    {"kernel", probe_kernel}, {"container", probe_container}, {"namespaces", probe_namespaces},
    {"proc", probe_proc},     {"seccomp", probe_seccomp},     {"landlock", probe_landlock},
    {"mounts", probe_idmap},
};

static const char APPARMOR_PROFILE[] = {
#include "hutch.inc"
    0};

typedef struct DoctorReport {
    bool json;
    json_t *object;
    const char *section;
} DoctorReport;

void finding_set(Finding *finding, FindingStatus health, const char *fix, const char *format, ...) {
    finding->health = health;
    snprintf(finding->fix, sizeof finding->fix, "%s", fix ?: "");
    va_list args;
    va_start(args, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, args);
    va_end(args);
}

static void begin_section(DoctorReport *report, const char *name) {
    if (!report->json)
        printf("%s%s\n", report->section ? "\n" : "", name);
    report->section = name;
    json_object_set_new(report->object, name, json_object());
}

/* Rows are printed as they come, since a backend may take seconds. */
static void add_row(const DoctorReport *report, const char *name, const Finding *finding) {
    const char *status = FINDING_NAMES[finding->health];
    json_object_set_new(json_object_get(report->object, report->section), name,
                        json_pack("{ss so so}", "status", status, "detail",
                                  json_from_text(finding->detail), "fix",
                                  json_from_text(finding->fix[0] ? finding->fix : NULL)));
    if (report->json)
        return;
    cleanup_free char *detail = text_escape(finding->detail), *fix = text_escape(finding->fix);
    printf("  %-11s %-8s %s\n", name, status, detail);
    if (fix[0])
        printf("  %-11s %-8s %s\n", "", "fix:", fix);
    fflush(stdout);
}

static int add_probes(const DoctorReport *report, Error *error) {
    Finding *finding =
        mmap(NULL, sizeof *finding, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (finding == MAP_FAILED)
        return fail_errno(error, "cannot map memory");
    for (size_t i = 0; i < COUNT(PROBES); i++) {
        finding_set(finding, FINDING_MISSING, NULL, "the probe was killed, or could not start");
        pid_t pid = fork();
        if (pid == 0) {
            alarm(PROBE_TIMEOUT_S);
            PROBES[i].probe(finding);
            _exit(0);
        }
        if (pid > 0)
            waitpid(pid, NULL, 0);
        add_row(report, PROBES[i].name, finding);
    }
    munmap(finding, sizeof *finding);
    return 0;
}

/* Returns whether the backend that `policy` chooses works. */
static bool add_trials(DoctorReport *report, struct event_base *base, const Policy *policy) {
    cleanup(engine_free_p) Engine *engine = NULL;
    Finding finding;
    Error error;
    if (engine_new(base, NULL, &PACKAGE_SUPPLIER, &engine, &error) < 0) {
        finding_set(&finding, FINDING_MISSING, NULL, "%s", error.message);
        add_row(report, "engine", &finding);
        begin_section(report, "backends");
        return false;
    }
    trial_limits(engine, &finding);
    add_row(report, "limits", &finding);

    begin_section(report, "backends");
    const Backend *chosen = NULL;
    backend_choose(policy, engine->limiter, false, &chosen, &error);
    bool ready = false;
    for (const Backend *const *backend = BACKENDS; *backend; backend++) {
        if (policy->backend && !streq(policy->backend, (*backend)->name))
            continue;
        trial_backend(engine, policy, *backend, &finding);
        add_row(report, (*backend)->name, &finding);
        ready |= *backend == chosen && finding.health != FINDING_MISSING;
    }
    return ready;
}

static int print_apparmor_profile(Error *error) {
    cleanup_free char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return fail_errno(error, "cannot find hutch's own path");
    if (strpbrk(self, "\"\\*?[]{}^@\n"))
        return fail(error, EINVAL, "AppArmor would read %s as a pattern; move hutch elsewhere",
                    self);
    const char *at = strstr(APPARMOR_PROFILE, PROFILE_ATTACHMENT);
    printf("%.*s\"%s\"%s", (int)(at - APPARMOR_PROFILE), APPARMOR_PROFILE, self,
           at + strlen(PROFILE_ATTACHMENT));
    return 0;
}

static int examine(DoctorReport *report, const Policy *policy, Error *error) {
    begin_section(report, "layers");
    TRY(add_probes(report, error));
    signal(SIGPIPE, SIG_IGN);
    struct event_base *base = event_base_new();
    if (!base)
        return fail_errno(error, "cannot make an event loop");
    bool ready = add_trials(report, base, policy);
    event_base_free(base);
    json_object_set_new(report->object, "ready", json_boolean(ready));
    if (report->json) {
        cleanup_buf Buf text = {0};
        json_append(&text, report->object, JSON_INDENT(2));
        puts(buf_data(&text));
    }
    return !ready;
}

int doctor_main(int argc, char **argv, Error *error) {
    cleanup_json json_t *object = json_object();
    cleanup(policy_unref_p) Policy *policy = policy_new();
    DoctorReport report = {.object = object};
    bool profile = false;
    const Flag flags[] = {
        {"json", 0, NULL, "print one object instead of a table", .on = &report.json},
        {"apparmor-profile", 0, NULL, "only print an AppArmor profile for this hutch",
         .on = &profile},
        {0},
    };
    cleanup(command_line_clear) CommandLine line = {
        "hutch doctor [POLICY] [--json]",
        "Tries what this host can enforce, and says how to get the rest. Exits with 1 unless the\n"
        "policy's backend works.",
        flags, .policy = policy};
    int parsed = command_line_parse(&line, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (line.words.count + line.rest.count > 0)
        return fail(error, EINVAL, "doctor takes only options; see hutch doctor --help");
    return profile ? print_apparmor_profile(error) : examine(&report, policy, error);
}
