/* The commands that are programs of their own, so that a run does not pay for loading them. */
#include "base/dirs.h"
#include "cli/common/cli.h"
#include "store/step.h"

static int become_helper(const char *name, char **argv, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path(name, &program, error));
    argv[0] = program;
    execv(program, argv);
    return fail_errno(error, "cannot start %s", program);
}

int image_main(int argc, char **argv, Error *error) {
    if (argc > 1 && streq(argv[1], "build"))
        return become_helper("hutch-build", argv + 1, error);
    return become_helper("hutch-image", argv, error);
}

int store_main(int argc, char **argv, Error *error) {
    argv[0] = (char *)STORE_OPTION;
    return become_helper("hutch-image", argv - 1, error);
}

int changes_main(int argc, char **argv, Error *error) {
    return become_helper("hutch-changes", argv, error);
}

int snapshot_main(int argc, char **argv, Error *error) {
    return become_helper("hutch-snapshot", argv, error);
}
