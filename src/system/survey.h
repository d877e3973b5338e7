/* What was learnt of the host while its /etc was copied, and how to tell that it still holds. */
#pragma once

#include "base/buf.h"

typedef struct Survey {
    Strv watched; /* host paths, a change to any of which outdates the copy */
    Buf stamps;   /* how each stood before it was read */
    Strv changed; /* files that were left out because they differ from what was shipped */
    Strv folders; /* where installed services expect to write */
} Survey;

/* `path` need not exist. */
void survey_watch(Survey *survey, const char *path);
bool survey_holds(const Survey *survey);
void survey_clear(Survey *survey);

void put_survey(Buf *buf, const Survey *survey);
void get_survey(Reader *reader, Survey *survey);
