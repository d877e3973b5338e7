#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

printf_like(4, 0) static int compose(Error *error, int code, const char *cause, const char *format,
                                     va_list args) {
    Error next = {.code = code > 0 ? code : EIO};
    if (!error)
        return -next.code;
    vsnprintf(next.message, sizeof next.message, format, args);
    size_t used = strlen(next.message);
    if (cause)
        snprintf(next.message + used, sizeof next.message - used, ": %s", cause);
    *error = next;
    return -next.code;
}

int error_set(Error *error, int code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int result = compose(error, code, NULL, format, args);
    va_end(args);
    return result;
}

int error_set_kind(Error *error, ErrorKind kind, const char *format, ...) {
    static const int nearest[] = {
        [ERROR_PLAIN] = EIO,
        [ERROR_DENIED] = EPERM,
        [ERROR_MOUNT_REFUSED] = EACCES,
        [ERROR_OVERLOADED] = EAGAIN,
        [ERROR_TRANSIENT] = EAGAIN,
        [ERROR_SANDBOX_GONE] = ESHUTDOWN,
        [ERROR_UNAVAILABLE] = ENODEV,
        [ERROR_INSTALL_FAILED] = ENOPKG,
        [ERROR_DRAINING] = ECANCELED,
    };
    va_list args;
    va_start(args, format);
    int result = compose(error, nearest[kind], NULL, format, args);
    va_end(args);
    if (error)
        error->kind = kind;
    return result;
}

int error_set_errno(Error *error, const char *format, ...) {
    int code = errno;
    va_list args;
    va_start(args, format);
    int result = compose(error, code, strerror(code), format, args);
    va_end(args);
    return result;
}

int error_prefix(Error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ErrorKind kind = error->kind;
    int result = compose(error, error->code, error->message, format, args);
    error->kind = kind;
    va_end(args);
    return result;
}
