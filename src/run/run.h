/* One piece of code or one command, from request to result: check, audit, get a sandbox, copy files
 * in, execute, collect, audit. Every front end comes through here. */
#pragma once

#include "run/result.h"

#define RUN_CODE_MAX (16 * MIB)
#define RUN_FILES_MAX 10000
#define RUN_ENTRIES_MAX 30000 /* with folders and links */

typedef struct Run Run;

/* A file to put in the workspace first. */
typedef struct InputFile {
    char *path;    /* relative to the workspace */
    uint32_t mode; /* as stat gives it, or 0 for a plain file. A link's target is in `contents` */
    char *source;  /* a regular file on the host, read as it is sent; or NULL for `contents` */
    Buf contents;
} InputFile;

typedef enum FileReturn {
    FILES_IGNORED,
    FILES_LISTED,   /* new and changed files are named in the result */
    FILES_INLINE,   /* and carry their contents in base64, up to 64 MiB in all */
    FILES_STREAMED, /* and go to the handler's `file` */
} FileReturn;

typedef struct RunRequest {
    Policy *policy; /* a reference. In a given sandbox only timeout, env, cwd and output apply */
    char *who;      /* for the audit log: "cli", a token's name */

    const Language *language; /* NULL for a command */
    Buf code;
    char *code_name;   /* the base name of its file, or NULL */
    char *code_source; /* that file's resolved path on the host, or NULL */
    Strv args;         /* the code's arguments, or the whole command */
    /* The command is Bash, and its last word a command line that is checked as Bash code is. */
    bool wraps_script;
    char *interpreter;
    /* In a given sandbox: an id of run/context.h, or NULL for the language's default. Code with
     * a terminal or `input_open` runs as a program instead. */
    char *context;
    char *callers_path; /* see runtime_for_command() */
    /* For a command that is a program of ours: its files, which the request does not own. */
    const Layout *tools;

    Strv packages; /* see packages/packages.h */

    InputFile *files;
    size_t file_count;
    FileReturn file_return;

    Buf input;       /* standard input */
    bool input_open; /* more may follow through run_input() */
    /* For a cold native sandbox: pipes that the program gets as descriptors 0 and 1 in place of
     * lanes, either of which may be -1; or NULL. The request does not own them. */
    const int *pipes;
    bool terminal;
    uint16_t rows, columns;
    bool discard_output; /* the handler takes it, so the result need not */
    bool uncapped;       /* `output_bytes` bounds the result, but not what the handler gets */
    bool builds_cache;   /* run/cache.h's own */
} RunRequest;

void run_request_clear(RunRequest *request);
/* For a front end that would refuse them before it starts a run. */
int run_check_arguments(const Strv *args, Error *error);

/* All but `done` may be NULL. They may call any run_ function. */
typedef struct RunHandler {
    /* Raw bytes of LANE_STDOUT or LANE_STDERR, within the cap. */
    void (*output)(void *arg, unsigned lane, const void *data, size_t size);
    /* With input_open: run_input() may be called until it returns false. */
    void (*wants_input)(void *arg);
    /* For FILES_STREAMED. A folder comes before what is in it and links come last, each once, with
     * NULL data. Files come one at a time, in pieces and then with NULL data. entry->path is
     * relative to the workspace. A failure skips the file and goes into the hint. */
    int (*file)(void *arg, const Entry *entry, const void *data, size_t size, Error *error);
    /* Exactly once, for refusals too. The Run is gone when this returns. */
    void (*done)(void *arg, const Result *result);
    /* While packages are being installed: a line that is safe to print. */
    void (*progress)(void *arg, const char *line);
    /* A command's process exists, and has this id inside. It is the guest's claim. */
    void (*spawned)(void *arg, uint32_t pid);
    /* An interpreter has added this to `results`. Those left in files follow, at the end. */
    void (*displayed)(void *arg, json_t *bundle, bool is_main);

    /* The rest are for a caller that shares places and memory among runs. After either question has
     * been answered with false, the run waits off the clock, and asks again after run_wake(). */
    /* The code cannot begin before an interpreter is free, or packages or a cache are ready. */
    void (*waits)(void *arg);
    /* Nothing else holds the code back. */
    bool (*may_begin)(void *arg);
    /* The result will keep these bytes of an interpreter's answer. */
    void (*kept)(void *arg, const void *data, size_t size);
    /* The code has ended, and what it left will add about `size` bytes to the result. */
    bool (*may_collect)(void *arg, uint64_t size);
} RunHandler;

/* Takes the contents of `request` and leaves it empty. With no `sandbox` the run gets a fresh one,
 * which has been killed by the time of `done`. */
Run *run_start(Engine *engine, Sandbox *sandbox, RunRequest *request, const RunHandler *handler,
               void *arg);
/* `done` follows, with STATUS_CANCELLED unless the code had already ended. */
void run_cancel(Run *run);
void run_wake(Run *run);
/* Back-pressure. At most MUX_WINDOW bytes of output follow a pause. The clock runs on. */
void run_pause_output(Run *run, bool paused);
/* Takes all of `data`, and returns whether more is welcome. A size of 0 ends the input. */
bool run_input(Run *run, const void *data, size_t size);
/* To the process group of the code, if that is running. */
void run_signal(Run *run, int signal);
void run_resize(Run *run, uint16_t rows, uint16_t columns);
