// Copies matrices whose rows are contiguous in x, and whose columns are contiguous in the result.
//
// A workgroup turns one square tile in shared memory, so that both its reads and its writes are
// whole cache lines.
#version 460
//! variant transpose_{wide | any: NARROW | bytes: BYTES}

#include "tensor.glsl"
#include "walk.glsl"

layout(constant_id = 4) const uint TILE = 32;

const uint QUADS = TILE / 4;               // In a line of the tile.
const uint LINES = WORKGROUP / QUADS;      // That the workgroup moves at once.
const uint PITCH = TILE + 1;               // Odd, to spread a column over the banks.

INPUT(x, 0)
OUTPUT(result, 2)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the matrices.
    uint rows;
    uint columns;
    uint x_stride;      // Between rows.
    uint result_stride; // Between columns.
};

shared uint tile[TILE * PITCH];

void main() {
    uint down = div_ceil(rows, TILE), across = div_ceil(columns, TILE);
    uint matrix = group_index() / (down * across), index = group_index() % (down * across);
    if (matrix >= walk.count) return;
    uvec3 origin = locate(walk, matrix);
    uint top = index / across * TILE, left = index % across * TILE;
    uint quad = gl_LocalInvocationIndex % QUADS, first_line = gl_LocalInvocationIndex / QUADS;

    uvec4 along = x_ALIGNED ? quad * 4 + QUAD : spaced(quad, QUADS);
    uvec4 words[TILE / LINES];
    [[unroll]] for (uint i = 0; i < TILE / LINES; i++) {
        uint row = top + first_line + i * LINES;
        bvec4 valid = below(left + along, row < rows ? columns : 0);
        words[i] = x_load(origin.x + row * x_stride + left + along, valid);
    }
    [[unroll]] for (uint i = 0; i < TILE / LINES; i++) {
        [[unroll]] for (uint j = 0; j < 4; j++) {
            tile[(first_line + i * LINES) * PITCH + along[j]] = words[i][j];
        }
    }
    barrier();

    along = result_ALIGNED ? quad * 4 + QUAD : spaced(quad, QUADS);
    [[unroll]] for (uint line = 0; line < TILE; line += LINES) {
        uint column = left + first_line + line;
        uvec4 at = along * PITCH + first_line + line;
        uvec4 turned = uvec4(tile[at.x], tile[at.y], tile[at.z], tile[at.w]);
        bvec4 valid = below(top + along, column < columns ? rows : 0);
        result_store(origin.z + column * result_stride + top + along, valid, turned);
    }
}
