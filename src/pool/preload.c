#include "pool/preload.h"

#include "pool/fit.h"
#include "pool/saved_python.h"
#include "pool/warm.h"

static const char *obstacle_to(const Run *run) {
    const Policy *policy = run->request.policy;
    STRV_FOREACH (assignment, &policy->env)
        if (variable_is_read_early(assignment, &policy->preload))
            return "it sets a variable that Python or a module may read as it starts";
    return run->request.terminal.wanted ? "it has a terminal"
                                        : saved_python_obstacle(run->engine, policy);
}

bool preload_take(SandboxSupplier *supplier, Run *run) {
    RunRequest *request = &run->request;
    Policy *policy = request->policy;
    if (!policy->warm || !request->language || !language_is_python(request->language))
        return false;
    const char *obstacle = obstacle_to(run);
    if (obstacle) {
        warm_excuse(run, obstacle);
        return false;
    }
    const WarmSpec spec = {
        run->engine,         policy,           &run->runtime,       &policy->preload,
        .interpreter = true, .is_saved = true, .who = request->who, .packages = &request->packages};
    Warm *warm;
    /* A cold start says what is wrong, if that fails too. */
    if (warm_new(&spec, NULL, NULL, &warm, &(Error){0}) < 0)
        return false;
    warm_hand_over(warm, run);
    return true;
}
