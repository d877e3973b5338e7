/* `hutch image` is a program of its own, so that `hutch` need not link libarchive. */
#include "base/dirs.h"
#include "cli/common/cli.h"

int image_main(int argc, char **argv, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-image", &program, error));
    argv[0] = program;
    execv(program, argv);
    return fail_errno(error, "cannot start %s", program);
}
