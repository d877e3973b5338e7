/* hutchd: the subcommands that need HTTP. `hutch` execs it for those. */
#include <signal.h>

#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "packages/apt_sources.h"
#include "server/mcp/stdio.h"
#include "server/serve.h"

int main(int argc, char **argv) {
    static const Subcommand commands[] = {
        {"serve", "as `hutch serve`", serve_main},
        {"mcp", "as `hutch mcp`", mcp_main},
        {"sandbox", "as `hutch sandbox`", sandbox_main},
        {"console", "as `hutch console`", console_main},
        {0},
    };
    Error error;
    signal(SIGPIPE, SIG_IGN);
    groups_use_apt_reader(apt_sources_read);
    int status = subcommand_run("hutchd", commands, argc, argv, &error);
    return subcommand_exit_status(status, &error);
}
