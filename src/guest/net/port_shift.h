/* Linux lets nothing listen on a port of all addresses while the relay listens on that port of one.
 * A web server could then not start after a download, nor a download after it. So in a sandbox that
 * is meant for services, the kernel sends connections to the relay's addresses on to other ports.
 */
#pragma once

#include <stdint.h>

#define RELAY_NETWORK 0x7f4d0000U /* 127.77.0.0/16 */

/* Needs CAP_NET_ADMIN, and nftables with NAT. Without them, ports stay as they are. */
void port_shift_start(void);
/* Where the relay is to listen for connections that the code makes to `port`. */
uint16_t port_shifted(uint16_t port);
