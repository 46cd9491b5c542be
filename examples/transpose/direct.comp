#version 450
// Transposes an n × n matrix. A workgroup has a tile of 32 × 32, and n is a multiple of 32.
layout(local_size_x = 32, local_size_y = 8) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Size { uint n; };

void main() {
    uvec2 at = gl_WorkGroupID.xy * 32 + gl_LocalInvocationID.xy;
    for (uint down = 0; down < 32; down += 8) {
        float value = x[(at.y + down) * n + at.x];
        y[at.x * n + at.y + down] = value;
    }
}
