#version 450
// The functions that the sanitizer links into a kernel, and calls by name. It is never run itself.
// Keys have 64 bits where the device has atomics of that width.
//
// Every parameter is `const`, which makes the compiler pass it by value.
//! variant library_{32: WIDE=0 | 64: WIDE=1}
//! target 1.3
//! optimize off
//! debug on
#extension GL_KHR_memory_scope_semantics : require

#include "state.glsl"
#include "log.glsl"
#include "memory.glsl"
#include "race.glsl"
#include "written.glsl"
#include "control.glsl"

// Called before anything else.
void begin(const uvec3 group_id, const uint local_index, const uint subgroup_index) {
    group = (group_id.z * parameters.groups_y + group_id.y) * parameters.groups_x + group_id.x;
    local = local_index;
    subgroup = subgroup_index;
    set_epochs(0, 0);
    last_mark = 0;
    last_details = uvec2(0);
    iterations = 0;
    longest_run = 0;
    longest_record = NO_RECORD;
    is_stopping = false;
}

// The compiler drops a function that nothing calls.
void main() {
    begin(uvec3(0), 0, 0);
    use_mark(mark_if(false, 0, 0, 0), 0);
    find_address(0, uvec2(0), 0, 0, false);
    is_first_invocation();
    fence();
    pass_workgroup_barrier();
    pass_subgroup_barrier(current_subepoch());
    access_block(0, 0, 0, 0, 0, 0, false, 0, 0, 0, 0, 0);
    note_block_written(0, false, 0, 0, 0, 0, 0);
    check_block_written(0, 0, false, 0, 0, 0, 0, 0);
    compare_barrier_counts(0, 0, 0, false);
    count_iteration(0, 0);
    check_loops_were_not_cut();
}
