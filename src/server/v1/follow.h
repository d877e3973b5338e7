/* Answers a call about a background process, at once or when something has happened to it. While a
 * call waits, its sandbox does not expire. */
#pragma once

#include "server/core/work/background.h"
#include "server/http/call.h"

typedef enum Awaited {
    AWAIT_START,  /* 201 and the process; or, as events, that and then all of its output */
    AWAIT_END,    /* the process */
    AWAIT_OUTPUT, /* some output from `from` on; or, as events, all of it and then the result */
} Awaited;

/* After `wait_s`, unless that is negative, it answers with what there is. */
void follow_process(Call *call, Background *process, Awaited what, uint64_t from, double wait_s);
