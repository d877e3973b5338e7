#include "run/request.h"

#include "base/alloc.h"
#include "base/path.h"

/* Linux refuses to start a program with a longer argument, or with much more in all. */
#define ARGUMENT_MAX (128 * KIB - 1)
#define ARGUMENTS_MAX (2 * MIB)

void run_request_clear(RunRequest *request) {
    snapshot_unref(request->from);
    free(request->save_as);
    policy_unref(request->policy);
    free(request->who);
    buf_clear(&request->code);
    free(request->code_file.name);
    free(request->code_file.host_path);
    strv_clear(&request->args);
    strv_clear(&request->packages);
    free(request->interpreter);
    free(request->context);
    for (size_t i = 0; i < request->file_count; i++) {
        free(request->files[i].path);
        free(request->files[i].source);
        buf_clear(&request->files[i].contents);
    }
    free(request->files);
    buf_clear(&request->input);
    *request = (RunRequest){0};
}

int run_check_arguments(const Strv *args, Error *error) {
    size_t total = 0;
    STRV_FOREACH (argument, args) {
        total += strlen(argument) + 1 + sizeof argument;
        if (strlen(argument) > ARGUMENT_MAX || total > ARGUMENTS_MAX)
            return fail(error, EINVAL, "an argument is over 128 KiB, or all are over 2 MiB");
    }
    return 0;
}

int request_validate(const RunRequest *request, Error *error) {
    TRY(run_check_arguments(&request->args, error));
    if (!request->language && request->args.count == 0)
        return fail(error, EINVAL, "there is no command to run");
    if (buf_size(&request->code) > RUN_CODE_MAX)
        return fail(error, EFBIG, "the code is larger than %ju MiB", RUN_CODE_MAX / MIB);
    if (request->file_count > RUN_ENTRIES_MAX)
        return fail(error, E2BIG, "a run takes at most %d files, folders and links",
                    RUN_ENTRIES_MAX);
    for (size_t i = 0; i < request->file_count; i++)
        TRY(path_check_relative(request->files[i].path, error));
    return 0;
}
