/* `hutch image` and `hutch store` are a program of their own, so that `hutch` need not link
 * libarchive. */
#include "base/dirs.h"
#include "cli/common/cli.h"
#include "store/step.h"

static int become_helper(char **argv, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-image", &program, error));
    argv[0] = program;
    execv(program, argv);
    return fail_errno(error, "cannot start %s", program);
}

int image_main(int argc, char **argv, Error *error) {
    return become_helper(argv, error);
}

int store_main(int argc, char **argv, Error *error) {
    argv[0] = (char *)STORE_OPTION;
    return become_helper(argv - 1, error);
}
