// Copies matrices of any alignment into dense, larger ones for the matrix units, with zeros
// around them. Each invocation writes one quad.
#version 460

#define NARROW 1
#include "tensor.glsl"
#include "walk.glsl"

INPUT(x, 0)
OUTPUT(result, 2)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the matrices.
    uvec2 size; // Rows and columns.
    uvec2 padded;
    uint pitch; // Between the rows of x.
};

void main() {
    uint index = group_index() * WORKGROUP + gl_LocalInvocationIndex;
    uint line = index / (padded.y / 4), matrix = line / padded.x, row = line % padded.x;
    if (matrix >= walk.count) return;
    uvec3 origin = locate(walk, matrix);
    uvec4 columns = index % (padded.y / 4) * 4 + QUAD;
    bvec4 inside = below(columns, row < size.x ? size.y : 0);
    uvec4 words = x_load(origin.x + row * pitch + columns, inside);
    result_store(origin.z + row * padded.y + columns, bvec4(true), words);
}
