#include "store/step.h"

#include "base/child.h"
#include "base/dirs.h"
#include "base/text.h"

#define STEP_TIMEOUT_MS (60 * 60 * 1000)

int step_run(const char *step, const Draft *draft, const Strv *operands, uint64_t *bytes,
             Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-image", &program, error));
    cleanup_strv Strv argv = {0};
    strv_add(&argv, program);
    strv_add(&argv, STEP_OPTION);
    strv_add(&argv, step);
    if (draft) {
        strv_add(&argv, draft->id);
        strv_extend(&argv, operands);
    }
    cleanup_buf Buf out = {0}, said = {0};
    int status = spawn_and_wait((const char *const *)argv.items, (const char *const *)environ, NULL,
                                &out, &said, STEP_TIMEOUT_MS, error);
    TRY(status);
    const char *why = text_after(buf_data(&said), "hutch: ");
    if (status != 0 && why)
        return fail(error, EIO, "%.*s", (int)strcspn(why, "\n"), why);
    if (status != 0 || (bytes && !text_to_u64(buf_data(&out), INT64_MAX, bytes)))
        return fail(error, EIO, "hutch-image ended early, with status %d", status);
    return 0;
}
