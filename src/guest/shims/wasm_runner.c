/* hutch-wasm MODULE [ARGS]: runs a WASI module with Wasmtime, inside a native sandbox.
 *
 * Wasmtime's C library is loaded at run time, so hutch builds without it. Its makers' Python
 * package, where users get it, has no headers: the few calls used are declared here, and
 * backend/wasm/backend.c accepts only the versions that they are known to fit. */
#include <dlfcn.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

#define MODULE_MAX (512 * MIB)
#define EXIT_UNUSABLE 126
#define EXIT_MISSING 127
#define EXIT_TRAPPED 134 /* as for abort(), which is what most traps come from */

typedef struct Engine Engine;
typedef struct Store Store;
typedef struct Context Context;
typedef struct Linker Linker;
typedef struct Module Module;
typedef struct Wasi Wasi;
typedef struct Failure Failure;
typedef struct Trap Trap;

typedef struct WasmBytes {
    size_t size;
    char *data;
} WasmBytes;

/* Handles that the library fills in; each is two words. */
typedef struct Handle {
    uint64_t store, item;
} Handle;

typedef struct WasmExport {
    uint8_t kind;
    union {
        Handle function;
        uint64_t largest[8];
    };
} WasmExport;

#define EXPORT_FUNCTION 0

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(Engine *, wasm_engine_new, void)                                                             \
    X(void, wasm_trap_message, const Trap *, WasmBytes *)                                               \
    X(Wasi *, wasi_config_new, void)                                                               \
    X(bool, wasi_config_set_argv, Wasi *, size_t, char **)                                         \
    X(bool, wasi_config_set_env, Wasi *, size_t, char **, char **)                                 \
    X(void, wasi_config_inherit_stdin, Wasi *)                                                     \
    X(void, wasi_config_inherit_stdout, Wasi *)                                                    \
    X(void, wasi_config_inherit_stderr, Wasi *)                                                    \
    X(bool, wasi_config_preopen_dir, Wasi *, const char *, const char *, bool)                     \
    X(void, wasmtime_error_message, const Failure *, WasmBytes *)                                       \
    X(bool, wasmtime_error_exit_status, const Failure *, int *)                                    \
    X(Store *, wasmtime_store_new, Engine *, void *, void *)                                       \
    X(Context *, wasmtime_store_context, Store *)                                                  \
    X(Failure *, wasmtime_context_set_wasi, Context *, Wasi *)                                     \
    X(Failure *, wasmtime_module_new, Engine *, const void *, size_t, Module **)                   \
    X(Linker *, wasmtime_linker_new, Engine *)                                                     \
    X(Failure *, wasmtime_linker_define_wasi, Linker *)                                            \
    X(Failure *, wasmtime_linker_instantiate, Linker *, Context *, Module *, Handle *, Trap **)    \
    X(bool, wasmtime_instance_export_get, Context *, Handle *, const char *, size_t, WasmExport *)     \
    X(Failure *, wasmtime_func_call, Context *, Handle *, void *, size_t, void *, size_t, Trap **)
/* clang-format on */

#define DECLARE(Result, name, ...) static Result (*name)(__VA_ARGS__);
CALLS(DECLARE)

#define ROW(Result, name, ...) {#name, (void **)&(name)},
static const struct {
    const char *name;
    void **address;
} SYMBOLS[] = {CALLS(ROW)};

/* With _exit(), since the library's threads still run. */
static _Noreturn void quit(int status, const char *what, const char *why, size_t size) {
    size = strnlen(why, size);
    fprintf(stderr, "%s: %.*s\n", what, (int)size, why);
    _exit(status);
}

static _Noreturn void refuse(int status, const char *what, const char *why) {
    quit(status, what, why, strlen(why));
}

static void load_library(void) {
    void *library = dlopen(SANDBOX_WASM_LIBRARY, RTLD_LAZY);
    for (size_t i = 0; i < COUNT(SYMBOLS); i++)
        if (!library || !(*SYMBOLS[i].address = dlsym(library, SYMBOLS[i].name)))
            refuse(EXIT_UNUSABLE, "cannot load Wasmtime", dlerror());
}

