/* Reads sources.list(5) in both its formats, and the lists that `mirror+file:` names. A source that
 * is not on an http or https server needs no host, and is passed over. */
#include "packages/apt_sources.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/image.h"
#include "store/tree.h"

#define MAIN_LIST "/etc/apt/sources.list"
#define PARTS "/etc/apt/sources.list.d"
#define BYTES_MAX (256 * KIB)
#define FILES_MAX 256
#define HOSTS_MAX 64
#define BLANKS " \t\r"

typedef struct Sources {
    int root;
    size_t files, bytes; /* so far */
    Strv *hosts;
} Sources;

typedef int Parser(Sources *sources, char *text, Error *error);

static int count_file(Sources *sources, Error *error) {
    return ++sources->files > FILES_MAX
               ? fail(error, EINVAL, "apt has more than %d files of sources", FILES_MAX)
               : 0;
}

/* Like apt, it passes over what is missing or is not a plain file. */
static int read_sources(Sources *sources, const char *path, Parser *parse, Error *error) {
    TRY(count_file(sources, error));
    cleanup_close int found = open_in_root(sources->root, path, O_PATH);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    cleanup_close int file = open_in_root(sources->root, path, O_RDONLY | O_NONBLOCK);
    cleanup_buf Buf bytes = {0};
    cleanup_free char *shown = text_escape(path);
    int result = file < 0 ? file : read_all(file, BYTES_MAX - sources->bytes, &bytes);
    if (result == -EFBIG)
        return fail(error, EINVAL, "apt's sources hold more than %ju bytes", (uintmax_t)BYTES_MAX);
    if (result < 0)
        return fail(error, EINVAL, "cannot read %.200s: %s", shown, strerror(-result));
    sources->bytes += buf_size(&bytes);
    cleanup_free char *text = xstrdup(buf_data(&bytes));
    if (parse(sources, text + utf8_bom(text, strlen(text)), error) < 0)
        return fail_prefix(error, "%.200s", shown);
    return 0;
}

static int add_server(Sources *sources, const char *uri, Error *error) {
    const char *scheme = text_after(uri, "mirror+") ?: uri;
    const char *host = text_after(scheme, "http://") ?: text_after(scheme, "https://");
    if (!host)
        return 0;
    const char *end = host + strcspn(host, "/"), *at = memrchr(host, '@', (size_t)(end - host));
    const char *start = at ? at + 1 : host;
    cleanup_free char *url =
        xasprintf("%.*s%.*s", (int)(host - scheme), scheme, (int)(end - start), start);
    if (group_host_of_url(url, sources->hosts, NULL) < 0) {
        cleanup_free char *shown = text_escape(url);
        return fail(error, EINVAL, "\"%.200s\" names no host", shown);
    }
    return sources->hosts->count > HOSTS_MAX
               ? fail(error, EINVAL, "apt's sources name more than %d hosts", HOSTS_MAX)
               : 0;
}

/* Each line is a URI, and perhaps remarks on it after a tab. */
static int parse_mirrors(Sources *sources, char *text, Error *error) {
    for (char *line; (line = strsep(&text, "\n"));)
        TRY(add_server(sources, strsep(&line, BLANKS), error));
    return 0;
}

static int add_uri(Sources *sources, const char *uri, Error *error) {
    const char *list = text_after(uri, "mirror+file:");
    return list ? read_sources(sources, list, parse_mirrors, error)
                : add_server(sources, uri, error);
}

/* deb [OPTIONS] URI SUITE COMPONENT... */
static int parse_lines(Sources *sources, char *text, Error *error) {
    for (char *line; (line = strsep(&text, "\n"));) {
        *strchrnul(line, '#') = '\0';
        line += strspn(line, BLANKS);
        const char *type = strsep(&line, BLANKS);
        if (!line || !(streq(type, "deb") || streq(type, "deb-src")))
            continue;
        line += strspn(line, BLANKS);
        if (line[0] == '[' && !(strsep(&line, "]") && line))
            continue;
        line += strspn(line, BLANKS "\"");
        TRY(add_uri(sources, strsep(&line, BLANKS "\""), error));
    }
    return 0;
}

static bool is_off(const Strv *enabled) {
    static const char *const words[] = {"no", "false", "off", "without", "disable", "0"};
    for (size_t i = 0; enabled->count > 0 && i < COUNT(words); i++)
        if (strcasecmp(enabled->items[0], words[i]) == 0)
            return true;
    return false;
}

/* Fields up to an empty line. One goes on in the lines that begin with a blank. */
static int parse_stanza(Sources *sources, char **text, Error *error) {
    cleanup_strv Strv uris = {0}, enabled = {0};
    Strv *words = NULL;
    for (char *line; (line = strsep(text, "\n")) && line[strspn(line, "\r")];) {
        if (line[0] == '#')
            continue;
        if (!strchr(BLANKS, line[0])) {
            const char *name = strsep(&line, ":");
            words = strcasecmp(name, "URIs") == 0      ? &uris
                    : strcasecmp(name, "Enabled") == 0 ? &enabled
                                                       : NULL;
        }
        if (words && line)
            strv_split(words, line, BLANKS);
    }
    for (size_t i = 0; i < uris.count && !is_off(&enabled); i++)
        TRY(add_uri(sources, uris.items[i], error));
    return 0;
}

static int parse_deb822(Sources *sources, char *text, Error *error) {
    while (text)
        TRY(parse_stanza(sources, &text, error));
    return 0;
}

static int read_parts(Sources *sources, Error *error) {
    cleanup_close int folder = open_in_root(sources->root, PARTS, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return 0;
    cleanup_dir DIR *entries = open_dir_beneath(folder, ".");
    if (!entries)
        return fail_errno(error, "cannot read " PARTS);
    for (const char *name; (name = next_entry(entries));) {
        cleanup_free char *path = path_join(PARTS, name);
        Parser *parse = text_ends_with(name, ".list")      ? parse_lines
                        : text_ends_with(name, ".sources") ? parse_deb822
                                                           : NULL;
        TRY(parse ? read_sources(sources, path, parse, error) : count_file(sources, error));
    }
    return 0;
}

int apt_sources_read(const char *name, Strv *hosts, Error *error) {
    cleanup(image_close_p) Image *image = NULL;
    /* Whoever needs the image says that it is missing, and a build may have no use for it. */
    int opened = name ? image_open(name, &image, error) : 0;
    if (opened < 0)
        return opened == -ENOENT ? 0 : opened;
    cleanup_close int host = image ? -1 : open("/", O_PATH | O_CLOEXEC);
    if (!image && host < 0)
        return fail_errno(error, "cannot open /");
    Sources sources = {image ? image->root_fd : host, .hosts = hosts};
    TRY(read_sources(&sources, MAIN_LIST, parse_lines, error));
    return read_parts(&sources, error);
}
