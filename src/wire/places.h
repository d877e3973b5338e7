/* Names and places that are the same inside every sandbox. */
#pragma once

#define SANDBOX_USER "user"
#define SANDBOX_UID 1000 /* and gid */
#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define SANDBOX_DNS_ADDRESS "127.0.0.53"

/* Scratch space: one size-capped tmpfs or disk, shown at each of these. */
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_HOME "/home/user"
#define SANDBOX_RUN "/run/hutch" /* sources, build output and results of ours */
#define SANDBOX_SHM "/dev/shm"
#define SANDBOX_SCRATCH_DIRS SANDBOX_WORKSPACE, "/tmp", SANDBOX_HOME, SANDBOX_SHM, SANDBOX_RUN

/* Packages that a running sandbox was given. */
#define SANDBOX_PIP_COPIES SANDBOX_RUN "/packages"
#define SANDBOX_NPM_COPIES SANDBOX_RUN "/node_modules"

/* A program shows something by leaving a file here: a JSON object of MIME type to value. A run
 * collects them into its `results` in the order of their names, and removes the folder. */
#define SANDBOX_RESULTS SANDBOX_RUN "/results"

/* Read-only files of ours: drivers, shims, the proxy's CA. */
#define SANDBOX_ASSETS "/opt/hutch"
#define SANDBOX_INIT SANDBOX_ASSETS "/init"   /* where another runtime has to start it */
#define SANDBOX_PROC SANDBOX_ASSETS "/proc"   /* each file here is shown in place of /proc's */
#define SANDBOX_SAVED SANDBOX_ASSETS "/saved" /* the interpreters that it may restore */
#define SANDBOX_WASM_RUNNER SANDBOX_ASSETS "/wasm/run"
#define SANDBOX_WASM_LIBRARY SANDBOX_ASSETS "/wasm/libwasmtime.so"
#define WASM_ENV_PREFIX "WASI_" /* marks the variables that the runner gives to its module */

/* Each file of a saved interpreter holds so much of its address space. */
#define MEMORY_CHUNK (4UL << 20)
