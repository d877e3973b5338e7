/* Every sandbox pays for the kernel to compile its filter, by the length. So the lists are a binary
 * search over runs of numbers with the same action, and only the calls whose arguments matter go
 * on to the guards. */
#include "confine/seccomp/filter_compiler.h"

#include <linux/filter.h>
#include <stdio.h>

#include "confine/seccomp/table.h"

#define RETURN (BPF_RET | BPF_K)
/* Stands for the end of a guard in its jumps, until it is known where that is. */
#define PAST_GUARD UINT8_MAX

/* In the order of the instructions that follow the search. */
typedef enum FilterAction { TO_MISSING, TO_OTHERWISE, TO_ALLOW, TO_GUARDS } FilterAction;

typedef struct SyscallRange {
    uint32_t first;
    FilterAction action;
} SyscallRange;

typedef struct BpfProgram {
    struct sock_filter code[BPF_MAXINSNS];
    size_t count;
} BpfProgram;

static void check(bool good, const char *what) {
    if (good)
        return;
    fprintf(stderr, "make-filter: cannot %s\n", what);
    exit(1);
}

/* A misspelt name would leave a call unguarded. */
static void check_names(const char *list) {
    cleanup_free char *copy = strdup(list);
    for (const char *name = strtok(copy, " "); name; name = strtok(NULL, " "))
        if (syscall_number(name) == SYSCALL_UNKNOWN) {
            fprintf(stderr, "make-filter: %s is not in syscall_table.c\n", name);
            exit(1);
        }
    check(!strstr(list, "  ") && list[0] != ' ', "read a list with a stray space");
}

static FilterAction action_of(const FilterRules *rules, unsigned number) {
    const char *name = syscall_name(number);
    if (!name || syscall_listed(rules->absent, name))
        return TO_MISSING;
    if (!syscall_listed(rules->allowed, name))
        return rules->otherwise == FAIL_WITH(ENOSYS) ? TO_MISSING : TO_OTHERWISE;
    for (size_t i = 0; i < rules->guard_count; i++)
        if (syscall_listed(rules->guards[i].calls, name))
            return TO_GUARDS;
    return TO_ALLOW;
}

/* The last range is open-ended, so it takes in x32's numbers too. */
static size_t find_ranges(const FilterRules *rules, SyscallRange *ranges) {
    size_t count = 0;
    for (unsigned number = 0; number < SYSCALL_NUMBER_LIMIT; number++) {
        FilterAction action = action_of(rules, number);
        if (count == 0 || ranges[count - 1].action != action)
            ranges[count++] = (SyscallRange){number, action};
    }
    check(count > 1 && ranges[count - 1].action == TO_MISSING, "find the end of the syscalls");
    return count;
}

static void emit(BpfProgram *program, uint16_t code, uint32_t value) {
    check(program->count < BPF_MAXINSNS, "fit the filter in the kernel's limit");
    program->code[program->count++] = (struct sock_filter)BPF_STMT(code, value);
}

static void emit_load(BpfProgram *program, size_t offset) {
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static void emit_jump(BpfProgram *program, uint16_t test, uint32_t value, uint8_t yes, uint8_t no) {
    emit(program, BPF_JMP | test | BPF_K, value);
    program->code[program->count - 1].jt = yes;
    program->code[program->count - 1].jf = no;
}

static uint8_t distance(size_t from, size_t to) {
    check(to > from && to - from - 1 <= UINT8_MAX, "jump that far");
    return (uint8_t)(to - from - 1);
}

/* Emits count - 1 comparisons. Returns where the search starts; `ends` is where actions do. */
static size_t emit_search(BpfProgram *program, const SyscallRange *ranges, size_t count,
                          size_t ends) {
    if (count == 1)
        return ends + ranges->action;
    size_t at = program->count++, half = count / 2;
    size_t below = emit_search(program, ranges, half, ends);
    size_t above = emit_search(program, ranges + half, count - half, ends);
    program->code[at] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ranges[half].first,
                                                     distance(at, above), distance(at, below));
    return at;
}

