#include "backend/microvm/plan.h"

#include <limits.h>

void put_vm_plan(Buf *buf, const VmPlan *plan) {
    put_u8(buf, plan->monitor == &FIRECRACKER_MONITOR);
    put_string(buf, plan->program);
    put_string(buf, plan->kernel);
    put_string(buf, plan->disk_folder);
    put_u64(buf, plan->memory_bytes);
    put_u64(buf, plan->processes);
    put_u64(buf, plan->ram_bytes);
    put_u32(buf, plan->cpus);
    put_u32(buf, plan->trial_s);
    put_u8(buf, plan->may_emulate);
    put_u8(buf, plan->pooled);
    put_u8(buf, plan->cgroup2);
    put_u8(buf, (uint8_t)plan->cgroup_fd_count);
    put_layout(buf, &plan->layout);
}

void get_vm_plan(Reader *reader, VmPlan *plan) {
    plan->monitor = get_u8(reader) ? &FIRECRACKER_MONITOR : &QEMU_MONITOR;
    plan->program = get_string(reader, PATH_MAX);
    plan->kernel = get_string(reader, PATH_MAX);
    plan->disk_folder = get_string(reader, PATH_MAX);
    plan->memory_bytes = get_u64(reader);
    plan->processes = get_u64(reader);
    plan->ram_bytes = get_u64(reader);
    plan->cpus = get_u32(reader);
    plan->trial_s = get_u32(reader);
    plan->may_emulate = get_u8(reader);
    plan->pooled = get_u8(reader);
    plan->cgroup2 = get_u8(reader);
    plan->cgroup_fd_count = get_u8(reader);
    get_layout(reader, &plan->layout);
}

void vm_plan_clear(VmPlan *plan) {
    free(plan->program);
    free(plan->disk_folder);
    free(plan->kernel);
    layout_clear(&plan->layout);
}
