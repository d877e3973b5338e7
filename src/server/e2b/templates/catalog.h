/* A tenant's templates. Each is the file templates/WHO=NAME.json in the state folder:
 *
 *   version      TEMPLATE_FORMAT
 *   name         which is also its id
 *   created_at
 *   tags         {TAG: {build, created_at}}
 *   builds       {ID: {image, created_at, finished_at, cpus, memory_mb}}, of those that a tag
 *                names. Each also has the settings that e2b_copy_settings() copies
 *
 * The clients name a build as [TEAM/]NAME[:TAG], where the tag may be a build's id. Every function
 * may be called on a worker, and fails with -ENOENT for what is not there. */
#pragma once

#include "server/core/tenant.h"

#define DEFAULT_TEMPLATE "base"
#define DEFAULT_TAG "default"
#define TAGS_MAX 256 /* of one template */

/* Without its team and tag. */
char *template_bare_name(const char *reference);
/* For a template's name or a tag, as `what` says. */
int template_check_name(const char *what, const char *name, Error *error);
/* Whether it is one of the clients' defaults, which stand for the server's own policy. */
bool template_is_builtin(const char *name);

int template_open(const Tenant *tenant, const char *reference, json_t **out, Error *error);
/* Sorted. */
int template_names(const Tenant *tenant, Strv *out, Error *error);
/* The id of the template's build that `reference` names, or NULL. */
const char *template_build_id(const json_t *template, const char *reference);
/* `*out` stays NULL for a built-in one that the tenant has not replaced. */
int template_find_build(const Tenant *tenant, const char *reference, json_t **out, Error *error);

/* Makes the template if need be, and moves `tags` to the build. With a NULL `build` it is one that
 * the template has already. */
int template_tag(const Tenant *tenant, const char *name, const char *build_id, json_t *build,
                 const Strv *tags, Error *error);
int template_untag(const Tenant *tenant, const char *name, const Strv *tags, Error *error);
/* Its images stay, since sandboxes and snapshots may lie over them. */
int template_delete(const Tenant *tenant, const char *reference, Error *error);
