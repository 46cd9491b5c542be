// Broken: it lacks a `barrier()` at the end of the loop, so a sum can be read before it is complete.
#version 450

layout(local_size_x = 4) in;

layout(binding = 0) buffer X { float x[]; };

shared float sums[4];

void main() {
    uint i = gl_LocalInvocationIndex;
    sums[i] = x[i];
    barrier();
    for (uint width = 2; width > 0; width /= 2) {
        if (i < width) sums[i] += sums[i + width];
    }
    if (i == 0) x[0] = sums[0];
}
