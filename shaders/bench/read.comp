// Reads x once and writes little: each invocation adds up LOADS vectors, wrapping.
//
// A workgroup takes one contiguous tile, and neighbouring invocations read neighbouring vectors.
// The tiles cover x exactly.
#version 450
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 0) in;

const uint LOADS = 16;

layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) writeonly buffer Sums { uint sums[]; };

void main() {
    uint first = gl_WorkGroupID.x * gl_WorkGroupSize.x * LOADS + gl_LocalInvocationID.x;
    uvec4 sum = uvec4(0);
    [[unroll]] for (uint load = 0; load < LOADS; load++) {
        sum += x[first + load * gl_WorkGroupSize.x];
    }
    sums[gl_GlobalInvocationID.x] = sum.x + sum.y + sum.z + sum.w;
}
