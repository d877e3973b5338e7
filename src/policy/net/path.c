/* The paths of HTTP rules. A path is normalised as RFC 3986 says, and that form is both matched and
 * forwarded. Servers go further in ways of their own: they decode %2f, decode twice, take a
 * backslash for a slash or cut a segment at a semicolon. A path that would climb under any of those
 * readings has no normal form, and so matches no rule. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "policy/net/host.h"

#define DECODINGS_MAX 4

/* The byte that the escape at `at` stands for, or -1. */
static int escape_at(const char *at) {
    if (at[0] != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        return -1;
    return (int)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
}

static bool is_unreserved(int byte) {
    return byte > 0 && (isalnum(byte) || strchr("-._~", byte));
}

/* NULL if an escape is malformed. */
static char *normalize_segment(const char *segment, size_t size) {
    cleanup_buf Buf out = {0};
    for (size_t i = 0; i < size; i++) {
        if (segment[i] != '%') {
            put_u8(&out, (uint8_t)segment[i]);
            continue;
        }
        int byte = escape_at(segment + i);
        if (byte < 0)
            return NULL;
        buf_printf(&out, is_unreserved(byte) ? "%c" : "%%%02X", byte);
        i += 2;
    }
    return xmemdup(buf_data(&out), buf_size(&out));
}

int percent_decode(char *text) {
    int count = 0;
    char *to = text;
    for (const char *at = text; *at; at++) {
        int byte = escape_at(at);
        if (byte >= 0) {
            at += 2;
            count++;
        } else {
            byte = (unsigned char)*at;
        }
        /* C0 and C1 begin only overlong UTF-8, which old servers read as dots and slashes. */
        if (iscntrl(byte) || byte == 0xc0 || byte == 0xc1)
            return -1;
        *to++ = (char)byte;
    }
    *to = '\0';
    return count;
}

static bool could_climb(const char *segment) {
    cleanup_free char *text = xstrdup(segment);
    for (int round = 0, count; (count = percent_decode(text)) != 0; round++)
        if (count < 0 || round == DECODINGS_MAX)
            return true;
    cleanup_strv Strv pieces = {0};
    strv_split(&pieces, text, "/\\;?# ");
    STRV_FOREACH (piece, &pieces)
        if (streq(piece, ".."))
            return true;
    return false;
}

char *target_normalize(const char *target) {
    size_t size = strlen(target), path_size = strcspn(target, "?");
    if (target[0] != '/' || size > URL_MAX || strchr(target, '#'))
        return NULL;
    cleanup_free char *out = xcalloc(size + 2, 1);
    char *end = out;
    for (const char *at = target; at < target + path_size;) {
        size_t length = strcspn(++at, "/?");
        cleanup_free char *segment = normalize_segment(at, length);
        at += length;
        if (!segment)
            return NULL;
        bool up = streq(segment, "..");
        if (up || streq(segment, ".")) {
            if (up && end > out)
                end = memrchr(out, '/', (size_t)(end - out));
            if (*at != '/')
                *end++ = '/';
        } else if (could_climb(segment)) {
            return NULL;
        } else {
            *end++ = '/';
            end = mempcpy(end, segment, strlen(segment));
        }
    }
    memcpy(end, target + path_size, size - path_size + 1);
    return TAKE(out);
}

bool target_within(const char *target, const char *prefix) {
    size_t size = strlen(prefix);
    if (size > 0 && prefix[size - 1] == '/')
        size--;
    return strncmp(target, prefix, size) == 0 && (!target[size] || strchr("/?", target[size]));
}
