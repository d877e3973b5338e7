/* The hosts from which apt would fetch. An image's files are hostile input. */
#pragma once

#include "policy/groups.h"

AptReader apt_sources_read;
