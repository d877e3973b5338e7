/* Run by the build: prints the sandbox's seccomp filter as a C initialiser. With an argument, it is
 * the filter for `debug`. */
#include <stdio.h>

#include "confine/seccomp/rules.h"

static void print_for_tracing(void) {
    char allowed[sizeof ALLOWED + sizeof TRACING];
    snprintf(allowed, sizeof allowed, "%s %s", ALLOWED, TRACING);
    Guard guards[COUNT(TRACING_GUARDS) + COUNT(GUARDS)];
    memcpy(guards, TRACING_GUARDS, sizeof TRACING_GUARDS);
    memcpy(guards + COUNT(TRACING_GUARDS), GUARDS, sizeof GUARDS);
    filter_print(&(FilterRules){allowed, ABSENT, REPORT, guards, COUNT(guards)});
}

int main(int argc, char **argv) {
    if (argc > 1)
        print_for_tracing();
    else
        filter_print(&(FilterRules){ALLOWED, ABSENT, REPORT, GUARDS, COUNT(GUARDS)});
    return 0;
}
