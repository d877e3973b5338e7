/* hutch: finds the subcommand, and reports a failure of hutch's own in one way. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/dirs.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "packages/apt_sources.h"
#include "run/result.h"

/* What needs HTTP is in another program, so that a run does not pay for loading it. */
static int hutchd_main(int argc, char **argv, Error *error) {
    cleanup_free char *path = NULL;
    TRY(helper_path("hutchd", &path, error));
    argv[-1] = path;
    execv(path, argv - 1);
    return fail_errno(error, "cannot run %s", path);
}

static const struct {
    const char *name, *summary;
    int (*main)(int argc, char **argv, Error *error);
} COMMANDS[] = {
    {"run", "run code in a fresh sandbox", run_main},
    {"exec", "run a command in a fresh sandbox", exec_main},
    {"changes", "review, apply or discard changes to a project", changes_main},
    {"snapshot", "list, remove, export and import snapshots", snapshot_main},
    {"image", "add, build, list, push and remove images", image_main},
    {"store", "measure and prune stored layers", store_main},
    {"serve", "serve sandboxes over HTTP", hutchd_main},
    {"mcp", "serve a sandbox to an MCP client on stdio", hutchd_main},
    {"sandbox", "work with long-lived sandboxes on a running server", hutchd_main},
    {"console", "print the address of a running server's console", hutchd_main},
    {"policy", "show the effective policy", policy_main},
    {"audit", "read and verify the audit log", audit_main},
    {"doctor", "try what this host can enforce", doctor_main},
    {"verify", "probe every boundary and limit", verify_main},
};

static void print_usage(FILE *to) {
    fputs("usage: hutch COMMAND [OPTIONS]\n\n", to);
    for (size_t i = 0; i < COUNT(COMMANDS); i++)
        fprintf(to, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\n`hutch COMMAND --help` gives a command's options.\n", to);
}

/* Otherwise the next file that we open, the audit log perhaps, would become our output. */
static int fill_standard_descriptors(Error *error) {
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_errno(error, "cannot open /dev/null");
    return 0;
}

static int dispatch(int argc, char **argv, Error *error) {
    const char *name = argv[0];
    if (streq(name, "--help") || streq(name, "-h") || streq(name, "help")) {
        print_usage(stdout);
        return 0;
    }
    if (streq(name, "--version"))
        return puts("hutch " HUTCH_VERSION) < 0;

    cleanup_strv Strv names = {0};
    for (size_t i = 0; i < COUNT(COMMANDS); i++) {
        if (streq(name, COMMANDS[i].name))
            return COMMANDS[i].main(argc, argv, error);
        strv_add(&names, COMMANDS[i].name);
    }
    const char *nearest = text_nearest(name, &names);
    if (nearest)
        return fail(error, EINVAL, "unknown command \"%s\"; did you mean \"%s\"?", name, nearest);
    return fail(error, EINVAL, "unknown command \"%s\"; see hutch --help", name);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_HUTCH;
    }
    /* An ignored SIGCHLD is inherited, and would let the kernel reuse the ids of our children. */
    signal(SIGCHLD, SIG_DFL);
    groups_use_apt_reader(apt_sources_read);
    Error error;
    int status = fill_standard_descriptors(&error);
    if (status == 0)
        status = dispatch(argc - 1, argv + 1, &error);
    return subcommand_exit_status(status, &error);
}
