#include "builder/command.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/files.h"
#include "builder/layer.h"
#include "builder/sandboxed.h"
#include "wire/places.h"

#define SCRIPT_PATH SANDBOX_ASSETS "/here-document"

/* The keys of a policy that can change what a command makes, as limits cannot. A step that was
 * built with a grant is not reused without it, nor the other way round. */
static const char *const GRANTS[] = {"env", "mounts", "hide", "network", "credentials", "index"};

typedef struct StepCommand {
    RunRequest request;
    Layout tools;
    LayerStack layers; /* the stage's, and above them what its mounts show */
    Strv mounted;      /* their targets */
} StepCommand;

static void step_command_clear(StepCommand *command) {
    run_request_clear(&command->request);
    layout_clear(&command->tools);
    stack_clear(&command->layers);
    strv_clear(&command->mounted);
}

/* A here-document that is all of the command is a script: for the program that its #! names, or
 * else for the shell. Any other is the shell's to read. */
static void choose_arguments(const Step *step, StepCommand *command) {
    const Instruction *instruction = step->instruction;
    Strv *args = &command->request.args;
    if (instruction->is_json) {
        strv_extend(args, &instruction->words);
        return;
    }
    bool is_script = instruction->heredoc_count == 1 && instruction->words.count == 0;
    const char *script = is_script ? instruction->heredocs[0].text : NULL;
    stage_shell(step->stage, args);
    if (script && text_after(script, "#!")) {
        layout_add_file(&command->tools, SCRIPT_PATH, S_IFREG | 0755, script, strlen(script));
        strv_add(args, SCRIPT_PATH);
    } else if (script) {
        strv_add(args, script);
    } else {
        strv_addf(args, "%s%s", instruction->rest, instruction->heredoc_lines);
    }
}

/* Its image is the stored one beneath the stage, so no step can change what @apt stands for. */
static int choose_policy(const Step *step, Policy **out, Error *error) {
    const Policy *granted = step->build->request->policy;
    Policy *policy = *out = policy_copy(granted);
    const char *user = json_text_at(step->stage->config, "User");
    cleanup_free char *cwd = stage_path(step->stage, ".");
    cleanup_json json_t *keys =
        json_pack("{ss ss ss}", "user", user[0] ? user : "root", "cwd", cwd, "image",
                  step->stage->base ? step->stage->base->name : SCRATCH_IMAGE);
    if (streq(instruction_flag(step->instruction, "network") ?: "", "none"))
        json_object_update_new(keys, json_pack("{s{s[]} s[]}", "network", "allow", "credentials"));
    TRY(policy_apply_json(policy, keys, NULL, error));
    strv_clear(&policy->env);
    step_variables(step, &policy->env);
    env_merge(&policy->env, &granted->env);
    return policy_finish(policy, error);
}

static int fill_mounts(Step *step, StepCommand *command, Error *error) {
    TRY(stack_hold_all(&command->layers, &step->stage->layers.ids, error));
    STRV_FOREACH (flag, &step->instruction->flags) {
        cleanup(run_mount_clear) RunMount mount = {0};
        const char *options = text_after(flag, "mount=");
        if (options &&
            (run_mount_parse(options, &mount, error) < 0 ||
             step_fill_mount(step, &mount, &command->layers, &command->mounted, error) < 0))
            return fail_prefix(error, "--mount");
    }
    return 0;
}

static void make_key(const Step *step, const StepCommand *command,
                     char key[static SHA256_HEX_SIZE]) {
    const Policy *policy = command->request.policy;
    cleanup_json json_t *all = policy_to_json(policy, POLICY_FULL);
    cleanup_buf Buf facts = {0};
    put_string(&facts, "RUN");
    put_strv(&facts, &command->request.args);
    put_layout(&facts, &command->tools);
    put_strv(&facts, &command->layers.ids);
    put_strv(&facts, &command->mounted);
    put_strv(&facts, &policy->env);
    put_string(&facts, policy->user);
    put_string(&facts, policy->cwd);
    for (size_t i = 0; i < COUNT(GRANTS); i++)
        json_append(&facts, json_object_get(all, GRANTS[i]) ?: json_null(),
                    JSON_SORT_KEYS | JSON_ENCODE_ANY);
    layer_key(step->build, &step->stage->layers, &facts, key);
}

static int drop_mounts(const Draft *draft, const Strv *mounted, Error *error) {
    cleanup(copy_job_clear) CopyJob job = {0};
    cleanup_json json_t *answer = NULL;
    strv_extend(&job.dropped, mounted);
    return mounted->count ? layer_run_copier(draft, &job, &answer, error) : 0;
}

static int run_afresh(Step *step, StepCommand *command, const char *key, Error *error) {
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(layer_open_draft(step->build, &draft, error));
    cleanup_free char *folder = path_join(draft.path, JOB_STORAGE);
    StepRoot root = {&command->layers.ids, step->stage->base ? step->stage->base->root : folder,
                     folder};
    TRY(sandboxed_run(step->build, &command->request, &root, &command->tools, error));
    TRY(drop_mounts(&draft, &command->mounted, error));
    return layer_keep(&draft, key, &step->stage->layers, NULL, error);
}

int step_command(Step *step, Error *error) {
    cleanup(step_command_clear)
        StepCommand command = {.request.who = xstrdup(step->build->request->tenant ?: "build")};
    char key[SHA256_HEX_SIZE];
    choose_arguments(step, &command);
    TRY(choose_policy(step, &command.request.policy, error));
    TRY(fill_mounts(step, &command, error));
    make_key(step, &command, key);
    int cached = layer_reuse(step->build, key, &step->stage->layers, NULL, error);
    TRY(cached);
    step_announce(step, cached);
    return cached ? 0 : run_afresh(step, &command, key, error);
}
