#version 450
// As direct.comp, but the tile is turned in shared memory, so that rows are both read and written.
layout(local_size_x = 32, local_size_y = 8) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Size { uint n; };
shared float tile[32][32 + PAD];

void main() {
    uvec2 at = gl_LocalInvocationID.xy;
    uvec2 from = gl_WorkGroupID.xy * 32 + at, to = gl_WorkGroupID.yx * 32 + at;
    for (uint down = 0; down < 32; down += 8)
        tile[at.y + down][at.x] = x[(from.y + down) * n + from.x];
    barrier();
    for (uint down = 0; down < 32; down += 8)
        y[(to.y + down) * n + to.x] = tile[at.x][at.y + down];
}
