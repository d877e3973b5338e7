#include "builder/files.h"

#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/copy/mode.h"
#include "builder/dockerfile/expand.h"
#include "builder/dockerfile/forms.h"
#include "builder/dockerfile/patterns.h"
#include "builder/layer.h"
#include "limits/disk/reserve.h"

typedef struct Copy {
    Step *step;
    CopyJob job;
    Strv source_ids;    /* of the job's source layers */
    bool with_heredocs; /* the instruction's are sources too */
    bool with_folder;   /* so is an empty folder */
    bool quiet;         /* it is a part of a step, and does not speak for it */
    json_t *answer;     /* hutch-copy's */
} Copy;

static void copy_clear(Copy *copy) {
    copy_job_clear(&copy->job);
    strv_clear(&copy->source_ids);
    json_decref(copy->answer);
}

static int spool_heredoc(const Step *step, const Heredoc *heredoc, Spool *spool, Error *error) {
    cleanup_strv Strv variables = {0};
    cleanup_free char *expanded = NULL;
    if (strchr(heredoc->name, '/') || !heredoc->name[strspn(heredoc->name, ".")])
        return fail(error, EINVAL, "\"%.100s\" cannot be a file's name", heredoc->name);
    step_variables(step, &variables);
    if (heredoc->expands)
        TRY(expand_heredoc(&(Scope){&variables}, heredoc->text, &expanded, error));
    const char *text = expanded ?: heredoc->text;
    cleanup_close int fd = memory_file("heredoc", text, strlen(text), error);
    TRY(fd);
    Item item = {heredoc->name, .named = true, .link = "", .fd = fd,
                 .status = {.st_mode = S_IFREG | 0644,
                            .st_size = (off_t)strlen(text),
                            .st_mtim.tv_sec = time(NULL)}};
    return spool_add(spool, &item, error);
}

static int spool_sources(const Copy *copy, Spool *spool, Error *error) {
    const Build *build = copy->step->build;
    const Instruction *instruction = copy->step->instruction;
    if (!copy->job.from_layers)
        TRY(select_items(build->context, &build->ignore, &copy->job.selection, spool_add, spool,
                         error));
    for (size_t i = 0; copy->with_heredocs && i < instruction->heredoc_count; i++)
        TRY(spool_heredoc(copy->step, &instruction->heredocs[i], spool, error));
    Item folder = {".", .link = "", .fd = -1,
                   .status = {.st_mode = S_IFDIR | 0755, .st_mtim.tv_sec = time(NULL)}};
    return copy->with_folder ? spool_add(spool, &folder, error) : 0;
}

/* No hutch-disk watches a copy. It is on the disk twice for a while: as read, and as placed. */
static int find_room(const Build *build, uint64_t *bytes, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    struct statfs host;
    TRY(store_open(&store, error));
    if (fstatfs(store.dir, &host) < 0)
        return fail_errno(error, "cannot look at %s", store.path);
    *bytes = MIN(build->request->policy->disk_mb * MIB, reserve_headroom(&host) / 2);
    return 0;
}

/* Reads the sources, into `fd` unless that is -1, and gives the key of just what it has read. */
static int read_sources(const Copy *copy, const LayerStack *layers, int fd,
                        char key[static SHA256_HEX_SIZE], Error *error) {
    const CopyJob *job = &copy->job;
    Spool spool = {fd, .bytes_max = job->placement.bytes_max};
    char digest[DIGEST_SIZE];
    checksum_start(&spool.checksum, NULL);
    TRY(spool_sources(copy, &spool, error));

    /* The job, less what varies with the place of the store and with the limits. */
    CopyJob essence = {.placement = job->placement,
                       .from_layers = job->from_layers,
                       .source_layers = copy->source_ids,
                       .selection = job->selection};
    essence.placement.bytes_max = 0;
    cleanup_buf Buf facts = {0};
    put_string(&facts, "COPY");
    put_string(&facts, checksum_end(&spool.checksum, digest));
    put_copy_job(&facts, &essence);
    layer_key(copy->step->build, layers, &facts, key);
    return 0;
}

