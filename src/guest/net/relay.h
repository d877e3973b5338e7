/* Carries the code's connections to the engine, which decides on each. */
#pragma once

#include "base/buf.h"

/* Listens for the name `text` on the ports that `ports` lists, each a u16. Returns the IPv4
 * address, in host order, that stands for the name. */
uint32_t relay_offer(const char *text, Reader *ports);
