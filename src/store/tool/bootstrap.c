#include "store/tool/bootstrap.h"

#include <ctype.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/text.h"
#include "confine/ids/id_range.h"
#include "store/tool/worker.h"

#define USUAL_PACKAGES "python3,python3-pip,python-is-python3,nodejs,ca-certificates,curl,sudo"
#define SMALL_FILE_MAX (64 * KIB)
#define APT_TIMEOUT_MS 60000

static const char *const OPTIONS[] = {
    "--variant=minbase",
    "--format=tar",
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    /* update-alternatives fails where the folder of a manual page is missing. */
    "--dpkgopt=path-include=/usr/share/man/man[1-9]",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    /* It makes pip refuse to install, to protect a system that here is thrown away. */
    "--dpkgopt=path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED",
    /* mmdebstrap copies these from the host. */
    "--customize-hook=rm -f \"$1/etc/hostname\" \"$1/etc/resolv.conf\"",
};

static int check_word(const char *what, const char *word, Error *error) {
    bool good = isalnum((unsigned char)word[0]);
    for (const char *at = word; *at; at++)
        good &= isalnum((unsigned char)*at) || strchr("+-.:=~/", *at);
    return good ? 0 : fail(error, EINVAL, "\"%.60s\" is not the name of a %s", word, what);
}

static int read_lines(const char *path, Strv *lines, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(read_file(AT_FDCWD, path, SMALL_FILE_MAX, &text, error));
    strv_split(lines, buf_data(&text), "\n");
    return 0;
}

static int host_suite(char **out, Error *error) {
    cleanup_strv Strv facts = {0}, words = {0};
    TRY(read_lines("/etc/os-release", &facts, error));
    strv_split(&words, env_get(&facts, "UBUNTU_CODENAME") ?: env_get(&facts, "VERSION_CODENAME") ?: "", "\"'");
    if (words.count == 0)
        return fail(error, ENOENT, "this host names no Debian release; give --suite and --mirror");
    *out = xstrdup(words.items[0]);
    return 0;
}

/* The image keeps its sources, so an address must make sense there, and hold no secret. Cloud
 * images name a file of the host's that lists mirrors. */
static int address_for_image(const char *address, char **out, Error *error) {
    const char *list = text_after(address, "mirror+file:");
    cleanup_strv Strv lines = {0};
    if (list) {
        cleanup_free char *path = xmemdup(list, strlen(list) - text_ends_with(list, "/"));
        TRY(read_lines(path, &lines, error));
    }
    STRV_FOREACH (line, &lines)
        if (isalpha((unsigned char)line[0])) {
            address = line;
            break;
        }
    if (strchr(address, '@'))
        return fail(
            error, EINVAL,
            "the host's apt source holds a login, which the image would keep; give --mirror");
    *out = xmemdup(address, strcspn(address, " \t"));
    return 0;
}

/* Lines of "SUITE ADDRESS COMPONENT", in the order of the host's sources. */
static int list_host_sources(Strv *lines, Error *error) {
    cleanup_free char *apt = find_program("apt-get", getenv("PATH"));
    const char *argv[] = {apt,
                          "indextargets",
                          "--no-release-info",
                          "--format",
                          "$(RELEASE) $(REPO_URI) $(COMPONENT)",
                          "Identifier: Packages",
                          NULL};
    cleanup_buf Buf out = {0};
    int status = apt ? spawn_and_wait(argv, (const char *const *)environ, NULL, &out, NULL,
                                      APT_TIMEOUT_MS, error)
                     : 1;
    TRY(status);
    if (status != 0)
        return fail(error, ENOENT, "apt-get cannot list the host's sources; give --mirror");
    strv_split(lines, buf_data(&out), "\n");
    return 0;
}

/* Only the first archive that has the suite: later ones are usually other vendors'. */
static int add_source(const Strv *lines, const char *suite, Strv *out, Error *error) {
    cleanup_free char *first = NULL, *address = NULL;
    cleanup_strv Strv components = {0};
    STRV_FOREACH (line, lines) {
        cleanup_strv Strv fields = {0};
        strv_split(&fields, line, " ");
        if (fields.count != 3 || !streq(fields.items[0], suite))
            continue;
        first = first ? first : xstrdup(fields.items[1]);
        if (streq(first, fields.items[1]) && !strv_contains(&components, fields.items[2]))
            strv_add(&components, fields.items[2]);
    }
    if (!first)
        return 0;
    TRY(address_for_image(first, &address, error));
    cleanup_free char *listed = strv_join(&components, " ");
    strv_addf(out, "deb %s %s %s", address, suite, listed);
    return 1;
}

static int add_host_sources(const char *suite, Strv *argv, Error *error) {
    static const char *const endings[] = {"", "-updates", "-security"};
    cleanup_strv Strv lines = {0};
    TRY(list_host_sources(&lines, error));
    for (size_t i = 0; i < COUNT(endings); i++) {
        cleanup_free char *name = xasprintf("%s%s", suite, endings[i]);
        int found = add_source(&lines, name, argv, error);
        TRY(found);
        if (!found && i == 0)
            return fail(error, ENOENT, "the host has no apt source for %s; give --mirror", suite);
    }
    return 0;
}

static int find_tool(const char *name, const char *why, char **out, Error *error) {
    *out = find_program(name, getenv("PATH"));
    return *out ? 0 : fail(error, ENOENT, "%s needs %s; run: sudo apt install %s", why, name, name);
}

/* With one id, mmdebstrap can only pretend that files have owners. Its tar has them all the same.
 */
static int add_program(Strv *argv, Error *error) {
    IdRange ids;
    cleanup_free char *program = NULL, *fakechroot = NULL, *fakeroot = NULL;
    TRY(id_range_find(&ids, error));
    TRY(find_tool("mmdebstrap", "this", &program, error));
    bool pretend = geteuid() != 0 && ids.source == IDS_SINGLE;
    if (pretend) {
        TRY(find_tool("fakechroot", "without subordinate ids this", &fakechroot, error));
        TRY(find_tool("fakeroot", "without subordinate ids this", &fakeroot, error));
    }
    strv_add(argv, program);
    strv_add(argv, pretend ? "--mode=fakechroot" : "--mode=unshare");
    return 0;
}

static int make_command(const Bootstrap *request, Strv *argv, Error *error) {
    cleanup_free char *suite = xstrdup(request->suite);
    if (!suite)
        TRY(host_suite(&suite, error));
    TRY(check_word("release", suite, error));
    STRV_FOREACH (package, request->packages)
        TRY(check_word("package", package, error));
    TRY(add_program(argv, error));
    for (size_t i = 0; i < COUNT(OPTIONS); i++)
        strv_add(argv, OPTIONS[i]);
    strv_add(argv, "--include=" USUAL_PACKAGES);
    STRV_FOREACH (package, request->packages)
        strv_addf(argv, "--include=%s", package);
    strv_add(argv, "--");
    strv_add(argv, suite);
    strv_add(argv, "-");
    strv_extend(argv, request->mirrors);
    return request->mirrors->count ? 0 : add_host_sources(suite, argv, error);
}

int bootstrap_system(const Bootstrap *request, int archive, Error *error) {
    cleanup_strv Strv argv = {0};
    TRY(make_command(request, &argv, error));
    /* SIGTERM lets it remove its temporary folder. */
    pid_t pid = worker_start_program((const char *const *)argv.items, archive, STDERR_FILENO,
                                     SIGTERM, error);
    TRY(pid);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for mmdebstrap");
    return status == 0 ? 0
                       : fail(error, EIO, "mmdebstrap failed, for the reason that it gave above");
}
