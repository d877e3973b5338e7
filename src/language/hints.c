/* Turns a runtime's complaint about something missing into the flag that supplies it. The text is
 * the code's own, so only a short name of plain characters is ever repeated. */
#include "language/language.h"

#include "base/alloc.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@/._+-"
#define NAME_SIZE_MAX 120

/* Python modules whose package has another name. */
static const char *const PYTHON_PACKAGES[][2] = {
    {"PIL", "pillow"},
    {"bs4", "beautifulsoup4"},
    {"cv2", "opencv-python-headless"},
    {"dateutil", "python-dateutil"},
    {"docx", "python-docx"},
    {"dotenv", "python-dotenv"},
    {"fitz", "pymupdf"},
    {"jwt", "pyjwt"},
    {"pptx", "python-pptx"},
    {"skimage", "scikit-image"},
    {"sklearn", "scikit-learn"},
    {"yaml", "pyyaml"},
};

static char *missing_file(char *name) {
    return xasprintf("%s is not in the sandbox. Copy it in with --file, or show its folder with "
                     "--mount.",
                     name);
}

static char *missing_python_module(char *name) {
    name[strcspn(name, ".")] = '\0';
    const char *package = name;
    for (size_t i = 0; i < COUNT(PYTHON_PACKAGES); i++)
        if (streq(name, PYTHON_PACKAGES[i][0]))
            package = PYTHON_PACKAGES[i][1];
    return xasprintf("The module %s is not in the sandbox. Install it with --package %s or, if it "
                     "is a file of yours, copy it in with --file %s.py. If a virtual environment "
                     "has it, name that with --interpreter (interpreter= in an SDK).",
                     name, package, name);
}

static char *missing_node_module(char *name) {
    if (name[0] == '.' || name[0] == '/')
        return missing_file(name);
    /* A package is the first segment, or the first two of @scope/name. */
    char *end = strchrnul(name, '/');
    if (name[0] == '@' && *end)
        end = strchrnul(end + 1, '/');
    *end = '\0';
    return xasprintf("The package %s is not in the sandbox. Install it with --package %s.", name,
                     name);
}

static char *missing_header(char *name) {
    return xasprintf("%s is not in the sandbox. If it is a file of yours, copy it in with --file; "
                     "otherwise install its library: on the host, or in the image if there is one.",
                     name);
}

static char *missing_r_package(char *name) {
    return xasprintf(
        "The R package %s is not in the sandbox. Install it on the host or in the image, or with "
        "install.packages() and a network rule for CRAN.",
        name);
}

static const struct Complaint {
    const char *before, *after; /* what surrounds the name */
    char *(*advise)(char *name);
} COMPLAINTS[] = {
    {"ModuleNotFoundError: No module named '", "'", missing_python_module},
    {"FileNotFoundError: [Errno 2] No such file or directory: '", "'", missing_file},
    {"Cannot find module '", "'", missing_node_module},
    {"Cannot find package '", "'", missing_node_module},
    {"Could not resolve \"", "\"", missing_node_module},
    {"ENOENT: no such file or directory, open '", "'", missing_file},
    {"there is no package called ‘", "’", missing_r_package},
    {"fatal error: ", ": No such file or directory", missing_header},
    {"file not found for module `", "`", missing_file},
};

char *language_hint(const Language *language, const char *stderr_tail) {
    /* Of several complaints, the last is the one that ended the program. */
    const struct Complaint *last = NULL;
    const char *name = NULL;
    for (const struct Complaint *each = COMPLAINTS; each < COMPLAINTS + COUNT(COMPLAINTS); each++) {
        for (const char *at = stderr_tail; (at = strstr(at, each->before));) {
            at += strlen(each->before);
            size_t size = strspn(at, NAME_CHARACTERS);
            if (size > 0 && size <= NAME_SIZE_MAX && text_after(at + size, each->after) &&
                (!name || at > name)) {
                last = each;
                name = at;
            }
        }
    }
    if (!last)
        return NULL;
    cleanup_free char *copy = xmemdup(name, strspn(name, NAME_CHARACTERS));
    return last->advise(copy);
}
