/* A failure is a negative errno for the caller and a sentence for the user. Library code never
 * logs or exits: it fills in an Error and returns. */
#pragma once

#include "base/macro.h"

/* What hutch itself has decided, where callers act on that. No errno stands for one of these: the
 * system and the guest can give any errno, but a kind is never read from a sandbox. */
typedef enum ErrorKind {
    ERROR_PLAIN,          /* the errno says all there is to say */
    ERROR_DENIED,         /* a policy, a level or a quota forbids it, and always will */
    ERROR_MOUNT_REFUSED,  /* a host path may not be shown to the code */
    ERROR_OVERLOADED,     /* a limit has been reached, so trying later may help */
    ERROR_TRANSIENT,      /* a sandbox's start failed in a way that the next may not */
    ERROR_SANDBOX_GONE,   /* the sandbox has ended, or never existed */
    ERROR_UNAVAILABLE,    /* a sandbox could not be started */
    ERROR_INSTALL_FAILED, /* a package manager failed */
    ERROR_DRAINING,       /* the server is stopping */
} ErrorKind;

typedef struct Error {
    /* A positive errno, or 0 for no error. With a kind it is only the nearest errno, for the value
     * that is returned and for a guest to report. */
    int code;
    char message[768];
    ErrorKind kind;
} Error;

printf_like(3, 4) int error_set(Error *error, int code, const char *format, ...);
printf_like(3, 4) int error_set_kind(Error *error, ErrorKind kind, const char *format, ...);
printf_like(2, 3) int error_set_errno(Error *error, const char *format, ...);
printf_like(2, 3) int error_prefix(Error *error, const char *format, ...);

/* Tells the compiler and the analyser what the functions above guarantee. */
static inline int error_negative(int result) {
    if (result >= 0)
        __builtin_unreachable();
    return result;
}

/* Each returns the negative errno. `error` may be NULL for all but fail_prefix(). */
#define fail(error, code, ...) error_negative(error_set(error, code, __VA_ARGS__))
#define fail_as(error, kind, ...) error_negative(error_set_kind(error, kind, __VA_ARGS__))
/* Takes the code from errno and appends ": " and its description. */
#define fail_errno(error, ...) error_negative(error_set_errno(error, __VA_ARGS__))
/* Puts context and ": " before the message that a callee left, and keeps its kind. */
#define fail_prefix(error, ...) error_negative(error_prefix(error, __VA_ARGS__))

/* Returns from the calling function if `call` failed. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried_ = (call);                                                                       \
        if (tried_ < 0)                                                                            \
            return tried_;                                                                         \
    } while (0)
