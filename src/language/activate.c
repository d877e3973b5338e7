#include "language/activate.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"

static const unsigned char SH[] = {
#include "activate.sh.inc"
};
static const unsigned char FISH[] = {
#include "activate.fish.inc"
};

const ActivateScript ACTIVATE_SCRIPTS[] = {
    {"bin/activate", "_hutch_venv=", SH, sizeof SH},
    {"bin/activate.fish", "set -l _hutch_venv ", FISH, sizeof FISH},
    {0},
};

/* Fish reads a backslash within single quotes as an escape and sh does not, so it goes outside. */
static void add_quoted(Buf *out, const char *text) {
    buf_printf(out, "'");
    for (; *text; text++)
        buf_printf(out, strchr("'\\", *text) ? "'\\%c'" : "%c", *text);
    buf_printf(out, "'");
}

/* Another hutch may be making the same file, or mounting it. */
static int write_whole(const char *path, const Buf *text, Error *error) {
    cleanup_free char *draft = xasprintf("%s.XXXXXX", path);
    cleanup_close int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0 && write_all(fd, buf_data(text), buf_size(text)) == 0 && fchmod(fd, 0444) == 0 &&
        fdatasync(fd) == 0 && rename(draft, path) == 0)
        return 0;
    int result = fail_errno(error, "cannot create %s", path);
    unlink(draft);
    return result;
}

int activate_script_for(const ActivateScript *script, const char *venv, char **out, Error *error) {
    cleanup_buf Buf text = {0};
    buf_printf(&text, "%s", script->assignment);
    add_quoted(&text, venv);
    buf_printf(&text, "\n");
    buf_add(&text, script->body, script->size);

    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    char hash[SHA256_HEX_SIZE];
    cleanup_free char *dir = path_join(state, "activate");
    cleanup_free char *path = path_join(dir, sha256_hex(buf_data(&text), buf_size(&text), hash));
    if (access(path, F_OK) < 0) {
        TRY(make_dirs(dir, 0700, error));
        TRY(write_whole(path, &text, error));
    }
    *out = TAKE(path);
    return 0;
}
