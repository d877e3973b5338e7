/* A connection from a sandbox, from its first bytes to its end. */
#pragma once

#include "proxy/core/session.h"

/* Takes `fd`, which the sandbox opened to `to`. */
void connection_start(ProxySession *session, int fd, const Endpoint *to);
void connections_close_all(ProxySession *session);
