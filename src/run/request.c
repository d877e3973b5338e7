#include "run/request.h"

#include "base/alloc.h"
#include "base/path.h"
#include "policy/commands.h"
#include "wire/places.h"

/* Linux refuses to start a program with a longer argument, or with much more in all. */
#define ARGUMENT_MAX (128 * KIB - 1)
#define ARGUMENTS_MAX MIB

void run_request_clear(RunRequest *request) {
    policy_unref(request->policy);
    free(request->who);
    buf_clear(&request->code);
    free(request->code_name);
    free(request->code_source);
    strv_clear(&request->args);
    strv_clear(&request->packages);
    free(request->interpreter);
    free(request->context);
    free(request->callers_path);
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
            return fail(error, EINVAL, "an argument is over 128 KiB, or all are over 1 MiB");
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

int request_check_commands(const Job *job, const Policy *policy, Error *error) {
    const RunRequest *request = job->request;
    cleanup_strv Strv env = {0};
    cleanup_free char *target = NULL;
    runtime_add_to_env(job->runtime, policy, &env);
    env_merge(&env, &request->policy->env);
    const char *search = env_get(&env, "PATH");
    int result = 0;
    const char *script =
        request->wraps_script ? request->args.items[request->args.count - 1] : NULL;
    if (script)
        result = commands_check_script(policy, script, strlen(script), search, &target, error);
    else if (!request->language)
        result = commands_check_argv(policy, &request->args, search, &target, error);
    else if (request->language->is_shell)
        result = commands_check_script(policy, buf_data(&request->code), buf_size(&request->code),
                                       search, &target, error);
    if (result < 0 && target)
        result_add_denial(job->result, "command", target);
    return result;
}

/* Where the code's own file already is inside, among its siblings; or NULL. */
static char *place_of_original(const RunRequest *request, const Policy *policy) {
    for (size_t i = 0; i < request->file_count; i++)
        if (request->files[i].source && streq(request->files[i].source, request->code_source))
            return path_join(SANDBOX_WORKSPACE, request->files[i].path);
    for (size_t i = 0; i < policy->mount_count; i++) {
        cleanup_free char *source = realpath(policy->mounts[i].source, NULL);
        const char *rest = source ? path_within(request->code_source, source) : NULL;
        if (rest)
            return path_join(policy->mounts[i].target, rest);
    }
    return NULL;
}

/* The code's file must replace nothing, and must not land in a folder of the host's. */
static bool is_vacant(const char *name, const RunRequest *request, const Policy *policy) {
    cleanup_free char *path = path_join(SANDBOX_WORKSPACE, name);
    bool vacant = true;
    for (size_t i = 0; i < request->file_count; i++)
        vacant &= !path_within(request->files[i].path, name);
    for (size_t i = 0; i < policy->mount_count; i++)
        vacant &= !path_within(path, policy->mounts[i].target) &&
                  !path_within(policy->mounts[i].target, path);
    return vacant;
}

bool request_has_usual_place(const RunRequest *request, const Policy *policy) {
    return !request->code_name && !request->code_source &&
           is_vacant(request->language->source_name, request, policy);
}

void request_place_code(RunRequest *request, Job *job) {
    const Policy *policy = sandbox_policy(job->sandbox);
    size_t size = buf_size(&request->code);
    language_clean_source(request->language, &request->code);
    if (request->code_source && buf_size(&request->code) == size)
        job->source = place_of_original(request, policy);
    if (job->source)
        return;

    const char *name = request->code_name ? request->code_name : request->language->source_name;
    cleanup_free char *other_name = xasprintf("hutch-%s", name);
    if (job->fresh && is_vacant(name, request, policy))
        job->source = path_join(SANDBOX_WORKSPACE, name);
    else if (job->fresh && is_vacant(other_name, request, policy))
        job->source = path_join(SANDBOX_WORKSPACE, other_name);
    else
        job->source = path_join(job->own_dir, name);
    InputFile *file = APPEND(request->files, request->file_count);
    file->path = xstrdup(job->source);
    buf_add(&file->contents, buf_data(&request->code), buf_size(&request->code));
}