static void emit_lists(BpfProgram *program, const FilterRules *rules) {
    static SyscallRange ranges[SYSCALL_NUMBER_LIMIT];
    const size_t preamble = 3, count = find_ranges(rules, ranges), ends = preamble + count - 1;
    emit_load(program, offsetof(struct seccomp_data, arch));
    emit_jump(program, BPF_JEQ, SYSCALL_ARCH, 0, distance(1, ends + TO_MISSING));
    emit_load(program, offsetof(struct seccomp_data, nr));
    emit_search(program, ranges, count, ends);
    emit(program, RETURN, FAIL_WITH(ENOSYS));
    emit(program, RETURN, rules->otherwise);
    emit(program, RETURN, SECCOMP_RET_ALLOW);
}

/* Goes on if the condition holds, and past the guard if not. Both architectures are little-endian.
 */
static void emit_condition(BpfProgram *program, const Condition *condition) {
    size_t low = offsetof(struct seccomp_data, args) + condition->argument * sizeof(uint64_t);
    emit_load(program, low);
    if (condition->test == TEST_NULL || condition->test == TEST_NOT_NULL) {
        bool null = condition->test == TEST_NULL;
        emit_jump(program, BPF_JEQ, 0, 0, null ? PAST_GUARD : 2);
        emit_load(program, low + sizeof(uint32_t));
        emit_jump(program, BPF_JEQ, 0, null ? 0 : PAST_GUARD, null ? PAST_GUARD : 0);
    } else if (condition->test == TEST_UNEQUAL && condition->value == 0) {
        emit_jump(program, BPF_JSET, condition->mask, 0, PAST_GUARD);
    } else {
        bool negated = condition->test == TEST_UNEQUAL;
        if (condition->mask != UINT32_MAX)
            emit(program, BPF_ALU | BPF_AND | BPF_K, condition->mask);
        emit_jump(program, condition->test == TEST_ABOVE ? BPF_JGT : BPF_JEQ, condition->value,
                  negated ? PAST_GUARD : 0, negated ? 0 : PAST_GUARD);
    }
}

static void emit_guard(BpfProgram *program, const Guard *guard) {
    size_t start = program->count;
    for (size_t i = 0; i < COUNT(guard->conditions) && guard->conditions[i].test; i++)
        emit_condition(program, &guard->conditions[i]);
    emit(program, RETURN, guard->action);
    for (size_t at = start; at < program->count; at++) {
        struct sock_filter *step = &program->code[at];
        step->jt = step->jt == PAST_GUARD ? distance(at, program->count) : step->jt;
        step->jf = step->jf == PAST_GUARD ? distance(at, program->count) : step->jf;
    }
}

/* Each call's guards end in a action, so the number stays loaded for the next call's test. */
static void emit_guards(BpfProgram *program, const FilterRules *rules) {
    for (unsigned number = 0; number < SYSCALL_NUMBER_LIMIT; number++) {
        if (action_of(rules, number) != TO_GUARDS)
            continue;
        size_t test = program->count;
        emit_jump(program, BPF_JEQ, number, 0, 0);
        for (size_t i = 0; i < rules->guard_count; i++)
            if (syscall_listed(rules->guards[i].calls, syscall_name(number)))
                emit_guard(program, &rules->guards[i]);
        emit(program, RETURN, SECCOMP_RET_ALLOW);
        program->code[test].jf = distance(test, program->count);
    }
    emit(program, RETURN, FAIL_WITH(ENOSYS));
}

void filter_print(const FilterRules *rules) {
    static BpfProgram program;
    check_names(rules->allowed);
    check_names(rules->absent);
    for (size_t i = 0; i < rules->guard_count; i++)
        check_names(rules->guards[i].calls);
    emit_lists(&program, rules);
    emit_guards(&program, rules);
    for (const struct sock_filter *at = program.code; at < program.code + program.count; at++)
        printf("{0x%02x, %u, %u, 0x%08x},\n", at->code, at->jt, at->jf, at->k);
    check(fflush(stdout) == 0, "write");
}
