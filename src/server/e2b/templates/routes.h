/* The control routes for templates. */
#pragma once

#include "server/e2b/templates/building.h"

E2bRoute e2b_template_exists, e2b_templates, e2b_template, e2b_builds;
E2bRoute e2b_tags, e2b_add_tags, e2b_remove_tags;
