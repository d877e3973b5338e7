/* The routes of hutch's own API. api.c has the table, and openapi.json the contract. */
#pragma once

#include "run/run.h"
#include "server/core/box.h"
#include "server/http/call.h"

/* The box that the path's {id} names. NULL if there is none, and then the call has been refused. */
Box *route_box(Call *call);
/* The same, where it may also be one that is saved: see server/core/saved.h. Sets one of the two,
 * and returns its owner; or NULL. */
Tenant *route_box_or_saved(Call *call, Box **box, Snapshot **saved);

void route_run(Call *call);
void route_run_in_sandbox(Call *call);
/* A one-shot run, whose reply is what `show` makes of its result. Takes the request's contents. */
void route_run_shown(Call *call, RunRequest *request, json_t *(*show)(const Result *result));
void route_execute(Call *call);
void route_metrics(Call *call);
void route_build_image(Call *call);
void route_list_runs(Call *call);
void route_get_run(Call *call);

void route_create_sandbox(Call *call);
void route_list_sandboxes(Call *call);
void route_get_sandbox(Call *call);
void route_update_sandbox(Call *call);
void route_reset_sandbox(Call *call);
void route_delete_sandbox(Call *call);
void route_get_usage(Call *call);

void route_put_file(Call *call);
void route_get_file(Call *call);
void route_delete_file(Call *call);

void route_start_process(Call *call);
void route_list_processes(Call *call);
void route_get_process(Call *call);
void route_kill_process(Call *call);
void route_process_output(Call *call);
void route_process_input(Call *call);
void route_signal_process(Call *call);
void route_resize_process(Call *call);

void route_open_port(Call *call);
void route_list_ports(Call *call);
void route_close_port(Call *call);
void route_tunnel(Call *call);

void route_list_changes(Call *call);
void route_get_changes(Call *call);
void route_apply_changes(Call *call);
void route_discard_changes(Call *call);

void route_take_snapshot(Call *call);
void route_fork(Call *call);
void route_restore(Call *call);
void route_pause(Call *call);
void route_resume(Call *call);
void route_list_snapshots(Call *call);
void route_get_snapshot(Call *call);
void route_delete_snapshot(Call *call);
