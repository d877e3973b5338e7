/* What a caller gives a run: the request, and the handler that hears what becomes of it. */
#pragma once

#include "language/language.h"
#include "policy/audience.h"
#include "run/plan/planner.h"
#include "run/result.h"
#include "sandbox/upload.h"
#include "store/snapshot.h"

#define RUN_CODE_MAX (16 * MIB)
#define RUN_FILES_MAX 10000
#define RUN_ENTRIES_MAX 30000 /* with folders and links */

typedef struct Run Run;

typedef enum FileReturn {
    FILES_IGNORED,
    FILES_LISTED,   /* new and changed files are named in the result */
    FILES_INLINE,   /* and carry their contents in base64, up to 64 MiB in all */
    FILES_STREAMED, /* and go to the handler's `file` */
} FileReturn;

/* A run may do half of its language's recipe, so that a program is compiled once for many runs.
 * What the compiler makes is then kept in this folder of the workspace. */
typedef enum RecipePart { RECIPE_WHOLE, RECIPE_COMPILE, RECIPE_RUN } RecipePart;
#define COMPILED_FOLDER ".build"

/* Either may be NULL. */
typedef struct CodeFile {
    char *name;      /* without its folder */
    char *host_path; /* resolved */
} CodeFile;

typedef struct Terminal {
    bool wanted; /* a private pty, in place of pipes */
    uint16_t rows, columns;
} Terminal;

typedef struct RunRequest {
    Policy *policy;    /* a reference. In a given sandbox only what varies by call applies */
    char *who;         /* for the audit log: "cli", a token's name */
    Audience audience; /* of the hint */

    const Language *language; /* NULL for a command */
    Buf code;
    CodeFile code_file;
    RecipePart part;
    Strv args; /* the code's arguments, or the whole command */
    /* The command is Bash, and its last word a command line that is checked as Bash code is. */
    bool wraps_script;
    char *interpreter;
    /* In a given sandbox: an id of run/session/context.h, or NULL for the language's default. Code
     * with a terminal or `input_open` runs as a program instead. */
    char *context;

    Strv packages; /* see packages/packages.h */

    InputFile *files;
    size_t file_count;
    FileReturn file_return;

    Buf input;       /* standard input */
    bool input_open; /* more may follow through run_input() */
    /* For a one-shot run, as in SandboxOrigin and PlanSpec; either may be NULL. */
    const int *pipes;
    const StepRoot *step_root;
    Snapshot *from; /* a reference: what a one-shot run starts from; or NULL */
    char *save_as;  /* the name of a snapshot to take if it succeeds, for DEFAULT_OWNER; or NULL */
    Terminal terminal;
    bool discard_output; /* the handler takes it, so the result need not */
    bool uncapped;       /* `output_bytes` bounds the result, but not what the handler gets */
} RunRequest;

void run_request_clear(RunRequest *request);
/* For a front end that would refuse them before it starts a run. */
int run_check_arguments(const Strv *args, Error *error);
/* Bounds, and paths that stay in the workspace. */
int request_validate(const RunRequest *request, Error *error);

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
