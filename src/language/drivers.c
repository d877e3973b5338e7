/* The programs that keep an interpreter alive between calls, or waiting in a pool. */
#include <sys/stat.h>

#include "language/runtime.h"

static const unsigned char REQUEST_PY[] = {
#include "hutch_request.py.inc"
};
static const unsigned char CONTEXT_PY[] = {
#include "hutch_context.py.inc"
};
static const unsigned char SAVING_PY[] = {
#include "hutch_saving.py.inc"
};
static const unsigned char DESCRIPTORS_PY[] = {
#include "hutch_descriptors.py.inc"
};
static const unsigned char IPYTHON_PY[] = {
#include "hutch_ipython.py.inc"
};
static const unsigned char CHARTS_PY[] = {
#include "hutch_charts.py.inc"
};
static const unsigned char CONTEXT_JAVA[] = {
#include "Context.java.inc"
};
static const unsigned char CONTEXT_R[] = {
#include "context.R.inc"
};
static const unsigned char CONTEXT_R_BASH[] = {
#include "context_r.bash.inc"
};
static const unsigned char CONTEXT_JS[] = {
#include "context.cjs.inc"
};
static const unsigned char CELL_JS[] = {
#include "cell.cjs.inc"
};
static const unsigned char CONTEXT_BASH[] = {
#include "context.bash.inc"
};
static const unsigned char POOLED_PY[] = {
#include "hutch_pooled.py.inc"
};
static const unsigned char MEMORY_PY[] = {
#include "hutch_memory.py.inc"
};
static const unsigned char SAVED_PY[] = {
#include "hutch_saved.py.inc"
};
static const unsigned char TEMPLATE_PY[] = {
#include "hutch_template.py.inc"
};

static const struct {
    const char *path;
    const unsigned char *contents;
    size_t size;
    unsigned uses;
} FILES[] = {
    {RUNTIME_LIB "/hutch_request.py", REQUEST_PY, sizeof REQUEST_PY, DRIVE_CONTEXTS | DRIVE_POOLED},
    {RUNTIME_LIB "/hutch_context.py", CONTEXT_PY, sizeof CONTEXT_PY, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/hutch_saving.py", SAVING_PY, sizeof SAVING_PY, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/hutch_descriptors.py", DESCRIPTORS_PY, sizeof DESCRIPTORS_PY, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/hutch_ipython.py", IPYTHON_PY, sizeof IPYTHON_PY, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/hutch_charts.py", CHARTS_PY, sizeof CHARTS_PY, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/Context.java", CONTEXT_JAVA, sizeof CONTEXT_JAVA, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/context.R", CONTEXT_R, sizeof CONTEXT_R, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/context_r.bash", CONTEXT_R_BASH, sizeof CONTEXT_R_BASH, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/context.cjs", CONTEXT_JS, sizeof CONTEXT_JS, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/cell.cjs", CELL_JS, sizeof CELL_JS, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/context.bash", CONTEXT_BASH, sizeof CONTEXT_BASH, DRIVE_CONTEXTS},
    {RUNTIME_LIB "/hutch_pooled.py", POOLED_PY, sizeof POOLED_PY, DRIVE_POOLED},
    {RUNTIME_LIB "/hutch_memory.py", MEMORY_PY, sizeof MEMORY_PY, DRIVE_CONTEXTS | DRIVE_SAVED},
    {RUNTIME_LIB "/hutch_saved.py", SAVED_PY, sizeof SAVED_PY, DRIVE_SAVED},
    {RUNTIME_LIB "/hutch_template.py", TEMPLATE_PY, sizeof TEMPLATE_PY, DRIVE_TEMPLATE},
};

void runtime_add_drivers(unsigned uses, Layout *layout) {
    for (size_t i = 0; i < COUNT(FILES); i++)
        if (FILES[i].uses & uses)
            layout_add_file(layout, FILES[i].path, S_IFREG | 0644, FILES[i].contents,
                            FILES[i].size);
}

/* The JVM and its compiler need room beside the heap. Without the second JIT compiler it starts in
 * half the time. */
static void add_java_arguments(const Policy *policy, Strv *argv) {
    strv_split(argv,
               "-XX:+UseSerialGC -XX:-UsePerfData -XX:MaxRAMPercentage=50 -XX:TieredStopAtLevel=1 "
               "--add-opens=java.base/java.io=ALL-UNNAMED "
               "--add-opens=java.base/java.util=ALL-UNNAMED",
               " ");
    strv_addf(argv, "-XX:MaxRAM=%jum", (uintmax_t)policy->memory_mb);
    strv_addf(argv, "-XX:ActiveProcessorCount=%u", runtime_threads(policy));
    strv_add(argv, RUNTIME_LIB "/Context.java");
}

void runtime_driver_command(const Runtime *runtime, const Policy *policy, const char *own_dir,
                            Strv *argv) {
    const char *driver = runtime->language->driver;
    if (streq(driver, "r")) {
        strv_split(argv, "bash " RUNTIME_LIB "/context_r.bash start", " ");
        strv_add(argv, own_dir);
        strv_add(argv, runtime->program);
        return;
    }
    strv_add(argv, runtime->program);
    if (streq(driver, "python")) {
        strv_add(argv, RUNTIME_LIB "/hutch_context.py");
    } else if (streq(driver, "bash")) {
        strv_add(argv, RUNTIME_LIB "/context.bash");
    } else if (streq(driver, "java")) {
        add_java_arguments(policy, argv);
    } else {
        strv_add(argv, RUNTIME_LIB "/context.cjs");
        strv_addf(argv, "--%s", driver);
    }
    strv_add(argv, own_dir);
}
