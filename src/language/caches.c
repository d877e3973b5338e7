#include "language/caches.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/path.h"
#include "language/bytecode.h"
#include "policy/fields/isolation.h"

static const unsigned char BYTECODE[] = {
#include "cache_bytecode.py.inc"
};
static const unsigned char FONTS[] = {
#include "cache_fonts.py.inc"
};
static const unsigned char GO_COMMON[] = {
#include "cache_common.go.inc"
};
static const unsigned char GO_NETWORK[] = {
#include "cache_network.go.inc"
};

/* Of a language's entries, the first that fits is used. Go's are in two sizes, since the larger
 * takes a minute to build. */
static const CacheKind KINDS[] = {
    {"bytecode", "python", {NULL}, BYTECODE, sizeof BYTECODE, "*.bytecode", .of_venv = true},
    {"fonts",
     "python",
     {"matplotlib", "seaborn", ".plot"},
     FONTS,
     sizeof FONTS,
     ".cache/matplotlib/fontlist-*.json",
     .sources = {"/usr/share/fonts", "/var/cache/fontconfig"}},
    {"gonet",
     "go",
     {"\"net", "\"crypto/"},
     GO_NETWORK,
     sizeof GO_NETWORK,
     ".cache/go-build/*/*",
     .linked = true},
    {"go", "go", {NULL}, GO_COMMON, sizeof GO_COMMON, ".cache/go-build/*/*", .linked = true},
};

/* A linked cache is mounted while it may still be filling. */
static bool can_use(const CacheKind *kind, const Policy *policy) {
    return !policy->image && (!kind->linked || policy_has_live_mounts(policy));
}

/* Once it is built it needs no loan, and the run may have one of another kind. */
static bool lacks_bytecode(const CacheKind *kind, const Runtime *runtime, const Buf *code) {
    cleanup_free char *site = bytecode_site(runtime), *dir = NULL;
    if (!site || !bytecode_is_lacking(site, code) || cache_dir_for(kind, runtime, &dir) < 0)
        return false;
    cleanup_free char *name = cache_name(kind, runtime), *path = path_join(dir, name);
    return access(path, F_OK) < 0;
}

const CacheKind *cache_kind_for(const Runtime *runtime, const Policy *policy, const Buf *code) {
    for (const CacheKind *kind = KINDS; runtime->language && kind < KINDS + COUNT(KINDS); kind++) {
        if (!streq(kind->language, runtime->language->name) || !can_use(kind, policy))
            continue;
        bool wanted = kind->of_venv ? lacks_bytecode(kind, runtime, code) : !kind->words[0];
        for (const char *const *word = kind->words; *word && !wanted; word++)
            wanted = memmem(buf_data(code), buf_size(code), *word, strlen(*word)) != NULL;
        if (wanted)
            return kind;
    }
    return NULL;
}

static void add_version(Buf *out, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0)
        buf_printf(out, "%jd %jd\n", (intmax_t)status.st_mtime, (intmax_t)status.st_size);
}

char *cache_name(const CacheKind *kind, const Runtime *runtime) {
    cleanup_buf Buf version = {0};
    buf_add(&version, kind->code, kind->code_size);
    add_version(&version, runtime->program);
    for (const char *const *source = kind->sources; *source; source++)
        add_version(&version, *source);
    cleanup_free char *site = kind->of_venv ? bytecode_site(runtime) : NULL;
    if (site)
        add_version(&version, site);
    /* An environment has a folder of its own, and its program goes by several names. */
    const char *program = site ?: runtime->program;
    char which[SHA256_HEX_SIZE], when[SHA256_HEX_SIZE];
    return xasprintf("%s-%.16s-%.16s", kind->name, sha256_hex(program, strlen(program), which),
                     sha256_hex(buf_data(&version), buf_size(&version), when));
}

int caches_dir(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    cleanup_free char *dir = path_join(state, "caches");
    /* Readable by all whatever the umask: under root, the code's uid does not own the folder. */
    if (mkdir(dir, 0755) == 0 ? chmod(dir, 0755) < 0 : errno != EEXIST)
        return fail_errno(error, "cannot create %s", dir);
    *out = TAKE(dir);
    return 0;
}

int cache_dir_for(const CacheKind *kind, const Runtime *runtime, char **out) {
    if (!kind->of_venv)
        return caches_dir(out, NULL);
    cleanup_free char *site = bytecode_site(runtime);
    return site ? bytecode_dir(site, out, NULL) : -ENOENT;
}

void caches_add_to_layout(const Runtime *runtime, const Policy *policy, Layout *layout) {
    if (runtime)
        bytecode_add_to_layout(runtime, layout);
    bool wanted = false;
    for (const CacheKind *kind = KINDS; kind < KINDS + COUNT(KINDS); kind++)
        wanted |= kind->linked && can_use(kind, policy) &&
                  (!runtime || runtime->for_any ||
                   (runtime->language && streq(kind->language, runtime->language->name)));
    cleanup_free char *dir = NULL;
    if (wanted && caches_dir(&dir, NULL) == 0)
        layout_add_mount(layout, dir, SANDBOX_CACHES, MOUNT_SYSTEM);
}
