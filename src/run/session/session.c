/* Where packages will be in their cache is known before they are there, so the plan is finished at
 * once and only the start waits. The struct lasts until it is released and its sandbox has gone. */
#include "run/session/session.h"

#include "base/alloc.h"
#include "base/path.h"
#include "run/plan/prepared.h"
#include "run/session/context_saving.h"

/* An image in format 1 is copied into a layer once, when a writable root first needs one. */
typedef struct LayerJob {
    Session *session; /* NULL once its sandbox has gone */
    Task *task;
    char *image;
    Error failure;
} LayerJob;

void session_sweep_snapshots(Engine *engine) {
    helper_order_start(SNAPSHOT_HELPER, engine, "", json_pack("{ss}", "do", "sweep"), NULL, NULL);
}

static void session_free(Session *session) {
    contexts_free(session->contexts);
    session->engine->packages->free(session->packages);
    strv_clear(&session->held_packages);
    origin_clear(&session->origin);
    change_set_clear(&session->changes);
    sandbox_unref(session->sandbox);
    free(session);
}

static void on_sealed(void *arg, const Buf *answer, const Error *why) {
    Session *session = arg;
    change_set_clear(&session->changes);
    if (session->sealed)
        session->sealed(session->progress_arg, answer, why);
    session_unref(session);
}

static void on_gone(void *arg, const Error *why) {
    Session *session = arg;
    sandbox_unwatch(session->sandbox, &session->watcher);
    session->gone = true;
    ports_close(&session->ports);
    if (session->layer_job) {
        session->layer_job->session = NULL;
        task_cancel(session->layer_job->task);
    }
    session->engine->packages->free(TAKE(session->packages));
    if (origin_clear(&session->origin))
        session_sweep_snapshots(session->engine);
    if (session->is_replaced)
        change_set_clear(&session->changes);
    if (session->changes.path)
        helper_order_start(CHANGES_HELPER, session->engine, session->changes.who,
                           json_pack("{ss ss}", "do", "seal", "id", session->changes.id), on_sealed,
                           session_ref(session));
    if (session->references == 0)
        session_free(session);
}

static void on_ready(void *arg) {
    ports_start(&((Session *)arg)->ports);
}

static void start_if_ready(Session *session) {
    if (session->start_wanted && !session->layer_job &&
        session->engine->packages->are_ready(session->packages))
        sandbox_start(session->sandbox);
}

static void on_install_progress(void *arg, const char *line) {
    Session *session = arg;
    if (session->progress)
        session->progress(session->progress_arg, line);
}

static void on_prepared(void *arg, const Error *why) {
    Session *session = arg;
    if (why)
        sandbox_fail(session->sandbox, why);
    else
        start_if_ready(session);
}

static int add_packages(Session *session, const SessionSpec *spec, Plan *plan, Error *error) {
    static const PackagesHandler handler = {on_install_progress, on_prepared};
    const PackageSupplier *supplier = session->engine->packages;
    PackageOrder order = {spec->package_policy ?: spec->plan.policy, spec->plan.runtime,
                          spec->packages};
    TRY(supplier->order(session->engine, &order, &handler, session, &session->packages, error));
    supplier->add_to_plan(session->packages, plan);
    supplier->note_held(session->packages, &session->held_packages);
    return 0;
}

static void make_layers(void *arg) {
    LayerJob *job = arg;
    cleanup(image_close_p) Image *image = NULL;
    Error error;
    if (image_open(job->image, &image, &error) < 0 || image_load_layers(image, &error) < 0)
        job->failure = error;
}

static void on_layers_made(void *arg, bool cancelled) {
    LayerJob *job = arg;
    if (job->session) {
        job->session->layer_job = NULL;
        on_prepared(job->session, job->failure.code ? &job->failure : NULL);
    }
    free(job->image);
    free(job);
}

static void order_layers(Session *session, const char *image) {
    LayerJob *job = session->layer_job = NEW(LayerJob);
    *job = (LayerJob){session, .image = xstrdup(image)};
    job->task = task_submit(session->engine->supervisor.workers, "layers", make_layers,
                            on_layers_made, job);
}

