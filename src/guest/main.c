/* hutch-init: PID 1 of every sandbox. Its channel is descriptors 0 and 1.
 *
 * The modes that are defined in confine/ start on the host, with the caller's rights. All else in
 * this folder runs inside the sandbox. */
#include <stdio.h>

#include "confine/ids/identity.h"
#include "confine/launch/launcher.h"
#include "confine/launch/runsc.h"
#include "confine/launch/template.h"
#include "guest/gvisor.h"
#include "guest/serve.h"
#include "guest/vm.h"
#include "wire/launch.h"

/* Docker or Podman has built the sandbox already. */
static int enter_container(Handover *out, Error *error) {
    fputs(CONTAINER_GREETING, stderr);
    identity_accept_mapped_root(); /* see backend/docker/keeper/rootless.c */
    out->oom_score = open_oom_score();
    return 0;
}

static const struct {
    const char *name;
    int (*enter)(Handover *out, Error *error); /* returns in the sandbox's PID 1 */
} MODES[] = {
    {"native", launcher_enter},
    {"container", enter_container},
    {"runsc", runsc_enter},
    {"gvisor", gvisor_enter},
    {"vm", vm_enter},
    {"template", template_enter},
    {"gvisor-root", gvisor_enter_as_root},
};

static int run(const char *mode, Error *error) {
    for (size_t i = 0; i < COUNT(MODES); i++)
        if (streq(mode, MODES[i].name)) {
            Handover handover = HANDOVER_NONE;
            TRY(MODES[i].enter(&handover, error));
            return serve(&handover, error);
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
