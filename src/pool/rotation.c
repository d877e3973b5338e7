#include "pool/rotation.h"

#include <sys/stat.h>

#include "backend/native/template.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "run/driver.h"
#include "run/plan/planner.h"

/* Forks of one template share its address layout and hash seed, so none serves for long. */
#define FORKS_MAX 1000
#define AGE_MAX_MS (300 * 1000.0)

static const unsigned char FORK_LIBRARY[] = {
#include "fork_library.inc"
};

/* Outlives its Lineage if the process does. */
typedef struct Generation {
    Engine *engine;
    Lineage *lineage; /* NULL once retired */
    Template *template;
    double born_ms;
    unsigned forks;
} Generation;

struct Lineage {
    WarmSpec spec;
    Generation *current, *next; /* the one that is ready, and the one that is starting */
    const LineageHandler *handler;
    void *arg;
};

static void retire(Generation *generation) {
    if (!generation)
        return;
    generation->lineage = NULL;
    template_retire(generation->template);
}

static void on_ready(void *arg) {
    Generation *generation = arg;
    Lineage *lineage = generation->lineage;
    retire(lineage->current);
    lineage->current = TAKE(lineage->next);
    generation->born_ms = clock_ms();
    lineage->handler->ready(lineage->arg);
}

static void on_gone(void *arg, const Error *why) {
    cleanup_free Generation *generation = arg;
    Lineage *lineage = generation->lineage;
    generation->engine->sandbox_count--;
    if (!lineage)
        return;
    *(lineage->current == generation ? &lineage->current : &lineage->next) = NULL;
    lineage->handler->failed(lineage->arg, why);
}

static int start_generation(Lineage *lineage, Error *error) {
    const WarmSpec *warm = &lineage->spec;
    Engine *engine = warm->engine;
    char id[ID_SIZE];
    engine_new_id(engine, id);
    cleanup(blueprint_clear) Blueprint blueprint = {0};
    SandboxSpec sandbox = {warm->policy, warm->runtime, .pooled = true};
    TRY(blueprint_draw(engine, &sandbox, id, &blueprint, error));
    runtime_add_drivers(DRIVE_TEMPLATE, &blueprint.layout);
    layout_add_file(&blueprint.layout, RUNTIME_LIB "/fork.so", S_IFREG | 0644, FORK_LIBRARY,
                    sizeof FORK_LIBRARY);
    cleanup(command_clear) Command command = {0};
    TRY(warm_command(warm, &blueprint.env, &command, error));
    cleanup_buf Buf request = {0};
    driver_put(&request, 't', RUNTIME_LIB "/fork.so");
    driver_put_all(&request, 'p', warm->preload);
    put_u8(&request, 0);

    cleanup_free Generation *generation = NEW(Generation);
    *generation = (Generation){.engine = engine, .lineage = lineage};
    TemplateSpec spec = {
        .base = engine->base,
        .limiter = engine->limiter,
        .id = id,
        .policy = warm->policy,
        .layout = &blueprint.layout,
        .command = &command,
        .request = &request,
        .ready = on_ready,
        .gone = on_gone,
        .arg = generation,
    };
    TRY(template_start(&spec, &generation->template, error));
    engine->sandbox_count++;
    lineage->next = TAKE(generation);
    return 0;
}

int lineage_tend(Lineage *lineage, Error *error) {
    const Generation *current = lineage->current;
    bool due =
        !current || current->forks >= FORKS_MAX || clock_ms() - current->born_ms > AGE_MAX_MS;
    return due && !lineage->next ? start_generation(lineage, error) : 0;
}

bool lineage_kill_if_stopped(Lineage *lineage) {
    if (!lineage->current || !template_is_stopped(lineage->current->template))
        return false;
    template_kill(lineage->current->template);
    return true;
}

Template *lineage_use(Lineage *lineage) {
    if (!lineage->current || lineage_kill_if_stopped(lineage))
        return NULL;
    lineage->current->forks++;
    return lineage->current->template;
}

Lineage *lineage_new(const WarmSpec *spec, const LineageHandler *handler, void *arg) {
    Lineage *lineage = NEW(Lineage);
    *lineage = (Lineage){.spec = *spec, .handler = handler, .arg = arg};
    return lineage;
}

void lineage_free(Lineage *lineage) {
    if (!lineage)
        return;
    retire(lineage->current);
    retire(lineage->next);
    free(lineage);
}
