// sum = a + b, an element an invocation: next to no work, for timing a dispatch itself.
#version 450

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer Sum { float sum[]; };
layout(push_constant) uniform Arguments { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) {
        sum[i] = a[i] + b[i];
    }
}
