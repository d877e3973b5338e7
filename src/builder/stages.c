#include "builder/stages.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "builder/command.h"
#include "builder/dockerfile/expand.h"
#include "builder/files.h"
#include "builder/images.h"
#include "builder/settings.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define IMAGES_MAX 128
/* The store's bound on a record, less room for what else is in it. */
#define CONFIG_BYTES_MAX (STORE_RECORD_MAX / 2)

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#else
#define ARCHITECTURE "arm64"
#endif
#define PLATFORM "linux/" ARCHITECTURE

static int (*const HANDLERS[KEYWORD_COUNT])(Step *step, Error *error) = {
    [KEYWORD_ADD] = step_copy,
    [KEYWORD_ARG] = step_arg,
    [KEYWORD_CMD] = step_cmd,
    [KEYWORD_COPY] = step_copy,
    [KEYWORD_ENTRYPOINT] = step_entrypoint,
    [KEYWORD_ENV] = step_env,
    [KEYWORD_EXPOSE] = step_expose,
    [KEYWORD_HEALTHCHECK] = step_healthcheck,
    [KEYWORD_LABEL] = step_label,
    [KEYWORD_MAINTAINER] = step_maintainer,
    [KEYWORD_ONBUILD] = step_onbuild,
    [KEYWORD_RUN] = step_command,
    [KEYWORD_SHELL] = step_shell,
    [KEYWORD_STOPSIGNAL] = step_stopsignal,
    [KEYWORD_USER] = step_user,
    [KEYWORD_VOLUME] = step_volume,
    [KEYWORD_WORKDIR] = step_workdir,
};

/* A stage that another one needs has named its own line. */
static int blame(const Instruction *instruction, Error *error) {
    return text_after(error->message, "line ") ? error_negative(-error->code)
                                               : fail_prefix(error, "line %u", instruction->line);
}

static int check_config(const Stage *stage, Error *error) {
    size_t bytes = json_dumpb(stage->config, NULL, 0, JSON_COMPACT);
    STRV_FOREACH (assignment, &stage->env)
        bytes += strlen(assignment);
    return bytes > CONFIG_BYTES_MAX
               ? fail(error, E2BIG, "the image's configuration is larger than 512 KB")
               : 0;
}

static int carry_out(Step step, Error *error) {
    TRY(HANDLERS[step.instruction->keyword](&step, error));
    step_announce(&step, false);
    return check_config(step.stage, error);
}

/* Those that the base image's ONBUILD instructions left. They pass to no further image. */
static int run_triggers(Build *build, Stage *stage, Error *error) {
    cleanup_json json_t *triggers = json_incref(json_object_get(stage->config, "OnBuild"));
    json_object_del(stage->config, "OnBuild");
    for (size_t i = 0; i < json_array_size(triggers); i++) {
        const char *text = json_c_string(json_array_get(triggers, i)) ?: "";
        cleanup(dockerfile_clear) Dockerfile file = {0};
        if (dockerfile_parse_trigger(text, &file, error) < 0 ||
            carry_out((Step){build, stage, file.instructions, file.escape, 1}, error) < 0)
            return fail_prefix(error, "the base image's ONBUILD %.60s", text);
    }
    return 0;
}

static int check_platform(const Scope *globals, const Instruction *from, Error *error) {
    cleanup_free char *platform = NULL;
    TRY(expand_word(globals, instruction_flag(from, "platform") ?: "", &platform, error));
    const char *architecture = text_after(platform, "linux/") ?: platform;
    const char *variant = text_after(architecture, ARCHITECTURE);
    if (!platform[0] || streq(platform, "linux") || (variant && strchr("/", variant[0])))
        return 0;
    return fail(error, EOPNOTSUPP, "the platform %.60s is not supported; this host is " PLATFORM,
                platform);
}

static int find_named(Build *build, const Stage *user, const char *name, const Stage **out,
                      Error *error);

static int begin(Build *build, Stage *stage, Error *error) {
    Scope globals = {&build->global_args, build->file.escape};
    cleanup_free char *name = NULL;
    const Stage *base;
    TRY(check_platform(&globals, stage->from, error));
    TRY(expand_word(&globals, stage->from->words.items[0], &name, error));
    if (!name[0])
        return fail(error, EINVAL, "the image's name is empty; is an ARG before FROM not set?");
    TRY(find_named(build, stage, name, &base, error));
    step_announce(&(Step){build, stage, stage->from, .number = 1}, false);
    TRY(stack_hold_all(&stage->layers, &base->layers.ids, error));
    stage->base = base->base;
    stage->config = json_deep_copy(base->config);
    json_object_del(stage->config, "Env");
    strv_extend(&stage->args, &base->args);
    strv_extend(&stage->env, &base->env);
    if (!env_get(&stage->env, "PATH"))
        env_put(&stage->env, "PATH=" DEFAULT_PATH);
    return run_triggers(build, stage, error);
}

