#include "base/alloc.h"

#include <malloc.h>
#include <stdio.h>

static void *checked(void *pointer) {
    if (pointer)
        return pointer;
    fputs("hutch: out of memory\n", stderr);
    abort();
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *pointer, size_t count, size_t size) {
    return checked(reallocarray(pointer, MAX(count, 1), MAX(size, 1)));
}

void *xgrowarray(void *pointer, size_t count, size_t size) {
    size_t room = count > 1 ? (size_t)2 << (63 - __builtin_clzll(count - 1)) : 1;
    room = MAX(room, count);
    if (pointer && malloc_usable_size(pointer) / MAX(size, 1) >= room)
        return pointer;
    return xreallocarray(pointer, room, size);
}

char *xmemdup(const void *data, size_t size) {
    char *copy = checked(size < SIZE_MAX ? malloc(size + 1) : NULL);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *xstrdup(const char *string) {
    return string ? xmemdup(string, strlen(string)) : NULL;
}

char *xvasprintf(const char *format, va_list args) {
    char *string;
    return checked(vasprintf(&string, format, args) < 0 ? NULL : string);
}

char *xasprintf(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *string = xvasprintf(format, args);
    va_end(args);
    return string;
}
