/* A rootless Docker has one user namespace for all its containers. There 0 is the user who runs it,
 * and every other id is a subordinate one, which has no right to that user's files. So code that is
 * given mounts or devices is uid 0 inside, without any capability. On the host it is the caller, as
 * under every other backend. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "backend/docker/keeper/keeper.h"
#include "base/alloc.h"
#include "limits/procfs.h"

bool docker_is_rootless(const Keeper *keeper) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(keeper->request.socket);
    if (geteuid() == 0 || keeper_has_podman(keeper) || size >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path, keeper->request.socket, size);
    struct ucred daemon;
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon}) == 0 &&
           daemon.uid == geteuid();
}

/* The socket may have been the caller's own proxy to root's engine. */
int rootless_verify(const Keeper *keeper, pid_t pid, Error *error) {
    if (!keeper->as_engines_root)
        return 0;
    cleanup_free char *path = xasprintf("/proc/%d/status", pid);
    KernelText status;
    uint64_t uid;
    if (kernel_text_read(AT_FDCWD, path, &status) && kernel_text_number(&status, "Uid:", &uid) &&
        uid == geteuid())
        return 0;
    return fail(error, EPERM,
                "Docker's socket is yours, as a rootless engine's is, but its container does not "
                "run as you. Set DOCKER_HOST to the engine's own socket");
}
