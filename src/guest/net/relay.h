/* Carries the code's connections to the engine, which decides on each; and the engine's to the
 * code. */
#pragma once

#include "guest/core/uplink.h"

StreamService dial_serve;

/* Listens for the name `text` on the ports that `ports` lists, each a u16. Returns the IPv4
 * address, in host order, that stands for the name. */
uint32_t relay_offer(const char *text, Reader *ports);
