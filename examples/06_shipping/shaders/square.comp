// Squares every element of `x`.
//! variant square_{f32: T=float | i32: T=int}
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { T x[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] *= x[i];
}
