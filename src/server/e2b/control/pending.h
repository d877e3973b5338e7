/* A control call that waits: for a transition, and for the boxes that it is about to start up. */
#pragma once

#include "server/core/work/transition.h"
#include "server/e2b/sandbox.h"

typedef struct Pending Pending;

struct Pending {
    Call *call;
    /* Responds, once all has gone well. Every box is then open. */
    void (*then)(Pending *pending);
    double timeout_s;       /* the caller's to set and to use */
    Transition *transition; /* the caller's to set, with pending_go_on() as its `done` */
    json_t *reply;          /* of that */
    Box **boxes;            /* held */
    size_t count;
    bool are_new; /* so they are ended unless the client learns of them */
};

/* It attaches itself to the call, and ends with it. */
Pending *pending_new(Call *call, void (*then)(Pending *pending));
TransitionDone pending_go_on;
/* For a box that has just been created. Takes its hold. */
void pending_await_box(Pending *pending, Box *box);

/* Calls the call's route again in a moment. */
void e2b_put_off(Call *call);
