/* hutch-seccomp: reads a profile from stdin, and writes its BPF to stdout or one line of complaint
 * to stderr. */
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "confine/seccomp/profile_compiler.h"
#include "policy/seccomp_profile.h"

static int compile(Error *error) {
    cleanup_buf Buf text = {0}, filter = {0};
    int result = read_all(STDIN_FILENO, PROFILE_MAX, &text);
    if (result < 0)
        return fail(error, -result, "cannot read the profile: %s", strerror(-result));
    TRY(profile_compile(buf_data(&text), buf_size(&text), &filter, error));
    result = write_all(STDOUT_FILENO, buf_data(&filter), buf_size(&filter));
    return result < 0 ? fail(error, -result, "cannot write the filter: %s", strerror(-result)) : 0;
}

int main(void) {
    Error error;
    if (compile(&error) == 0)
        return 0;
    cleanup_free char *complaint = text_escape(error.message);
    fprintf(stderr, "%s\n", complaint);
    return 1;
}
