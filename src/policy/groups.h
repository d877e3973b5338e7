/* Groups of hosts: `@pypi`, `@npm`, `@apt` and those of `network.groups`. A Network lists the
 * groups that it allows by name. When its policy is finished, their hosts join it as ordinary
 * rules, so whatever decides or compares knows nothing of groups. */
#pragma once

#include "policy/policy.h"

#define PUBLIC_PYPI "https://pypi.org/simple"
#define PUBLIC_PYPI_FILES "files.pythonhosted.org:443"
#define PUBLIC_NPM "https://registry.npmjs.org"

/* Adds to `hosts` those that apt uses in `image`, or on the host if that is NULL. */
typedef int AptReader(const char *image, Strv *hosts, Error *error);
/* Images are known only to later folders, so each program names the reader before it reads a
 * policy. */
void groups_use_apt_reader(AptReader *reader);

bool group_is_built_in(const char *name);
/* Adds the patterns of the group `name`, which has no @. */
int group_hosts(const Policy *policy, const char *name, Strv *hosts, Error *error);
/* Brings the rules that come from groups up to date. */
int groups_expand(Policy *policy, Error *error);
/* A new reference to `policy`, or to a copy whose @apt stands for the sources of `image`. */
int groups_for_image(Policy *policy, const char *image, Policy **out, Error *error);
/* Advice that names the group of each `refused` HOST or HOST:PORT for which `network` has no rule;
 * or NULL. */
char *groups_hint(const Policy *policy, const Network *network, const Strv *refused);
/* The pattern for a URL's host: on ports 80 and 443 if it has the usual one, since servers redirect
 * between them. */
int group_host_of_url(const char *text, Strv *hosts, Error *error);
