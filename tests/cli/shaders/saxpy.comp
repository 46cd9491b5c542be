// y += a * x. It needs `-I include`.
#version 450
#include "axpy.glsl"
layout(local_size_x = 2, local_size_x_id = 0) in;
layout(constant_id = 1) const float BIAS = 0.0;
layout(binding = 0) readonly buffer X { float x[]; };
layout(set = 1, binding = 2) buffer Y { float y[]; } result;
layout(push_constant) uniform Parameters { float a; uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) result.y[i] = axpy(a, x[i], result.y[i]) + BIAS;
}
