/* Hands the changes of a run that had a project to hutch-changes, which offers them to the user. */
#pragma once

#include "base/json.h"

/* With `quiet` nothing is printed or asked. Returns hutch-changes' exit status. */
int review_changes(const json_t *summary, bool applies, bool quiet, Error *error);