/* The module's own call of exit() arrives as a failure too. */
static void check(const Failure *failure, const Trap *trap, int status, const char *what) {
    WasmBytes text;
    int exit_status;
    if (failure && wasmtime_error_exit_status(failure, &exit_status))
        _exit(exit_status);
    if (failure)
        wasmtime_error_message(failure, &text);
    else if (trap)
        wasm_trap_message(trap, &text);
    else
        return;
    quit(trap ? EXIT_TRAPPED : status, what, text.data, text.size);
}

static bool set_env(Wasi *wasi) {
    cleanup_strv Strv names = {0}, values = {0};
    for (char **at = environ; *at; at++) {
        const char *name = text_after(*at, WASM_ENV_PREFIX), *equals = strchr(*at, '=');
        if (name && equals) {
            strv_take(&names, xmemdup(name, (size_t)(equals - name)));
            strv_add(&values, equals + 1);
        }
    }
    return wasi_config_set_env(wasi, names.count, names.items, values.items);
}

/* WASI has no current folder: C and Rust take relative paths to the folder called ".", and Go to
 * the first one. */
static Wasi *make_wasi(int argc, char **argv) {
    cleanup_free char *cwd = getcwd(NULL, 0);
    if (!cwd || !path_within(cwd, SANDBOX_WORKSPACE))
        refuse(EXIT_UNUSABLE, argv[0], "a module's cwd must be within " SANDBOX_WORKSPACE);
    setenv(WASM_ENV_PREFIX "PWD", cwd, true);
    Wasi *wasi = wasi_config_new();
    if (!wasi_config_set_argv(wasi, (size_t)argc, argv) || !set_env(wasi))
        refuse(EXIT_UNUSABLE, argv[0], "a module's arguments and variables must be UTF-8");
    wasi_config_inherit_stdin(wasi);
    wasi_config_inherit_stdout(wasi);
    wasi_config_inherit_stderr(wasi);
    if (!wasi_config_preopen_dir(wasi, SANDBOX_WORKSPACE, SANDBOX_WORKSPACE, true) ||
        !wasi_config_preopen_dir(wasi, cwd, ".", true))
        refuse(EXIT_UNUSABLE, argv[0], "cannot open the workspace");
    return wasi;
}

static Module *compile(Engine *engine, const char *path) {
    cleanup_buf Buf bytes = {0};
    Error error;
    Module *module = NULL;
    if (read_file(AT_FDCWD, path, MODULE_MAX, &bytes, &error) < 0)
        refuse(error.code == ENOENT ? EXIT_MISSING : EXIT_UNUSABLE,
               "the wasm backend runs only WebAssembly modules", error.message);
    if (buf_size(&bytes) < 4 || memcmp(buf_data(&bytes), "\0asm", 4) != 0)
        refuse(EXIT_UNUSABLE, path, "it is not a WebAssembly module");
    check(wasmtime_module_new(engine, buf_data(&bytes), buf_size(&bytes), &module), NULL,
          EXIT_UNUSABLE, path);
    return module;
}

int main(int argc, char **argv) {
    if (argc < 2)
        refuse(EXIT_UNUSABLE, "hutch-wasm", "this program is started by hutch, not by hand");
    const char *path = argv[1];
    load_library();
    Engine *engine = wasm_engine_new();
    Module *module = compile(engine, path);
    Context *context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
    Linker *linker = wasmtime_linker_new(engine);
    check(wasmtime_context_set_wasi(context, make_wasi(argc - 1, argv + 1)), NULL, EXIT_UNUSABLE,
          path);
    check(wasmtime_linker_define_wasi(linker), NULL, EXIT_UNUSABLE, path);

    Handle instance;
    WasmExport start;
    Trap *trap = NULL;
    Failure *failure = wasmtime_linker_instantiate(linker, context, module, &instance, &trap);
    check(failure, trap, EXIT_UNUSABLE, path);
    if (!wasmtime_instance_export_get(context, &instance, "_start", strlen("_start"), &start) ||
        start.kind != EXPORT_FUNCTION)
        refuse(EXIT_UNUSABLE, path, "it is not a WASI command: it exports no _start");
    failure = wasmtime_func_call(context, &start.function, NULL, 0, NULL, 0, &trap);
    check(failure, trap, EXIT_TRAPPED, path);
    _exit(0);
}
