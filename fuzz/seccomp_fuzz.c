/* Seccomp profiles. One that compiles gives the same filter each time, and a filter that the kernel
 * would take: it reads only its input, jumps only within itself, and asks for no supervisor. */
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "confine/seccomp/profile_compiler.h"
#include "fuzz.h"

static void check_step(struct sock_filter step, size_t following) {
    if (step.code == (BPF_RET | BPF_K)) {
        uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
        CHECK(action != SECCOMP_RET_USER_NOTIF && action != SECCOMP_RET_TRACE);
        return;
    }
    CHECK(following > 0);
    if (step.code == (BPF_LD | BPF_W | BPF_ABS))
        CHECK(step.k % sizeof(uint32_t) == 0 && step.k < sizeof(struct seccomp_data));
    else if (step.code == (BPF_JMP | BPF_JA))
        CHECK(step.k < following);
    else if (BPF_CLASS(step.code) == BPF_JMP)
        CHECK(step.jt < following && step.jf < following);
    else
        CHECK(step.code == (BPF_ALU | BPF_AND | BPF_K));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup_buf Buf filter = {0}, again = {0};
    Error error = {0};
    if (!accepted(profile_compile((const char *)data, size, &filter, &error), &error))
        return 0;
    struct sock_filter step;
    size_t count = buf_size(&filter) / sizeof step;
    CHECK(count > 0 && count <= BPF_MAXINSNS && buf_size(&filter) % sizeof step == 0);
    for (size_t i = 0; i < count; i++) {
        memcpy(&step, buf_data(&filter) + i * sizeof step, sizeof step);
        check_step(step, count - i - 1);
    }
    CHECK(profile_compile((const char *)data, size, &again, &error) == 0);
    CHECK(same_bytes(&filter, buf_data(&again), buf_size(&again)));
    return 0;
}
