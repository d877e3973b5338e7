/* A template: an interpreter that has done its imports and never runs anybody's code. Native
 * sandboxes can start with a fork of it; see wire/fork.h. */
#pragma once

#include "limits/limiter.h"
#include "policy/policy.h"
#include "wire/layout.h"
#include "wire/messages.h"

typedef struct Template Template;

/* Pointers hold only during template_start(), except `base` and `arg`. */
typedef struct TemplateSpec {
    struct event_base *base;
    Limiter *limiter;
    const char *id;
    const Policy *policy; /* of its forks */
    const Layout *layout;
    const Command *command;
    const Buf *request; /* the first packet that the command reads */
    void (*ready)(void *arg);
    /* Once, whether retired or not. */
    void (*gone)(void *arg, const Error *why);
    void *arg;
} TemplateSpec;

int template_start(const TemplateSpec *spec, Template **out, Error *error);
/* It ends when it has made the forks that were asked for. `ready` is not called after this. */
void template_retire(Template *template);
/* For one that makes no forks. `gone` follows, unless it has come already. */
void template_kill(const Template *template);
/* Whether a signal has stopped it. */
bool template_is_stopped(const Template *template);
/* For a sandbox that has yet to get its fork: delays retirement, and keeps the pointer good
 * beyond `gone`. Both accept NULL. */
Template *template_hold(Template *template);
void template_release(Template *template);

/* For the native backend: sends a launcher the second packet of LaunchRequest.forked. */
int template_send_to_launcher(const Template *template, const LimitGroup *limit_group, int launcher,
                              Error *error);
