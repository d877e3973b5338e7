/* Allocation that aborts instead of failing. Every size that a client or guest controls is bounded
 * before it gets here, so running out means that the machine has. */
#pragma once

#include <stdarg.h>

#include "base/macro.h"

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *pointer, size_t count, size_t size);
/* Makes room for `count` elements. The room doubles, so growing an array one at a time takes time
 * in proportion to its length with any allocator. */
__attribute__((returns_nonnull)) void *xgrowarray(void *pointer, size_t count, size_t size);
/* Copies `size` bytes and adds a NUL. */
__attribute__((returns_nonnull)) char *xmemdup(const void *data, size_t size);
/* NULL stays NULL. */
char *xstrdup(const char *string);
__attribute__((returns_nonnull)) printf_like(1, 2) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull)) printf_like(1, 0) char *xvasprintf(const char *format,
                                                                    va_list args);

#define NEW(Type) ((Type *)xcalloc(1, sizeof(Type)))

/* Grows `array` by one zeroed element, counts it in `count` and yields a pointer to it. */
#define APPEND(array, count)                                                                       \
    ({                                                                                             \
        (array) = xgrowarray(array, (count) + 1, sizeof *(array));                                 \
        memset(&(array)[count], 0, sizeof *(array));                                               \
        &(array)[(count)++];                                                                       \
    })
