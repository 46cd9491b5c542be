// x *= factor, on any 32-bit type T.
#version 450
#ifndef T
#define T float
#endif
layout(local_size_x = 4) in;
layout(binding = 0) buffer Values { T x[]; };
layout(push_constant) uniform Parameters { T factor; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] *= factor;
}
