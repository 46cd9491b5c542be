// Streams x into y, a vec4 an invocation: y = a * x + y (saxpy), or y = a * x (scale).
//
// One axis may not have groups enough, so the grid is a row-major rectangle. It covers the
// buffers exactly.
//
//! variant saxpy ACCUMULATE
//! variant scale
#version 450

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) buffer Y { vec4 y[]; };
layout(push_constant) uniform Arguments { float a; };

void main() {
    uint row_length = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    uint i = gl_GlobalInvocationID.y * row_length + gl_GlobalInvocationID.x;
#ifdef ACCUMULATE
    y[i] = a * x[i] + y[i];
#else
    y[i] = a * x[i];
#endif
}
