/* hutch-snapshot's side of run/session/helper_order.h and tree_pipe.h. An order's `do` is:
 *
 *   list, sweep   see snapshots/catalog.h
 *   recover       makes a snapshot of each live disk whose server has died, under the same link
 *   send          `parts` of the snapshot `id`, each a {part, to}, without the paths in `skipped`
 *   save          fills the draft `id`. Its second line is the record; with none, nothing is kept
 *
 * The last two are piped. A "save" also has:
 *
 *   record           as far as it is known
 *   bases            as in Writer
 *   origin, latest   ids, or null: likewise
 *   copies           folders of the host's to add, each {from, to}. With `over_bases` it is an
 * upper folder of those, and `but` is a path to leave out most, most_mb    the quota; see
 * SnapshotQuota
 *
 * The record of a live disk has the last four in `live`, apart from the quota. */
#pragma once

#include <stdbool.h>

/* Returns the exit status. */
int snapshots_for_engine(bool piped);
