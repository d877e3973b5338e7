/* The routes of E2B_SANDBOX_API, by file. */
#pragma once

#include "server/e2b/sandbox.h"

typedef void E2bRoute(Call *call);

/* process.c and input.c */
E2bRoute e2b_start, e2b_follow, e2b_processes, e2b_signal, e2b_resize;
E2bRoute e2b_send_input, e2b_stream_input, e2b_close_input;
/* files.c, upload.c and watch.c */
E2bRoute e2b_stat, e2b_list_dir, e2b_make_dir, e2b_move, e2b_remove, e2b_download, e2b_upload;
E2bRoute e2b_watch, e2b_create_watcher, e2b_poll_watcher, e2b_remove_watcher;
/* code.c */
E2bRoute e2b_execute, e2b_create_context, e2b_contexts, e2b_restart_context, e2b_remove_context;
