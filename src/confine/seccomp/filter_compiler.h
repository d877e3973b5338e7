/* Compiles lists of syscalls, and guards on their arguments, to BPF. The build runs this. */
#pragma once

#include <linux/seccomp.h>

#include "base/macro.h"

#define FAIL_WITH(code) (SECCOMP_RET_ERRNO | (code))

/* The kernel reads an int from the low half of a register, so only the tests of pointers look at
 * the high half. */
typedef struct Condition {
    enum { TEST_NONE, TEST_EQUAL, TEST_UNEQUAL, TEST_ABOVE, TEST_NULL, TEST_NOT_NULL } test;
    unsigned argument;
    uint32_t mask, value;
} Condition;

/* clang-format off */
#define FIELD(argument, mask, value) {TEST_EQUAL, argument, mask, value}
#define IS(argument, value) FIELD(argument, UINT32_MAX, value)
#define IS_NOT(argument, value) {TEST_UNEQUAL, argument, UINT32_MAX, value}
#define HAS_ANY(argument, bits) {TEST_UNEQUAL, argument, bits, 0}
#define HAS_NONE(argument, bits) FIELD(argument, bits, 0)
#define ABOVE(argument, value) {TEST_ABOVE, argument, UINT32_MAX, value}
#define IS_NULL(argument) {TEST_NULL, argument}
#define IS_NOT_NULL(argument) {TEST_NOT_NULL, argument}
/* clang-format on */

/* Answers the named calls with `action` when all the conditions hold. The first such guard wins. */
typedef struct Guard {
    const char *calls;
    uint32_t action;
    Condition conditions[2];
} Guard;

/* Lists have one space between names. Those that this architecture lacks are passed over. */
typedef struct FilterRules {
    const char *allowed; /* unless a guard says otherwise */
    const char *absent; /* fail with ENOSYS, as do other ABIs and calls that are not in the table */
    uint32_t otherwise;
    const Guard *guards;
    size_t guard_count;
} FilterRules;

/* Prints the filter as a C initialiser. Exits with a complaint if it cannot. */
void filter_print(const FilterRules *rules);
