/* `hutch sandbox forward`: a port here that leads to one in a sandbox. Each connection is a tunnel
 * through the server, made with the token, and has a process for each direction. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/commands.h"
#include "cli/sandbox/remote.h"
#include "policy/fields/publish.h"

static void copy_until_end(int from, int to) {
    static char block[256 * KIB];
    for (ssize_t got;
         (got = read(from, block, sizeof block)) > 0 && write_all(to, block, (size_t)got) == 0;) {
    }
    shutdown(to, SHUT_WR);
}

static int pass_early_bytes(void *client, const void *data, size_t size, Error *error) {
    write_all(*(int *)client, data, size);
    return 0;
}

static int carry(const char *path, int client, Error *error) {
    int tunnel = -1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    TRY(remote_ask(
        &(RemoteCall){"GET", path, .tunnel = &tunnel, .data = pass_early_bytes, .arg = &client},
        NULL, error));
    pid_t other = fcntl(tunnel, F_SETFL, 0) < 0 ? -1 : fork();
    if (other < 0)
        return fail_errno(error, "cannot carry a connection");
    if (other == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        copy_until_end(client, tunnel);
        return 0;
    }
    copy_until_end(tunnel, client);
    waitpid(other, NULL, 0);
    return 0;
}

int sandbox_forward_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear)
        CommandLine line = {"hutch sandbox forward ID [[ADDR:]HOSTPORT:]PORT",
                            "Carries TCP connections from this machine's loopback to a sandbox's, "
                            "until it is interrupted."};
    int parsed = subcommand_parse(&line, 2, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    Publication where;
    Address address;
    TRY(publication_parse(line.words.items[1], &where, error));
    cleanup_free char *here =
        xasprintf(strchr(where.address, ':') ? "[%s]:%u" : "%s:%u", where.address, where.host_port);
    TRY(address_resolve(here, 0, &address, error));
    cleanup_close int listener = address_listen(&address, error);
    TRY(listener);
    cleanup_free char *ports = remote_sandbox_path(line.words.items[0], "/ports", "");
    cleanup_free char *tunnel = xasprintf("%s/%u/tunnel", ports, where.port);
    cleanup_json json_t *body = json_pack("{si}", "port", where.port);
    TRY(remote_ask(&(RemoteCall){"POST", ports, body}, NULL, error));
    printf("forwarding %s\n", here);
    fflush(stdout);
    signal(SIGCHLD, SIG_IGN);
    while (poll(&(struct pollfd){listener, POLLIN}, 1, -1) >= 0 || errno == EINTR) {
        cleanup_close int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (client >= 0 && fork() == 0) {
            close_fd(&listener);
            _exit(subcommand_exit_status(carry(tunnel, client, error), error));
        }
    }
    return fail_errno(error, "cannot wait for a connection");
}
