/* hutch-proxy: carries sandboxes' connections to the hosts that they are allowed, and is the only
 * process that handles their secrets. The engine starts it with its link on descriptor 3 and no
 * environment. It reads what hostile code and unknown servers send, so it confines itself first. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "proxy/confine.h"
#include "proxy/serve.h"
#include "wire/proxy_link.h"

static int serve(Error *error) {
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(LINK_FD, SOL_SOCKET, SO_TYPE, &type, &size) < 0 || type != SOCK_SEQPACKET)
        return fail(error, EINVAL, "hutch starts this program itself when a sandbox needs it");
    signal(SIGPIPE, SIG_IGN);
    /* A service manager signals every process at once. We end when the engine does, and not before
     * the leases have been revoked. */
    signal(SIGTERM, SIG_IGN);
    TRY(proxy_confine(error));
    return proxy_serve(LINK_FD, error);
}

int main(void) {
    Error error;
    if (serve(&error) == 0)
        return 0;
    fprintf(stderr, "hutch-proxy: %s\n", error.message);
    return 1;
}
