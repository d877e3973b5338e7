#include "language/bytecode.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/path.h"
#include "language/locate.h"

/* Only the start of the code is read, which keeps this cheap enough for a server's loop. */
#define CODE_READ_MAX (16 * KIB)
#define WORDS_MAX 256

static const unsigned char LOADER[] = {
#include "hutch_bytecode.py.inc"
};

char *bytecode_site(const Runtime *runtime) {
    STRV_FOREACH (dir, &runtime->path) {
        cleanup_free char *prefix = path_dirname(dir), *mark = path_join(prefix, "pyvenv.cfg");
        cleanup_strv Strv sites = {0};
        if (access(mark, F_OK) == 0)
            locate_matches(prefix, "lib/*/site-packages", &sites);
        if (sites.count > 0)
            return xstrdup(sites.items[0]);
    }
    return NULL;
}

static bool is_uncompiled(const char *site, const char *package) {
    cleanup_free char *source = xasprintf("%s/%s/__init__.py", site, package);
    cleanup_free char *compiled = xasprintf("%s/%s/__pycache__", site, package);
    return access(source, F_OK) == 0 && access(compiled, F_OK) < 0;
}

/* A wrong guess costs only time, so any word of a line that has "import" in it will do. */
bool bytecode_is_lacking(const char *site, const Buf *code) {
    cleanup_free char *start = xmemdup(buf_data(code), MIN(buf_size(code), CODE_READ_MAX));
    cleanup_strv Strv lines = {0}, words = {0};
    strv_split(&lines, start, "\r\n;");
    STRV_FOREACH (line, &lines)
        if (strstr(line, "import "))
            strv_split(&words, line, " \t,./");
    for (size_t i = 0; i < MIN(words.count, WORDS_MAX); i++)
        if (is_uncompiled(site, words.items[i]))
            return true;
    return false;
}

int bytecode_dir(const char *site, char **out, Error *error) {
    cleanup_free char *state = NULL;
    char hash[SHA256_HEX_SIZE];
    TRY(state_dir(&state, error));
    cleanup_free char *all = path_join(state, "bytecode");
    cleanup_free char *dir = xasprintf("%s/%.32s", all, sha256_hex(site, strlen(site), hash));
    TRY(make_dirs(all, 0700, error));
    /* Whatever the umask: started by root, the code is a stranger to it. */
    if (mkdir(dir, 0755) == 0 ? chmod(dir, 0755) < 0 : errno != EEXIST)
        return fail_errno(error, "cannot create %s", dir);
    *out = TAKE(dir);
    return 0;
}

void bytecode_add_to_layout(const Runtime *runtime, Layout *layout) {
    cleanup_free char *site = bytecode_site(runtime), *dir = NULL;
    if (!site || bytecode_dir(site, &dir, NULL) < 0)
        return;
    layout_add_file(layout, RUNTIME_LIB "/hutch_bytecode.py", S_IFREG | 0644, LOADER,
                    sizeof LOADER);
    layout_add_mount(layout, dir, SANDBOX_ASSETS "/bytecode", MOUNT_SYSTEM);
}
