#include "confine/launch/fork_request.h"

#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "wire/fork.h"
#include "wire/launch.h"
#include "wire/places.h"

int fork_request_prepare(ForkRequest *request, Identity *identity, int *cgroup2, Error *error) {
    int fds[2 + COUNT(request->slots) - FORK_FIRST_CGROUP];
    size_t count = COUNT(fds);
    if (receive_with_fds(LAUNCH_FD, &(char){0}, 1, fds, &count) != 1 || count < 2)
        return fail(error, EPROTO, "hutch named no template");
    cleanup_close int user_namespace = fds[0];
    *request = (ForkRequest){.template = fds[1], .slot_count = FORK_FIRST_CGROUP};
    for (size_t i = 2; i < count; i++)
        request->slots[request->slot_count++] = fds[i];

    /* The uid that root is about to take may not start a child in the cgroup. */
    if (identity->by_root && *cgroup2 >= 0) {
        if (write(request->slots[FORK_FIRST_CGROUP], "0", 1) != 1)
            return fail_errno(error, "cannot enter the sandbox's cgroup");
        close_fd(cgroup2);
    }
    if (setns(user_namespace, CLONE_NEWUSER) < 0)
        return fail_errno(error, "cannot enter the template's user namespace");
    /* The uid that makes a user namespace owns it. */
    TRY(identity_assume(SANDBOX_UID, error));
    /* A change of uid leaves a process's id maps to the host's root, which we no longer are. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot take back the files in /proc");
    if (!identity_is_spare(identity))
        identity->host_uid = identity->host_gid = SANDBOX_UID;
    return 0;
}

static int fill_slots(int *slots, int *socket, Error *error) {
    static const char *const names[] = {FORK_NAMESPACES};
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make a socket for the fork");
    *socket = pair[0];
    slots[FORK_REPLY] = pair[1];
    for (size_t i = 0; i < COUNT(names); i++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/ns/%s", names[i]);
        if ((slots[FORK_FIRST_NAMESPACE + i] = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            return fail_errno(error, "cannot open %s", path);
    }
    return 0;
}

int fork_request_send(ForkRequest *request, int *socket, Error *error) {
    TRY(fill_slots(request->slots, socket, error));
    ssize_t sent = send_with_fds(request->template, "", 1, request->slots, request->slot_count);
    close_fd(&request->template);
    while (request->slot_count > 0)
        close_fd(&request->slots[--request->slot_count]);
    return sent < 0 ? fail(error, EPIPE, "the template has gone") : 0;
}
