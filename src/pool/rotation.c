#include "pool/rotation.h"

#include <sys/stat.h>

#include "backend/native/template.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "pool/interpreter.h"
#include "run/driver.h"
#include "run/plan/planner.h"

/* Forks of one template share its address layout and hash seed, so none serves for long. */
#define FORKS_MAX 1000
#define AGE_MAX_MS (300 * 1000.0)

static const unsigned char FORK_LIBRARY[] = {
#include "fork_library.inc"
};

/* Outlives its Rotation if the process does. */
typedef struct Generation {
    Engine *engine;
    Rotation *rotation; /* NULL once retired */
    Template *template;
    double born_ms;
    unsigned forks;
} Generation;

struct Rotation {
    WarmSpec spec;
    Generation *current, *next; /* the one that is ready, and the one that is starting */
    const RotationHandler *handler;
    void *arg;
};

static void retire(Generation *generation) {
    if (!generation)
        return;
    generation->rotation = NULL;
    template_retire(generation->template);
}

static void on_ready(void *arg) {
    Generation *generation = arg;
    Rotation *rotation = generation->rotation;
    retire(rotation->current);
    rotation->current = TAKE(rotation->next);
    generation->born_ms = clock_ms();
    rotation->handler->ready(rotation->arg);
}

static void on_gone(void *arg, const Error *why) {
    cleanup_free Generation *generation = arg;
    Rotation *rotation = generation->rotation;
    generation->engine->supervisor.sandbox_count--;
    if (!rotation)
        return;
    *(rotation->current == generation ? &rotation->current : &rotation->next) = NULL;
    rotation->handler->failed(rotation->arg, why);
}

static int start_generation(Rotation *rotation, Error *error) {
    const WarmSpec *warm = &rotation->spec;
    Engine *engine = warm->engine;
    char id[ID_SIZE];
    engine_new_id(engine, id);
    cleanup(plan_clear) Plan plan = {0};
    PlanSpec wanted = {warm->policy, warm->runtime, .pooled = true};
    TRY(plan_draw(engine->languages, engine->limiter, engine->system, &wanted, &plan, error));
    plan_put_id(&plan, id);
    runtime_add_drivers(DRIVE_TEMPLATE, &plan.layout);
    layout_add_file(&plan.layout, RUNTIME_LIB "/fork.so", S_IFREG | 0644, FORK_LIBRARY,
                    sizeof FORK_LIBRARY);
    cleanup(command_clear) Command command = {0};
    TRY(interpreter_command(warm->runtime, warm->policy, warm->runtime->language->source_name,
                            &plan.env, &command, error));
    cleanup_buf Buf request = {0};
    driver_put(&request, 't', RUNTIME_LIB "/fork.so");
    driver_put_all(&request, 'p', warm->preload);
    put_u8(&request, 0);

    cleanup_free Generation *generation = NEW(Generation);
    *generation = (Generation){.engine = engine, .rotation = rotation};
    TemplateSpec spec = {
        .base = engine->base,
        .limiter = engine->limiter,
        .id = id,
        .policy = warm->policy,
        .layout = &plan.layout,
        .command = &command,
        .request = &request,
        .ready = on_ready,
        .gone = on_gone,
        .arg = generation,
    };
    TRY(template_start(&spec, &generation->template, error));
    engine->supervisor.sandbox_count++;
    rotation->next = TAKE(generation);
    return 0;
}

int rotation_tend(Rotation *rotation, Error *error) {
    const Generation *current = rotation->current;
    bool due =
        !current || current->forks >= FORKS_MAX || clock_ms() - current->born_ms > AGE_MAX_MS;
    return due && !rotation->next ? start_generation(rotation, error) : 0;
}

bool rotation_kill_if_stopped(Rotation *rotation) {
    if (!rotation->current || !template_is_stopped(rotation->current->template))
        return false;
    template_kill(rotation->current->template);
    return true;
}

Template *rotation_use(Rotation *rotation) {
    if (!rotation->current || rotation_kill_if_stopped(rotation))
        return NULL;
    rotation->current->forks++;
    return rotation->current->template;
}

Rotation *rotation_new(const WarmSpec *spec, const RotationHandler *handler, void *arg) {
    Rotation *rotation = NEW(Rotation);
    *rotation = (Rotation){.spec = *spec, .handler = handler, .arg = arg};
    return rotation;
}

void rotation_free(Rotation *rotation) {
    if (!rotation)
        return;
    retire(rotation->current);
    retire(rotation->next);
    free(rotation);
}
