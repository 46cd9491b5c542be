// Multiplies every element of `x` by `factor`, with one invocation for each.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float x[]; };
layout(push_constant) uniform Parameters { float factor; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] *= factor;
}