static int open_changes(Session *session, const char *id, const char *who, Plan *plan,
                        Error *error) {
    Layout *layout = &plan->layout;
    ChangeSet *set = &session->changes;
    layout->reviews_changes = session->engine->reviewed;
    layout->changes = xstrdup(session->engine->reviewed);
    if (layout->reviews_changes)
        return 0;
    TRY(disk_check_host(error));
    *set =
        (ChangeSet){xstrdup(id), .project = xstrdup(plan->policy->project),
                    .who = xstrdup(who ?: ""), .backend = xstrdup(plan->backend->name), .live = -1};
    for (size_t i = 0; i < layout->mount_count; i++)
        if (layout->mounts[i].flags & MOUNT_REPOSITORY)
            set->repository = xstrdup(layout->mounts[i].source);
    if (session->origin.from)
        set->started_ns = (uint64_t)json_integer_value(
            json_object_get(session->origin.from->record, "project_started_ns"));
    strv_extend(&set->hide, &plan->policy->hide);
    TRY(change_set_create(set, error));
    layout->changes = xstrdup(set->path);
    return 0;
}

/* Empties `plan`. */
static int make_sandbox(Session *session, const SessionSpec *spec, Plan *plan, Error *error) {
    Engine *engine = session->engine;
    SandboxOrigin origin = spec->origin;
    if (spec->from || spec->can_be_saved || plan->long_lived)
        TRY(origin_add_to_plan(&session->origin, spec->from, plan, error));
    if (session->origin.unloaded) {
        origin.fill = origin_load;
        origin.fill_arg = &session->origin;
    }
    if (spec->saves_python) {
        runtime_add_drivers(DRIVE_SAVED, &plan->layout);
        origin_add_saver(plan);
    }
    if (spec->saved_python)
        origin_add_restorer(plan, spec->saved_python);
    prepared_mount_trees(plan);
    bool lacks_layers = plan->lacks_layers;
    char id[ID_SIZE];
    engine_new_id(engine, id);
    if (plan->policy->project)
        TRY(open_changes(session, spec->id ?: id, spec->who, plan, error));
    TRY(sandbox_new(&engine->supervisor, spec->id ?: id, plan, &origin, &session->sandbox, error));
    if (lacks_layers)
        order_layers(session, spec->plan.policy->image);
    return 0;
}

int session_new(Engine *engine, const SessionSpec *spec, Session **out, Error *error) {
    Session *session = NEW(Session);
    *session = (Session){engine, .references = 1, .changes = CHANGE_SET_INIT,
                         .watcher = {.ready = on_ready, .gone = on_gone, .arg = session}};
    cleanup(plan_clear) Plan plan = {0};
    if (plan_draw(engine->languages, engine->limiter, engine->system, &spec->plan, &plan, error) <
            0 ||
        add_packages(session, spec, &plan, error) < 0 ||
        make_sandbox(session, spec, &plan, error) < 0) {
        if (session->changes.path)
            remove_tree(AT_FDCWD, session->changes.path);
        session_free(session);
        return error_negative(-error->code);
    }
    session->contexts = contexts_new(engine, session->sandbox);
    if (spec->from && spec->plan.long_lived)
        contexts_restore(session->contexts, engine->languages,
                         json_object_get(spec->from->record, "contexts"));
    if (spec->from && spec->id && session->changes.path)
        helper_order_start(CHANGES_HELPER, engine, "", json_pack("{ss}", "do", "sweep"), NULL,
                           NULL);
    session->ports.sandbox = session->origin.sandbox = session->sandbox;
    sandbox_watch(session->sandbox, &session->watcher);
    *out = session;
    return 0;
}

int session_publish(Session *session, Error *error) {
    STRV_FOREACH (text, &sandbox_policy(session->sandbox)->publish) {
        Publication where;
        Port *port;
        TRY(publication_parse(text, &where, error));
        TRY(ports_open(&session->ports, where.port, &where, &port, error));
    }
    return 0;
}

void session_start(Session *session) {
    session->start_wanted = true;
    start_if_ready(session);
}

Session *session_ref(Session *session) {
    session->references++;
    return session;
}

void session_unref(Session *session) {
    if (!session || --session->references > 0)
        return;
    if (!session->gone)
        sandbox_kill(session->sandbox);
    else
        session_free(session);
}
