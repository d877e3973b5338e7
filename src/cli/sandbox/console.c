/* `hutch console`. The address has no token in it: a browser would keep that in its history. */
#include <stdio.h>

#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "cli/sandbox/remote.h"
#include "server/console/api.h"
#include "server/core/tenant.h"

/* Only a token that this server takes is worth pointing to. */
static void say_how_to_sign_in(const Remote *remote) {
    const RemoteCall call = {"GET", "/v1/host"};
    Remote anonymous = *remote;
    cleanup_free char *token = NULL, *path = NULL;
    Error error;
    anonymous.token = NULL;
    if (remote_call(&anonymous, &call, NULL, &error) == 0)
        return;
    if (remote_call(remote, &call, NULL, &error) < 0 ||
        default_token(false, &token, &path, &error) < 0)
        fputs("hutch: sign in with one of the server's tokens\n", stderr);
    else
        fprintf(stderr, "hutch: sign in with the token in %s\n", path ?: "HUTCH_TOKEN");
}

int console_main(int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch console",
        .summary = "Prints the address of the console of the server that HUTCH_URL names.",
        .flags = (const Flag[]){{0}},
    };
    int parsed = subcommand_parse(&line, 0, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    cleanup(remote_clear) Remote remote = {0};
    TRY(remote_open(&remote, error));
    if (address_port(&remote.address) == 0)
        return fail(error, EINVAL,
                    "a browser cannot reach a Unix socket; serve with --listen HOST:PORT");
    TRY(remote_call(&remote, &(RemoteCall){"GET", CONSOLE_PATH}, NULL, error));
    printf("http://%s%s" CONSOLE_PATH "\n", remote.host, remote.prefix);
    fflush(stdout);
    say_how_to_sign_in(&remote);
    return 0;
}
