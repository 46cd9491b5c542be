#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Sizes { uint n; };
shared float left[16][16], right[16][16];

void main() {
    uvec2 local = gl_LocalInvocationID.xy, at = gl_GlobalInvocationID.xy;
    float sum = 0;
    for (uint start = 0; start < n; start += 16) {
        left[local.y][local.x] = a[at.y * n + start + local.x];
        right[local.y][local.x] = b[(start + local.y) * n + at.x];
        barrier();
        for (uint k = 0; k < 16; k++) sum += left[local.y][k] * right[k][local.x];
        barrier();
    }
    c[at.y * n + at.x] = sum;
}
