#version 450
// result = a * x + y over `count` vec4s, one an invocation. The grid has rows of 1,024 groups.
// This is the kernel of benches/runtime and crates/peers, which has a copy in WGSL.

layout(local_size_x = 256) in;

const uint ROW = 1024 * gl_WorkGroupSize.x;

layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) readonly buffer Y { vec4 y[]; };
layout(binding = 2) writeonly buffer Result { vec4 result[]; };
layout(push_constant) uniform Constants {
    float a;
    uint count;
};

void main() {
    uint i = gl_GlobalInvocationID.y * ROW + gl_GlobalInvocationID.x;
    if (i < count) {
        result[i] = a * x[i] + y[i];
    }
}
