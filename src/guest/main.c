/* hutch-init: PID 1 of every sandbox. Its channel is descriptors 0 and 1. */
#include <stdio.h>

#include "confine/launcher.h"
#include "confine/template.h"
#include "guest/exec.h"
#include "guest/gvisor.h"
#include "guest/serve.h"
#include "guest/vm.h"
#include "wire/launch.h"

/* An engine has built the sandbox already. */
static int enter_container(Error *error) {
    fputs(CONTAINER_GREETING, stderr);
    exec_prepare();
    return 0;
}

static const struct {
    const char *name;
    int (*enter)(Error *error); /* returns in the sandbox's PID 1 */
} MODES[] = {
    {"native", native_enter}, {"container", enter_container},
    {"runsc", gvisor_launch}, {"gvisor", gvisor_enter},
    {"vm", vm_enter},         {"template", template_enter},
};

static int run(const char *mode, Error *error) {
    for (size_t i = 0; i < COUNT(MODES); i++)
        if (streq(mode, MODES[i].name)) {
            TRY(MODES[i].enter(error));
            return serve(error);
        }
    return fail(error, EINVAL, "this program is started by hutch, not by hand");
}

int main(int argc, char **argv) {
    Error error;
    if (run(argc == 2 ? argv[1] : "", &error) == 0)
        return 0;
    fprintf(stderr, "hutch-init: %s\n", error.message);
    return 1;
}