static int build_stage(Build *build, Stage *stage, Error *error) {
    if (stage->built)
        return 0;
    if (begin(build, stage, error) < 0)
        return blame(stage->from, error);
    for (size_t i = 1; i < stage->length; i++)
        if (carry_out((Step){build, stage, stage->from + i, build->file.escape, i + 1}, error) < 0)
            return blame(stage->from + i, error);
    stage->built = true;
    return 0;
}

static Stage *add_stage(Build *build, const Instruction *from, const char *name) {
    Stage *stage = *APPEND(build->stages, build->stage_count) = NEW(Stage);
    *stage = (Stage){from, .name = xstrdup(name)};
    return stage;
}

static Stage *stage_called(const Build *build, const char *name) {
    for (size_t i = 0; i < build->stage_count; i++) {
        Stage *stage = build->stages[i];
        if (stage->from && stage->name && strcasecmp(stage->name, name) == 0)
            return stage;
    }
    return NULL;
}

static int find_image(Build *build, const char *name, const Stage **out, Error *error) {
    size_t images = 0;
    for (size_t i = 0; i < build->stage_count; i++) {
        *out = build->stages[i];
        images += !(*out)->from;
        if (!(*out)->from && streq((*out)->name, name))
            return 0;
    }
    if (images == IMAGES_MAX)
        return fail(error, E2BIG, "more than %d images are used", IMAGES_MAX);
    Stage *stage = add_stage(build, NULL, name);
    *out = stage;
    return stage_load_image(build, stage, error);
}

/* As FROM reads a name. `FROM node AS node` means the image. */
static int find_named(Build *build, const Stage *user, const char *name, const Stage **out,
                      Error *error) {
    Stage *stage = stage_called(build, name);
    if (!stage || stage->from >= user->from)
        return find_image(build, name, out, error);
    *out = stage;
    return build_stage(build, stage, error);
}

/* As --from reads one, which may also be a stage's number. */
static int find_stage(Build *build, const Stage *user, const char *name, const Stage **out,
                      Error *error) {
    uint64_t index;
    bool numbered = text_to_u64(name, UINT64_MAX, &index);
    Stage *stage = !numbered                    ? stage_called(build, name)
                   : index < build->stage_count ? build->stages[index]
                                                : NULL;
    if (!stage && !numbered)
        return find_image(build, name, out, error);
    if (!stage || !stage->from || stage->from >= user->from)
        return fail(error, EINVAL, "no stage %.100s comes before this one", name);
    *out = stage;
    return build_stage(build, stage, error);
}

static int read_global_args(Build *build, Error *error) {
    Stage outside = {0};
    for (const char *const *side = (const char *[]){"BUILD", "TARGET", NULL}; *side; side++) {
        env_putf(&outside.args, "%sPLATFORM=" PLATFORM, *side);
        env_putf(&outside.args, "%sOS=linux", *side);
        env_putf(&outside.args, "%sARCH=" ARCHITECTURE, *side);
        env_putf(&outside.args, "%sVARIANT=", *side);
    }
    int result = 0;
    for (const Instruction *at = build->file.instructions; !result && at->keyword == KEYWORD_ARG;
         at++)
        if (step_arg(&(Step){build, &outside, at, build->file.escape}, error) < 0)
            result = blame(at, error);
    build->global_args = outside.args;
    return result;
}

int stages_build(Build *build, const Stage **out, Error *error) {
    const char *target = build->request->target;
    Stage *stage = NULL;
    build->find_stage = find_stage;
    for (size_t i = 0; i < build->file.count; i++) {
        const Instruction *at = &build->file.instructions[i];
        if (at->keyword == KEYWORD_FROM)
            stage = add_stage(build, at, at->words.items[1]);
        if (stage)
            stage->length++;
    }
    *out = stage = target ? stage_called(build, target) : stage;
    if (!stage)
        return fail(error, EINVAL, "it has no stage called \"%.100s\"", target);
    TRY(read_global_args(build, error));
    return build_stage(build, stage, error);
}
