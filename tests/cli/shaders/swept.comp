// y = 2 * x, but the variant whose workgroups have BAD invocations writes only half of y.
#version 450

#ifndef WG
#define WG 64
#endif
#ifndef BAD
#define BAD 0
#endif
#if WG == 13
#error thirteen does not compile
#endif

layout(local_size_x = WG) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < (WG == BAD ? y.length() / 2 : y.length())) {
        y[i] = 2.0 * x[i];
    }
}
