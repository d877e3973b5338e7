/* The kernel answers EPERM for many reasons and names none, so the likely one is read from the
 * host's settings. That happens only after something has really failed. */
#include "backend/host.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "limits/procfs.h"

const char HOST_PROC_OBSTACLE[] =
    "Parts of /proc are covered here, as container engines do, and then Linux allows no fresh one. "
    "Start the container with `--security-opt systempaths=unconfined` (Docker), `--security-opt "
    "unmask=ALL` (Podman) or `procMount: Unmasked` (Kubernetes)";

static const char CONTAINER_OBSTACLE[] =
    "This is a container, and its seccomp or AppArmor profile refuses user namespaces. Start it "
    "with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
    "systempaths=unconfined`; it needs neither --privileged nor any capability";

static const struct {
    const char *file, *key;
    uint64_t value;
    bool spares_root, in_container;
    const char *text;
} OBSTACLES[] = {
    {"proc/sys/user/max_user_namespaces", "", 0,
     .text = "User namespaces are switched off. Run `sudo sysctl user.max_user_namespaces=65536`, "
             "and put that setting in /etc/sysctl.d to keep it"},
    {"proc/sys/kernel/unprivileged_userns_clone", "", 0, .spares_root = true,
     .text =
         "Only root may make user namespaces. Run `sudo sysctl "
         "kernel.unprivileged_userns_clone=1`, and put that setting in /etc/sysctl.d to keep it"},
    {"proc/self/status", "Seccomp:", 2, .in_container = true, .text = CONTAINER_OBSTACLE},
    {"proc/sys/kernel/apparmor_restrict_unprivileged_userns", "", 1, .in_container = true,
     .text = "This is a container, and its host's AppArmor restricts user namespaces, as on Ubuntu "
             "24.04. On the host, load what `hutch doctor --apparmor-profile` prints with `sudo "
             "apparmor_parser --replace`, and start the container with `--security-opt "
             "apparmor=hutch`"},
    {"proc/sys/kernel/apparmor_restrict_unprivileged_userns", "", 1, .spares_root = true,
     .text = "AppArmor restricts user namespaces, as on Ubuntu 24.04. Allow them to hutch alone: "
             "`hutch doctor --apparmor-profile | sudo tee /etc/apparmor.d/hutch && sudo "
             "apparmor_parser --replace /etc/apparmor.d/hutch`"},
    {"proc/self/status", "Seccomp:", 2,
     .text =
         "hutch runs under a seccomp filter, which may refuse namespaces. Start it outside that "
         "sandbox, or in a systemd unit without RestrictNamespaces= and SystemCallFilter="},
};

static const char *const CONTAINER_MARKS[][2] = {
    {"run/secrets/kubernetes.io", "kubernetes"},
    {"run/.containerenv", "podman"},
    {".dockerenv", "docker"},
};

char *host_container(int root) {
    for (size_t i = 0; i < COUNT(CONTAINER_MARKS); i++)
        if (faccessat(root, CONTAINER_MARKS[i][0], F_OK, 0) == 0)
            return xstrdup(CONTAINER_MARKS[i][1]);
    KernelText name;
    if (kernel_text_read(root, "run/systemd/container", &name) && name.data[0])
        return xmemdup(name.data, strcspn(name.data, "\n"));
    /* With --read-only, Podman's tmpfs on /run covers its mark. */
    return xstrdup(getenv("container"));
}

const char *host_namespace_obstacle(int root, bool as_root) {
    cleanup_free char *container = host_container(root);
    for (size_t i = 0; i < COUNT(OBSTACLES); i++) {
        KernelText text;
        uint64_t value;
        if (!(OBSTACLES[i].spares_root && as_root) && (!OBSTACLES[i].in_container || container) &&
            kernel_text_read(root, OBSTACLES[i].file, &text) &&
            kernel_text_number(&text, OBSTACLES[i].key, &value) && value == OBSTACLES[i].value)
            return OBSTACLES[i].text;
    }
    return container ? CONTAINER_OBSTACLE : NULL;
}

/* The first steps of a start that need a namespace, or a capability in one. */
static bool concerns_namespaces(const char *message) {
    static const char *const words[] = {"namespace", "setgroups", "uid_map", "host name",
                                        "cannot bind it"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strstr(message, words[i]))
            return true;
    return false;
}

void host_explain(Error *error) {
    if (error->kind != ERROR_PLAIN)
        return;
    if (error->code != EPERM && error->code != EACCES && error->code != ENOSPC &&
        error->code != ENOSYS)
        return;
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    const char *obstacle = NULL;
    if (strstr(error->message, "mount a /proc"))
        obstacle = HOST_PROC_OBSTACLE;
    else if (concerns_namespaces(error->message))
        obstacle = host_namespace_obstacle(root, geteuid() == 0);
    error_set(error, obstacle ? EPERM : error->code, "%s. %s", error->message,
              obstacle ?: "`hutch doctor` tells what this host lacks");
}
