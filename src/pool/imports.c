#include "pool/imports.h"

#include "base/alloc.h"
#include "base/text.h"

#define SCANNED_MAX (4 * KIB)

/* A template is not confined and sees no run's variables. So these are modules that a request
 * cannot supply, and that read no variable as they load. Even a small one is worth having, since
 * a program that loads no module of its own ends sooner. */
static const char *const MODULES[] = {
    "bisect",    "collections", "copy",       "dataclasses", "datetime", "decimal",  "enum",
    "fractions", "functools",   "heapq",      "json",        "random",   "re",       "math",
    "itertools", "operator",    "statistics", "string",      "typing",   "unittest",
};

/* Returns false for a line that may do more than import. */
static bool read_line(char *line, Strv *named) {
    line[strcspn(line, "#\r")] = '\0';
    cleanup_strv Strv words = {0};
    strv_split(&words, line, " \t,");
    if (words.count == 0)
        return true;
    if (words.count < 2 || strchr(line, ';'))
        return false;
    if (text_after(line, "from ")) {
        strv_add(named, words.items[1]);
        return true;
    }
    for (size_t i = 1; text_after(line, "import ") && i < words.count; i++)
        if (!streq(words.items[i - 1], "as"))
            strv_add(named, words.items[i]);
    return text_after(line, "import ");
}

void imports_find(const Buf *code, Strv *out) {
    cleanup_free char *text = xmemdup(buf_data(code), MIN(buf_size(code), SCANNED_MAX));
    cleanup_strv Strv named = {0};
    /* The last line may have been cut short, and `rest` is NULL for it. */
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest && read_line(line, &named);)
        continue;
    for (size_t i = 0; i < COUNT(MODULES); i++)
        if (strv_contains(&named, MODULES[i]))
            strv_add(out, MODULES[i]);
}
