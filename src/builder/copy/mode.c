#include "builder/copy/mode.h"

#include <sys/stat.h>

static mode_t take_who(const char **at) {
    static const char letters[] = "ugoa";
    static const mode_t bits[] = {04700, 02070, 01007, 07777};
    mode_t who = 0;
    for (; **at && strchr(letters, **at); ++*at)
        who |= bits[strchr(letters, **at) - letters];
    return who ?: 07777;
}

/* For owner, group and others alike. */
static mode_t take_permissions(const char **at, mode_t mode) {
    static const char letters[] = "rwxXstugo";
    const mode_t bits[] = {
        0444,
        0222,
        0111,
        S_ISDIR(mode) || (mode & 0111) ? 0111 : 0,
        06000,
        01000,
        (mode >> 6 & 7) * 0111,
        (mode >> 3 & 7) * 0111,
        (mode & 7) * 0111,
    };
    mode_t permissions = 0;
    for (; **at && strchr(letters, **at); ++*at)
        permissions |= bits[strchr(letters, **at) - letters];
    return permissions;
}

static bool apply_symbolic(const char *at, mode_t *mode) {
    do {
        mode_t who = take_who(&at);
        do {
            char sign = *at++;
            if (!sign || !strchr("+-=", sign))
                return false;
            mode_t bits = take_permissions(&at, *mode) & who;
            *mode = sign == '-' ? *mode & ~bits : (sign == '=' ? *mode & ~who : *mode) | bits;
        } while (*at && *at != ',');
    } while (*at++);
    return true;
}

int mode_apply(const char *text, mode_t *mode, Error *error) {
    bool is_octal = text[0] && !text[strspn(text, "01234567")];
    unsigned long octal = strtoul(text, NULL, 8);
    if (is_octal ? octal > 07777 : !apply_symbolic(text, mode))
        return fail(error, EINVAL, "expected a mode such as 755 or u=rwX,go=rX, not \"%.40s\"",
                    text);
    if (is_octal)
        *mode = (*mode & S_IFMT) | (mode_t)octal;
    return 0;
}
