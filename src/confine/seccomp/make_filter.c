/* Run by the build: prints the sandbox's seccomp filter as a C initialiser. */
#include "confine/seccomp/rules.h"

int main(void) {
    filter_print(&(FilterRules){ALLOWED, ABSENT, REPORT, GUARDS, COUNT(GUARDS)});
    return 0;
}