static int copy_afresh(Copy *copy, LayerStack *layers, Error *error) {
    char key[SHA256_HEX_SIZE];
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(layer_open_draft(copy->step->build, &draft, error));
    cleanup_close int spool = openat(draft.dir, JOB_SPOOL, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (spool < 0)
        return fail_errno(error, "cannot write in %s", draft.path);
    TRY(read_sources(copy, layers, spool, key, error));
    close_fd(&spool);
    strv_extend(&copy->job.layers, &layers->paths);
    TRY(layer_run_copier(&draft, &copy->job, &copy->answer, error));
    return layer_keep(&draft, key, layers, copy->answer, error);
}

static int copy_onto(Copy *copy, LayerStack *layers, Error *error) {
    Build *build = copy->step->build;
    Placement *placement = &copy->job.placement;
    char key[SHA256_HEX_SIZE];
    if (placement->mode && placement->mode[0])
        TRY(mode_apply(placement->mode, &(mode_t){0}, error));
    if (strlen(placement->destination) >= PATH_MAX)
        return fail(error, ENAMETOOLONG, "the path %.200s... is too long", placement->destination);
    TRY(find_room(build, &placement->bytes_max, error));
    TRY(read_sources(copy, layers, -1, key, error));
    int cached = layer_reuse(build, key, layers, &copy->answer, error);
    TRY(cached);
    if (!copy->quiet)
        step_announce(copy->step, cached);
    if (!cached)
        TRY(copy_afresh(copy, layers, error));
    build->lost_owners |= json_is_true(json_object_get(copy->answer, "lost_owners"));
    return 0;
}

/* `from` is a stage or an image, not yet expanded; or NULL for the context. */
static int choose_source(Copy *copy, const char *from, Error *error) {
    Step *step = copy->step;
    cleanup_free char *name = NULL;
    const Stage *source;
    if (!from)
        return 0;
    TRY(step_expand(step, from, &name, error));
    TRY(step->build->find_stage(step->build, step->stage, name, &source, error));
    copy->job.from_layers = true;
    strv_extend(&copy->job.source_layers, &source->layers.paths);
    strv_extend(&copy->source_ids, &source->layers.ids);
    return 0;
}

static bool is_on(const Instruction *instruction, const char *flag, bool by_default) {
    const char *value = instruction_flag(instruction, flag);
    return value ? streq(value, "true") : by_default;
}

/* --link only lets Docker reuse a layer in more cases, so it needs nothing here. */
static int read_flags(Copy *copy, Error *error) {
    const Instruction *instruction = copy->step->instruction;
    CopyJob *job = &copy->job;
    TRY(step_expand(copy->step, instruction_flag(instruction, "chown") ?: "", &job->placement.owner,
                    error));
    TRY(step_expand(copy->step, instruction_flag(instruction, "chmod") ?: "", &job->placement.mode,
                    error));
    job->placement.unpacks = is_on(instruction, "unpack", instruction->keyword == KEYWORD_ADD);
    job->selection.parents = is_on(instruction, "parents", false);
    STRV_FOREACH (flag, &instruction->flags)
        if (text_after(flag, "exclude="))
            TRY(patterns_add(&job->selection.exclude, text_after(flag, "exclude="), error));
    return choose_source(copy, instruction_flag(instruction, "from"), error);
}

int step_copy(Step *step, Error *error) {
    cleanup(copy_clear) Copy copy = {step, .with_heredocs = true};
    Strv *sources = &copy.job.selection.sources;
    TRY(step_expand_all(step, &step->instruction->words, sources, error));
    cleanup_free char *given = TAKE(sources->items[sources->count - 1]);
    sources->count--;
    TRY(instruction_check_sources(step->instruction, sources, error));
    if (strv_contains(sources, ""))
        return fail(error, EINVAL, "a source is empty; is a variable not set?");
    cleanup_free char *destination = stage_path(step->stage, given);
    bool is_folder = !given[0] || text_ends_with(given, "/") || streq(path_basename(given), ".");
    copy.job.placement.destination = xasprintf("%s%s", destination, is_folder ? "/" : "");
    TRY(read_flags(&copy, error));
    return copy_onto(&copy, &step->stage->layers, error);
}

/* What is missing of it is made for the stage's USER. */
int step_workdir(Step *step, Error *error) {
    Stage *stage = step->stage;
    cleanup(copy_clear) Copy copy = {step, .with_folder = true};
    cleanup_free char *given = NULL;
    TRY(step_expand(step, step->instruction->rest, &given, error));
    if (!given[0])
        return fail(error, EINVAL, "WORKDIR is empty; is a variable not set?");
    copy.job.placement.destination = stage_path(stage, given);
    copy.job.placement.owner = xstrdup(json_text_at(stage->config, "User"));
    json_object_set_new(stage->config, "WorkingDir",
                        json_from_text(copy.job.placement.destination));
    return copy_onto(&copy, &stage->layers, error);
}

static int expand_option(const Step *step, const RunMount *mount, const char *name,
                         const char *by_default, char **out, Error *error) {
    return step_expand(step, env_get(&mount->options, name) ?: by_default, out, error);
}

static int describe_bind(Copy *copy, const RunMount *mount, const char *target, Error *error) {
    char *source;
    TRY(expand_option(copy->step, mount, "source", ".", &source, error));
    strv_take(&copy->job.selection.sources, source);
    copy->job.placement.destination = xstrdup(target);
    return choose_source(copy, env_get(&mount->options, "from"), error);
}

/* With no owner or mode of its own, any account can write to it. */
static int describe_scratch(Copy *copy, const RunMount *mount, const char *target, Error *error) {
    Placement *placement = &copy->job.placement;
    cleanup_free char *uid = NULL, *gid = NULL;
    TRY(expand_option(copy->step, mount, "uid", "", &uid, error));
    TRY(expand_option(copy->step, mount, "gid", "0", &gid, error));
    TRY(expand_option(copy->step, mount, "mode", uid[0] ? "755" : "1777", &placement->mode, error));
    placement->owner = xasprintf("%s:%s", uid, gid);
    placement->destination = xstrdup(target);
    placement->dresses_destination = copy->with_folder = true;
    return 0;
}

int step_fill_mount(Step *step, const RunMount *mount, LayerStack *layers, Strv *targets,
                    Error *error) {
    cleanup(copy_clear) Copy copy = {step, .quiet = true};
    cleanup_free char *given = NULL;
    TRY(expand_option(step, mount, "target", "", &given, error));
    cleanup_free char *target = stage_path(step->stage, given);
    TRY((mount->binds ? describe_bind : describe_scratch)(&copy, mount, target, error));
    TRY(copy_onto(&copy, layers, error));
    const char *resolved = json_text_at(copy.answer, "destination");
    if (!resolved[0] || streq(resolved, "."))
        return fail(error, EINVAL, "a mount's target cannot be /");
    strv_add(targets, resolved);
    return 0;
}
