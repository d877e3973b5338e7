#include "run/code.h"

#include "base/alloc.h"
#include "base/path.h"
#include "policy/commands.h"
#include "wire/places.h"

int code_check_commands(Run *run, const Policy *policy, Error *error) {
    const RunRequest *request = &run->request;
    cleanup_strv Strv env = {0};
    cleanup_free char *target = NULL;
    runtime_add_to_env(&run->runtime, policy, &env);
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
        result_add_denial(&run->result, "command", target);
    return result;
}

/* Where the code's own file already is inside, among its siblings; or NULL. */
static char *place_of_original(const RunRequest *request, const Policy *policy) {
    for (size_t i = 0; i < request->file_count; i++)
        if (request->files[i].source &&
            streq(request->files[i].source, request->code_file.host_path))
            return path_join(SANDBOX_WORKSPACE, request->files[i].path);
    for (size_t i = 0; i < policy->mount_count; i++) {
        cleanup_free char *source = realpath(policy->mounts[i].source, NULL);
        const char *rest = source ? path_within(request->code_file.host_path, source) : NULL;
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

bool code_has_usual_place(const RunRequest *request, const Policy *policy) {
    return !request->code_file.name && !request->code_file.host_path &&
           is_vacant(request->language->source_name, request, policy);
}

void code_place(Run *run) {
    RunRequest *request = &run->request;
    const Policy *policy = sandbox_policy(run->sandbox);
    size_t size = buf_size(&request->code);
    language_clean_source(request->language, &request->code);
    if (request->code_file.host_path && buf_size(&request->code) == size)
        run->source = place_of_original(request, policy);
    if (run->source)
        return;

    const char *name =
        request->code_file.name ? request->code_file.name : request->language->source_name;
    cleanup_free char *other_name = xasprintf("hutch-%s", name);
    if (run->fresh && is_vacant(name, request, policy))
        run->source = path_join(SANDBOX_WORKSPACE, name);
    else if (run->fresh && is_vacant(other_name, request, policy))
        run->source = path_join(SANDBOX_WORKSPACE, other_name);
    else
        run->source = path_join(run->own_dir, name);
    InputFile *file = APPEND(request->files, request->file_count);
    file->path = xstrdup(run->source);
    buf_add(&file->contents, buf_data(&request->code), buf_size(&request->code));
}
