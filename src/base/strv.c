#include "base/strv.h"

#include "base/alloc.h"
#include "base/buf.h"

void strv_clear(Strv *strv) {
    for (size_t i = 0; i < strv->count; i++)
        free(strv->items[i]);
    free(strv->items);
    *strv = (Strv){0};
}

void strv_take(Strv *strv, char *string) {
    strv->items = xgrowarray(strv->items, strv->count + 2, sizeof *strv->items);
    strv->items[strv->count++] = string;
    strv->items[strv->count] = NULL;
}

void strv_add(Strv *strv, const char *string) {
    strv_take(strv, xstrdup(string));
}

void strv_addf(Strv *strv, const char *format, ...) {
    va_list args;
    va_start(args, format);
    strv_take(strv, xvasprintf(format, args));
    va_end(args);
}

void strv_extend(Strv *strv, const Strv *more) {
    STRV_FOREACH (item, more)
        strv_add(strv, item);
}

void strv_split(Strv *strv, const char *text, const char *separators) {
    while (*(text += strspn(text, separators))) {
        size_t size = strcspn(text, separators);
        strv_take(strv, xmemdup(text, size));
        text += size;
    }
}

bool strv_contains(const Strv *strv, const char *string) {
    STRV_FOREACH (item, strv)
        if (streq(item, string))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(Strv *strv) {
    if (strv->count > 0)
        qsort((void *)strv->items, strv->count, sizeof *strv->items, compare_strings);
}

char *strv_join(const Strv *strv, const char *separator) {
    Buf joined = {0};
    for (size_t i = 0; i < strv->count; i++) {
        buf_add_text(&joined, i > 0 ? separator : "");
        buf_add_text(&joined, strv->items[i]);
    }
    return buf_take(&joined);
}

static char **env_find(const Strv *env, const char *name, size_t size) {
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], name, size) == 0 && env->items[i][size] == '=')
            return &env->items[i];
    return NULL;
}

static void env_take(Strv *env, char *assignment) {
    char **slot = env_find(env, assignment, strcspn(assignment, "="));
    if (slot) {
        free(*slot);
        *slot = assignment;
    } else {
        strv_take(env, assignment);
    }
}

void env_put(Strv *env, const char *assignment) {
    env_take(env, xstrdup(assignment));
}

void env_putf(Strv *env, const char *format, ...) {
    va_list args;
    va_start(args, format);
    env_take(env, xvasprintf(format, args));
    va_end(args);
}

void env_merge(Strv *env, const Strv *more) {
    STRV_FOREACH (assignment, more)
        env_put(env, assignment);
}

const char *env_get(const Strv *env, const char *name) {
    size_t size = strlen(name);
    char **slot = env_find(env, name, size);
    return slot ? *slot + size + 1 : NULL;
}
